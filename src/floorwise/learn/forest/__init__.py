"""The forest, which estimates each context's whole revenue curve and takes its peak.

``fit_forest`` in ``stages.py`` first divides all prices by a typical top bid, and finds the ``CampaignPrices``: those
that recur, exactly or as a narrow peak. It then fits four stages. Each gives a record from ``policy/forest``, which is
what a model file holds and what predicts. The first and the third also give their results for the training auctions
*out of fold*, which is to say without having seen the auction. Later stages learn from those.

1. ``fit_level`` and then ``boost_level`` take the features, and those of the top two bids that are no campaign's. They
   give a ``LevelModel``, and each auction's price level and bin of each feature. They live in ``bidders/level``, since
   others use them too.
2. ``choose_prices`` takes the auctions, their levels and the campaigns. It gives a ``PriceList`` of a few dozen prices:
   multiples of the level, the campaigns' prices, and multiples of any column such as an appraisal.
3. ``fit_demand`` takes the auctions, their features and levels, the level's multiples and the campaigns. It gives a
   ``DemandModel``, and each auction's logits: how many bids come at each multiple, and whether each
   campaign bids (``likelihoods.py``). A guess at the revenue curve follows from them by formula.
4. ``fit_correction`` takes the price list, the demand model, the ``Contexts`` (each auction's bins, levels and
   logits), and the auctions' own curves (``grid.py``). It gives a ``Correction``: how far to trust the guess, and trees
   whose leaves hold what it misses (``curves.py``, ``trees.py``). If the auctions are a sample of a larger log, the
   leaves are filled again from all of it.

``ForestModel.curves_of`` turns contexts into curves, and ``peaks`` turns those into floors. New rows take that path,
and so do the training auctions when ``held_out.py`` scores the fit or lowers it to meet a sell rate. The only other
copy is the graph in ``exports/onnx/forest.py``, which tests hold to the same floors.
"""
