"""A price level, then a forest of revenue curves."""
