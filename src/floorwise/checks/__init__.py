"""Checks on a log's content. Each yields findings, which warn the user and may hold the verdict back.

In reading order:

registry         The list of checks, with when each applies. Start here to add one.
facts            What a check is given.
bids             Signs in the bids alone: not sealed, no losing bids, another unit, copies.
lots, tenders    Signs in the results of open auctions, and in tenders' lower limits.
reserve_columns  Columns that hold a reserve, though no option names them.
rejected_bids    Whether the bids under the logged reserves are there.
agreement        Whether a replay reproduces the logged outcomes. ``replay_sums`` compares the two, and ``diagnosis``
                 says why they differ.
leaks            Columns that give an auction's outcome away, and so cannot be features.
slot_weights     What a position auction's clicks say of its slots.
sensitivity      Whether a gain survives what the log cannot rule out.

``sensitivity`` replays policies, so it lies above ``replay``. The others import only ``core`` and ``auction``.
"""
