"""Drafters that propose a whole block of tokens in one pass, from the target's hidden states."""
