"""Reports of daily totals, as ad servers export them.

- ``report``: ``Report``, and ``read_report``, which makes one.
- ``rows``: any table of dated rows as typed columns, without the rows that must not count.
- ``roles``: which columns hold the days, the counts and the money.
- ``labels``: which of the other columns tell one cell of the report from another.
- ``repeats``: rows that would count the same requests twice.
"""
