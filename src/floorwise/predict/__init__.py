"""Adding floors to files of rows."""
