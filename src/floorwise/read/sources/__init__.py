"""Any source as chunks of cells, with nothing interpreted.

- ``opening``: the way in. ``opened`` gives any source as one table.
- ``remote``, ``databases``: copying whatever is not a local file to a scratch folder.
- ``paths``: names, folders and patterns to files.
- ``batches``: one file or dataframe as a ``Source`` of Arrow batches. ``csv_rows`` and ``json_rows`` parse text for it.
- ``raw_table``: several sources as one ``RawTable``.
- ``cells``: a chunk of that table's rows, and the ways to look at a column.
- ``duck``, ``spill``: a private DuckDB, and room on disk.
"""
