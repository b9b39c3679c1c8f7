"""What floors would have earned on the bids that a log shows."""
