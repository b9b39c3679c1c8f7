"""Bidders in an ascending auction, whose log never shows what the winner would have paid.

1. ``observations.py`` reads each lot's result as a censored observation of its bidders' highest values.
2. ``levels.py`` predicts each lot's usual price from its features, and groups lots with like bidding.
3. ``distribution.py`` is the model of the values. ``likelihood.py`` fits it to the observations.
4. ``ensemble.py`` fits an ensemble, since a log seldom settles the parameters, and imputes the unseen values.
5. ``prospects.py`` gives what a lot can expect at any reserve, and the curves that reserves are learned from.
6. ``varied.py`` needs no model, where past reserves were drawn at random.
7. ``scenarios.py`` turns these into forecasts, and ``upcoming.py`` extends the ensemble to lots not yet offered.

Prices are handled as *log prices*: the logarithm for a seller, and minus that for a buyer. So the highest log price
wins on either side, and a factor on all of a lot's prices is a shift. A *position* is a log price that has been
standardised: less the lot's level, over ``Levels.unit``.
"""
