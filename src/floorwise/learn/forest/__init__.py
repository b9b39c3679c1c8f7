"""The forest, which estimates each context's whole revenue curve and takes the price at which it is highest.

``fit_forest`` first divides all prices by a typical top bid, and finds the ``PricePeaks``: prices that are bid again
and again. It then fits four stages. Each gives a record from ``policy/forest``, which is what a model file holds and
what predicts. The first and the third also give their results for the training auctions *out of fold*, which is to say
without having seen the auction. Later stages learn from those.

1. The *price level* of the bids outside the peaks. It lives in ``bidders/level``, since others use it too.
2. A list of a few dozen prices: multiples of the level, the peaks, and multiples of any column such as an appraisal.
3. *Demand*: how many bids come at each multiple, and whether each peak is bid. A revenue curve follows by formula.
4. The *correction*: how far to trust that curve, and trees whose leaves hold what it misses.

The files, in reading order:

- ``estimator.py``: ``ForestReserve``.
- ``stages.py``: ``fit_forest``, which runs the stages.
- ``prices.py``: stage 2. ``plain_prices.py`` adds fixed prices where blurred peaks have merged.
- ``demand.py``: stage 3, with its ``likelihoods.py``, and ``crosses.py`` for pairs of features.
- ``correction.py``: stage 4. ``grid.py`` gives the curves to learn, ``ensemble.py`` the forest, ``trees.py`` one tree.
  ``stacking.py`` then mixes in the formula's own curves, as far as they predict better.
- ``held_out.py``: floors for the training auctions, and lowering the floors to meet a sell rate.
- ``precompiling.py``: compiling the slowest kernels in a second process, during a first fit.

``ForestModel.curves_of`` turns contexts into curves, and ``best_floors`` turns those into floors. New rows take that
path, and so do the training auctions. The only other copy is the graph in ``exports/onnx/forest.py``, which tests hold
to the same floors.
"""
