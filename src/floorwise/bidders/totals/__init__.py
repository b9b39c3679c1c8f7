"""What daily totals show of how fill and revenue answer to a floor."""
