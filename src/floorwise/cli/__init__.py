"""Argument parsing and printing only. Commands import what they need when they run."""
