"""Intervals and tests on per-auction differences."""
