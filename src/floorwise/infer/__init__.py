"""What a log hides: the price level, bids under a floor, and the values behind shaded bids."""
