"""Estimators and their solvers: auctions in, a policy out.

What every method shares:

- ``task``: what an estimator is asked for, and what it gives back.
- ``base``: the scikit-learn estimator that every method extends. ``arrays`` checks what a user passes to it.
- ``scaling``: how high to set floors of a given shape, within the seller's limits and ``sell_rate``.
- ``price_peaks`` and ``peak_search``: prices at which many bids gather.

The methods, simplest first:

- ``constant``: the best single floor.
- ``linear``: linear and kernel floors, with the DC algorithm of Mohri and Muñoz Medina (2014).
- ``rules``: tables of rules.
- ``forest``: forests of revenue curves.
- ``auto``: the choice among those, by ``contest``. ``screening`` thins out a very wide log first.
- ``buyers``: a reserve for each buyer, by any of them.
- ``foreign``: a user's own estimator.

Learning from a log:

- ``learning``: the whole step from a problem to a policy.
- ``training``: the auctions and gain curves that a learner is given.
- ``segment_limits`` and ``sell_margin``: the further limits under which the seller's own will hold.
- ``easing``: the three choices between revenue and sales.
- ``relisting``: what an unsold lot is worth if it can be listed again.

For researchers:

- ``theory``: the paper's guarantees.
- ``comparing``: learning curves of several estimators.
"""
