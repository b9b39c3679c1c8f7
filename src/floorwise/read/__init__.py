"""From sources to auctions, with an audit of what was read."""
