"""Planning and reading live tests."""
