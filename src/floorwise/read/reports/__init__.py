"""Reports of daily totals, as ad servers export them."""
