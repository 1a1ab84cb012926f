"""Lays out and paints blocks, so that a new token touches only the last of them."""
