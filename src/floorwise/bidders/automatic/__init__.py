"""Bidders that are programs, which keep a budget or a target, and so change their bids when floors change.

A *campaign* is one such bidder. What each one does:

1. ``statistics.py`` adds up each campaign's bids, wins and spending by the quarter of a day.
2. ``pacing_tests.py`` tests those sums for signs of automatic bidding.
3. ``profiles.py`` joins the tests and the stated strategies into a problem's ``Campaigns``.
4. ``responses.py`` tells strategies from how bids answered a change of floors.

What floors earn among them:

5. ``settling.py`` finds the equilibrium under given floors, and ``scenarios.py`` makes forecasts from it.
6. ``steering.py`` lets any learner aim at that equilibrium, and ``arms.py`` corrects a live test for it.
"""
