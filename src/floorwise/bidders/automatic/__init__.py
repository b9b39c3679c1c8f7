"""Bidders that are programs, which keep a budget or a target, and so change their bids when floors change."""
