"""The forest, which estimates each context's whole revenue curve and takes its peak.

``fit_forest`` in ``stages.py`` takes five stages in turn. Prices are divided by a typical top bid first. The levels and
logits that later stages learn from are *out of fold*: each auction's were predicted without having seen it.

1. ``Campaigns`` takes the top two bids. It gives the prices that recur, exactly or as a narrow peak. It lives one
   folder up, since tables use it too.
2. ``LevelStage`` takes the features, and those of the top two bids that are no campaign's. It gives each auction's
   price level, and a bin for each feature. Its model is in ``bidders/level``, since others use it too.
3. ``PriceStage`` takes the auctions, their levels and the campaigns. It gives the few dozen prices at which curves are
   kept: multiples of the level, the campaigns' prices, and multiples of any column such as an appraisal.
4. ``fit_demand`` takes the auctions, their levels, those multiples of them, and the campaigns. It works out when each
   campaign ran. It gives each auction's logits: how many bids come at each multiple, and how likely each campaign is
   to bid. A first guess at the revenue curve follows from them by formula.
5. ``TreeStage`` takes the bins, those guesses and the auctions' own curves. It gives trees whose leaves hold what the
   guesses miss. ``curves.py`` grows and fills them with the kernels in ``trees.py``. If the auctions are a sample of a
   larger log, the leaves are then filled again from all of it.

The ``parts`` of the three classes that are called stages together make a ``ForestModel``. That lives in
``policy/forest.py``, so that a saved model loads without this package, and it predicts by the same steps with the same
kernels. ``exports/onnx/forest.py`` repeats them as a graph. ``held_out.py`` scores the fit on its own auctions, and
lowers its floors to meet a sell rate.
"""
