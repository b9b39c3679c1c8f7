"""Scoring floors on a log, and the verdict on them.

The main line, in reading order:

- ``backtest``: the public ``backtest`` and ``what_if``. ``floorwise.fitting`` learns floors first, and then does alike.
- ``steps``: posing a log and judging an evaluation, which every job shares.
- ``evaluation``: the policy against its baseline, in each scenario.
- ``findings``: what may hold the verdict back. It gathers the ``evidence``.
- ``verdict``: the table of rules that turns evidence into adopt, keep or experiment.
- ``results``: what the user gets. ``figures`` works out all but the lift, and ``keys`` declares the types.

The inputs:

- ``sources``: the log, read as a job's floors, limits and options need it.
- ``price_files`` and ``own_floors``: floors from a file, a column, an array, a dataframe or a function.
- ``learners``: the estimator that the options of ``fit`` ask for. ``protecting`` keeps today's floors for some.

Checks that a gain can be trusted:

- ``matching``: the policy suits the log, and was not trained on it.
- ``foresight``: floors of unknown origin have not seen the bids.
- ``gain_sources``: the gain does not rest on one buyer or one price.

Apart from these, ``explain`` says why a context gets its floor.
"""
