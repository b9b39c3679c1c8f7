"""Fitted floors as plain data, which can predict, be saved and be loaded. Nothing here learns.

In reading order:

- ``policy``: a ``Policy`` is a model, the seller's terms, and a record of where it came from.
- ``seller``: those terms, and how to add a limit. ``contracts`` has limits that differ by segment.
- ``scale``, ``steps``: how a model's numbers become prices, and how those are rounded.
- ``model``, ``features``: what every kind of model can do, and what it reads from a row.
- The kinds of model: ``rules`` (tables), ``linear`` with its ``encoding``, ``forest``, ``blend`` and ``foreign``.
- ``protection``: the values of a column that keep today's floors.
- ``provenance``: the training log's fingerprint, and the fit's verdict.
- ``loading``: a policy from whatever a user names. It reads model files (``stored_file``, ``migrations``), floors
  CSVs (``table_file``) and Prebid files (``prebid_file``).
- Work on tables: ``changes`` compares two, ``arms`` names them for a live test, and ``destination`` says what a table
  must keep to where it will run.
"""
