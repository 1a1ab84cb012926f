"""Parses Markdown into blocks and spans that keep their offsets in the source. No Qt."""
