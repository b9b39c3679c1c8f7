"""Reading and pricing on Spark. Executors run the same queries and functions as one machine does.

- ``frames``: paths to a DataFrame, and its batches to cells.
- ``engine``: cleaning and grouping the rows where they lie, and summing over the parts.
"""
