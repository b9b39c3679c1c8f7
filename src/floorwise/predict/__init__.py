"""Adding floors to rows. ``files`` prices a file in chunks, and ``spark`` prices a DataFrame in the same way."""
