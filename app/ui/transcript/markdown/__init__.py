"""Markdown source to blocks and spans that remember where they came from. No Qt."""
