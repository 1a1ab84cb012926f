"""Measuring KFlash on against off, and checking an installation."""
