"""Fitted floors as plain data, which can predict, be saved and be loaded."""
