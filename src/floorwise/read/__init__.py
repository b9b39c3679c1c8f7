"""From sources to auctions, with an audit of what was read.

In reading order:

reading
    ``read_log``, which opens a source and chooses the engine.
options, option_list
    Everything that the user can say about a log, and the list of that in the docstring of ``read_log``.
assembly
    The steps that every log goes through: scan, group, sample, audit.
sources, files, formats
    Getting cells out of files, tables and databases, and flattening the formats of ad stacks.
columns
    Inferring the schema from a sample, and reading cells by it.
grouping
    Bringing each auction's rows together.
auditing, audit, gaps
    Counting and checking what was read; the record of that; and what the unreadable rows may have held.
log
    The result, an ``AuctionLog``.
reports, spark
    Reading reports of totals, and reading on a cluster.
typed_rows, writers
    Reading the other tables that come with a log, and writing rows.
"""
