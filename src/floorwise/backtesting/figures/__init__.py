"""The figures that a backtest states beside its lift.

Added up while the auctions are replayed:

- ``tally``: all the sums of that pass.
- ``segments`` and ``statement``: the sums and the rows for each day and each segment.
- ``rule_effects``: the same for each rule of a table, with the floor that its auctions had before.
- ``slices``: finding the auctions that ran with no floor, on which lower floors are scored.

Worked out from an evaluation:

- ``breakdown``: the records whose fields are the keys of the JSON.
- ``money``: from a mean for an auction to a sum of money.
- ``price_changes``: the lift if all prices fall or rise.
- ``curves``: revenue and sell rate against the floor. ``curve_plot`` draws them.
- ``choices``: the careful, balanced and most floors of a fit.
- ``baselines``: the baseline methods that a fit compared.
- ``profile``: what a model keeps for ``explain``.
- ``guarantee``: a lower bound on revenue.
"""
