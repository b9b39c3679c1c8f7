"""A fitted forest as plain arrays, with a record for each stage. ``learn/forest`` fits them and describes them.

- ``model.py``: ``ForestModel``, which joins the stages, and the last of them, the ``Correction``.
- ``level.py``: stage 1, from features to a price level.
- ``prices.py``: stage 2, the prices at which curves are kept.
- ``demand.py``: stage 3, from features to a first revenue curve. ``bands.py`` is that stage in files of version 1.
- ``trees.py``: decision trees, which stages 1 and 4 both use.
- ``kernels.py``: the compiled loops. Methods import them when called, so that loading a model needs no numba.
"""
