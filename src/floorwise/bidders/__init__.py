"""What a log hides about bidders, and the scenarios for how they behave.

1. ``scenario.py`` says what a scenario is, and ``registry.py`` which ones go with which auction.
2. ``bids_stay.py`` is the plain replay, and ``unfloored.py`` extends it with days that ran without floors.
3. ``level/`` predicts prices from features and over time. The models below, and the learners, measure against it.
4. ``hidden_bids.py`` imputes the bids that a floor kept out of the log.
5. ``inferred.py`` is the base of the scenarios that infer bidders' values: ``first_price/``, where winners pay their
   own bid, and ``lots/``, for ascending auctions.
6. ``automatic/`` models bidders who keep a budget or a target.
"""
