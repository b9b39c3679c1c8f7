"""The nightly job: read the recent logs, check them, decide, and publish.

In reading order:

``running``      directs a run, from the ``settings`` to the ``result``, which ``show`` presents.
``states``       has the job's states, and all else that one night leaves for the next.
                 ``migrations`` reads the state files of earlier releases.
``transitions``  has the one table of ways from state to state, which ``machine`` walks.
``commands``, ``upkeep``, ``live_test``, ``new_floors``, ``campaigns`` and ``totals``
                 have a function for each row of that table. None of them touches a file.
``tonight``      has what those functions know of a bid log, once ``gathering`` has read it, and ``report_night``
                 what they know of a report. ``candidates`` learns new floors within the ``limits``,
                 ``estimates`` sums up the ``ledger``, and ``level`` follows the price level.
                 ``window`` picks the auctions to learn from, and ``ad_server`` reads what they really earned.
``reading``, ``outliers`` and ``guards``
                 read the logs, and refuse any that would mislead.
``publishing``   turns a decision into files, which ``store`` replaces together. ``rollback`` goes back.
``pull`` and ``pushing``
                 fetch a report, and have the user's program set the floors.
``checklist``    lists the changes for a person who sets floors by hand, and reads which were made.
``starting``     sets a job up, with the settings that ``init`` words. ``status`` says where a job stands.
"""
