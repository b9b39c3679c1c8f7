"""Writing floors in the form that another program runs. Each such program is a *target*.

- ``export``, ``lint``: the two public functions.
- ``target``: what every target does, and how to add one. ``targets`` names them all.
- The targets: ``csv_table``; ``prebid``, and ``ad_manager``, which builds on it; ``sql`` with ``sql_tree``; ``onnx``.
- ``spellings``: the forms that a label may take in SQL or ONNX.
- ``destination``: a target's limits, as the learner of a table sees them.
"""
