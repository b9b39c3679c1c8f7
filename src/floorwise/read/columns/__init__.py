"""Which column is what, how each is written, and reading it.

A sample of the log decides its schema. Every chunk is then read by that schema alone, so no decision depends on the
order of the rows or on where they are read. In reading order:

survey, schema, inference
    The sample; the record of every decision; and the steps from one to the other.
roles, finder, headings, by_values
    The roles that columns can have, and finding a column by option, by name, by its words or by its values.
assigning, bid_columns, outcomes, campaigns
    Giving columns their roles.
numbers, times, currencies, readers
    How each kind of column is written.
layouts, statuses, conditions, filler
    The rows that take no part: by the log's format, by ``--status``, by ``--where``, or for holding no data.
spans, flags
    How long an auction lasts, and columns that mark some bids as unlike the others.
cleaning, prices, faults
    Reading a chunk by the schema.
candidates, features
    Which of the other columns are read, and which of those a model may use.
"""
