"""Sizes as people read them."""


def format_size(size: int) -> str:
    """In decimal units, as Finder and Hugging Face give them."""
    if size >= 999_500_000:
        return f"{size / 1e9:.1f} GB"
    if size >= 999_500:
        return f"{size / 1e6:.0f} MB"
    return f"{size / 1e3:.0f} kB"
