"""What floors would have earned on the bids that a log shows.

In reading order:

- ``problem``: a log and the seller's terms, posed as one kind of sale. ``terms_checks`` says whether the two agree.
- ``holdout``: the auctions to learn from, and those to score on.
- ``pricing``: a policy's floor for each auction.
- ``replay``: running the auctions under those floors, in the worst case where the log lacks bids.
- ``paired``: a policy against its baseline on some auctions, and the estimate of its gain.
- ``intervals`` and ``shocks``: the interval of that gain, and the allowance for a log of few days.
- ``comparison``: the same over a whole log, a part at a time.
- ``outcomes``: each auction's result, for breakdowns.

For particular jobs:

- ``what_if``: today's floors, multiplied.
- ``logged_floors``: recovering the table that a log's floors came from.
- ``rescaling``: learning multiples of a column, capped prices or ceilings.
- ``campaigns``: what is known of bidders' budgets and strategies.
"""
