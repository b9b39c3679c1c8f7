"""The price level: what an auction's features and its day say of the size of its bids.

Of each auction:

1. ``features.py`` picks the usable features, and ``inputs.py`` codes each as slots and bins.
2. ``additive.py`` is an additive model with empirical-Bayes shrinkage, for any likelihood.
3. ``estimate.py`` fits it to the log bids, and ``booster.py`` adds boosted trees on what it misses.

Of each day:

4. ``daily.py`` measures the level of past days, and ``forecast.py`` carries it on to coming ones.
"""
