"""Import and export. To add an importer, write a file in `formats` and list it in `reading`."""
