"""The nightly job: read the recent logs, check them, decide, and publish.

In reading order:

``running``      directs a run, from the settings to the result.
``states``       has the job's states, and all else that one night leaves for the next.
``transitions``  has the one table of ways from state to state.
``commands``, ``upkeep``, ``live_test``, ``new_floors``, ``campaigns`` and ``totals``
                 have a function for each row of that table. None of them touches a file.
``tonight``      gathers what those functions know of a bid log. ``candidates`` learns new floors, ``estimates`` sums
                 up the ``ledger``, and ``level`` follows the price level.
``reading``, ``outliers`` and ``guards``
                 read the logs, and refuse any that would mislead.
``publishing``   turns a decision into files, which ``store`` replaces together. ``rollback`` goes back.
"""
