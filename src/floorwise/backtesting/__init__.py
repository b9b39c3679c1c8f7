"""Scoring floors on a log, and the verdict on them."""
