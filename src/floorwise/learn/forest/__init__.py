"""The forest, which estimates each context's whole revenue curve and takes its peak.

``fit_forest`` in ``stages.py`` takes five stages in turn. Prices are divided by a typical top bid first. Whatever a
stage learns from is *out of fold*: the earlier stages predicted it without having seen that auction.

1. ``Campaigns`` takes the top two bids. It gives the prices that recur, exactly or as a narrow peak, and when each ran.
2. ``LevelStage`` takes the features and all other bids. It gives each auction's price level, and a bin for each
   feature. Its model is in ``bidders/level``, since others use it too.
3. ``PriceStage`` takes the levels and the campaigns. It gives the few dozen prices at which curves are kept.
4. ``fit_demand`` takes all of those. It gives each auction's logits: how many bids come at each multiple of the level,
   and how likely each campaign is to bid. A first guess at the revenue curve follows from them by formula.
5. ``TreeStage`` takes the bins, those guesses and the auctions' own curves. It gives trees whose leaves hold what the
   guesses miss. ``curves.py`` grows and fills them with the kernels in ``trees.py``.

The ``parts`` of the stages together make a ``ForestModel``. That lives in ``policy/forest.py``, so that a saved model
loads without this package, and it predicts by the same steps with the same kernels. ``exports/onnx/forest.py`` repeats
them as a graph. ``held_out.py`` scores the fit on its own auctions, and lowers its floors to meet a sell rate.
"""
