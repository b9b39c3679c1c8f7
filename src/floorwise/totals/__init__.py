"""Floors from a report of daily totals."""
