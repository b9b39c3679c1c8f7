"""Floors that are linear in the features, or in a kernel's features.

"The paper" is Mohri and Muñoz Medina (2014), "Learning Theory and Algorithms for Revenue Optimization in Second-Price
Auctions with Reserve". In reading order:

- ``design``: from raw features to the matrix that every solver works on.
- ``dc``: the paper's difference-of-convex algorithm.
- ``pinball``: the convex problem that it solves in each round.
- ``baselines``: ridge regression and the convex surrogate, which are also where the other solvers start.
- ``smooth``: gradient ascent on revenue that is smoothed by noise.
- ``search``: cross-validation of one solver's hyperparameters.
- ``selection``: a whole fit, from the choice of a solver to the scale of its floors.
- ``estimator`` and ``kernel``: ``LinearReserve`` and ``KernelReserve``.
"""
