"""Sources of candidate tokens: one file a drafter, one protocol."""
