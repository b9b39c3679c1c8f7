"""Learning a small table of rules with wildcards, matched as Prebid matches them.

A *cell* is one combination of the fields' values. Each cell gets a gain curve, and a greedy search picks the few rules
that cover the cells best. The files, in reading order:

- ``estimator.py``: ``RuleReserve``, which checks the options and turns them into a ``TableRequest`` (``request.py``).
- ``fields.py``: choosing which columns the rules may name.
- ``table.py``: a whole fit. It searches for rules at coarse prices, and then has them priced finely.
- ``cells.py``: the cells, and the candidate rules that could cover them.
- ``prices.py``: the prices that a rule may take, and each cell's own gain at them.
- ``predicted.py``: the forest's curve for each cell, with which that is blended.
- ``search.py``: the greedy search.
- ``pricing.py``: the final prices, within all of the seller's limits.
"""
