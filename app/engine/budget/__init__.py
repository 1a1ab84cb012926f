"""KfBudget: what a tree is expected to yield, what it costs, and the choice."""
