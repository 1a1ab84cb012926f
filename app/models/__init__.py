"""Which models there are: the catalogue, what is on disk, and downloads."""
