"""Finding, downloading and deleting models in the window."""
