"""The settings of the app and of one chat."""
