"""Pricing the next sale's catalogue."""
