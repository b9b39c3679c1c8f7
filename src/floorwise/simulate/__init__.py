"""Simulated markets, against whose known best reserves the learners are checked.

- ``demand``: buyers' value distributions, and the exact expected revenue of a reserve.
- ``markets``: the named markets, each of which gives features and demand.
- ``sample``: draws auctions and bidders' values from a market.
- ``bidding``: turns values into the bids that a log shows under floors.
- ``venues``: the log and the best reserves of each kind of auction.
- ``writing``: writes a log, and the truth behind it.
- ``paced`` and ``paced_log``: a separate market of campaigns that react to floors, and its log.

A seed always gives the same log, so the order in which numbers are drawn is part of each simulator's behaviour.
"""
