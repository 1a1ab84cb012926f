"""What the window does, apart from how it looks: no widgets here."""
