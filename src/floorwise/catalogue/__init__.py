"""Pricing the next sale's catalogue.

- ``sheet``: ``price_catalogue``, which reads the catalogue and writes it again with reserves.
- ``pricing``: learns reserves from past sales, and chooses between them and the usual ones.
- ``sale``: forecasts each lot and the whole sale.
"""
