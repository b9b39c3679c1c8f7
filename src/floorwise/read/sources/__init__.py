"""Any source as chunks of cells, with nothing interpreted."""
