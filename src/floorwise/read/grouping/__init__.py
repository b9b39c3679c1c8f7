"""Bringing each auction's rows together.

In reading order:

engine, scanning
    The pass over a log, and what it does with each chunk.
hashing
    The hashes by which auctions are known and ordered.
collectors, merging, parts
    Getting all of an auction's rows to one place, joining the results, and keeping them in memory or on disk.
grouping, rows, duplicates, gathering, ranking
    Making auctions of the rows in one place.
settling
    Sales that fell through or have no price.
"""
