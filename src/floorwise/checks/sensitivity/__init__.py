"""Sensitivity analysis: whether a gain survives what a log cannot rule out."""
