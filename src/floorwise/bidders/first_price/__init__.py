"""Bidders who pay their own bid, and so bid less than their value.

1. ``inversion.py`` turns bids into values, within one group of like auctions.
2. ``values.py`` forms those groups, recovers each auction's top two values, and checks the assumptions.
3. ``slot_values.py`` does the same job for auctions of several slots.
4. ``scenarios.py`` forecasts what floors earn once such bidders have adjusted.
"""
