"""Bidders in an ascending auction, whose log never shows what the winner would have paid.

1. ``sightings.py`` takes the auctions, and gives what each lot's result reveals of its bidders' values.
2. ``levels.py`` takes those and the features, and gives each lot's usual price and its group of like lots.
3. ``law.py`` is one account of how values come about. ``likelihood.py`` fits one to the sightings.
4. ``bidding.py`` fits many, since a log seldom tells them apart. It draws the values that each lot did not show.
5. ``prospects.py`` gives what a lot can expect at any reserve under each account, and the curves to learn from.

``scenarios.py`` puts these to work, and ``varied.py`` does without them where past reserves were drawn at random.

Prices are handled as *strengths*: the log of the price for a seller, and minus that for a buyer. So the strongest bid
wins on either side, and a factor on all of a lot's prices is a shift.
"""
