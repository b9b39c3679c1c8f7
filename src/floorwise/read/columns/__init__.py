"""Which column is what, how each is spelled, and reading it."""
