"""The tree of guesses: its shape, how it is built from the sources, and how far it is grown."""
