"""Measurements against peers. `python -m benchmarks [NAME...]` rewrites the files in results/."""
