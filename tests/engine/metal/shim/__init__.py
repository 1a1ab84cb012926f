"""Runs and lints the text of Metal kernels on a machine without Metal."""
