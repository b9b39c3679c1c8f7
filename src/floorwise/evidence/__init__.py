"""Backtests, bounds and the verdict."""
