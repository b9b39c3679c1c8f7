"""Fitted floors as plain data. Light to import: no numba, scikit-learn or DuckDB until one is needed."""
