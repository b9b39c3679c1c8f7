"""Bringing each auction's rows together."""
