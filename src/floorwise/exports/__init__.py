"""A file or folder for each place where floors run."""
