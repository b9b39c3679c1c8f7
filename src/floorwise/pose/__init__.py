"""A log and a seller's terms as one problem, which is always a sale."""
