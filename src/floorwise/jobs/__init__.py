"""Whole tasks, composed of the layers above."""
