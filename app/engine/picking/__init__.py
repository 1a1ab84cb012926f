"""Picking tokens. The random numbers depend on the seed and the position alone."""
