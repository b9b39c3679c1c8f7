"""Bytes to text, cells and JSON, however the file was saved."""
