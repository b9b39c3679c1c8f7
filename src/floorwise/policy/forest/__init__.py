"""A fitted forest as plain arrays, with a record for each stage. ``learn/forest`` fits them and describes them."""
