"""Lays out and paints blocks, so that a new token touches only the last of them.

We do not use QTextDocument's Markdown, because it has no maths and forgets where in the source each
character came from. Clicking a word, tinting drafted text and marking matches need those offsets.
"""
