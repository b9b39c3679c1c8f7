"""Auctions and their rules: who wins, what they pay, and what each reserve would have earned.

The data
    bids, auctions   Every bid of some auctions, and all else that a log says of them.
    sales            The reserves that go into clearing, and the sales that come out.
    strategies       How a bidder sets its bids.

The rules
    mechanism        The base class. Start here to add a kind of auction, and list it in ``mechanisms``.
    capabilities     What other code may ask about a kind of auction.
    sides, volume    A seller or a buyer; auctions by the million or by the hundred.
    second_price, first_price, ascending, position, procurement
                     The kinds. ``lot_results``, ``position_loops`` and ``lower_limit`` serve the last three.
    increments, buyer_rules, enforcement
                     Bid increments, a reserve for each bidder, and floors that are not strictly enforced.

What a learner maximises
    curves           What each auction earns at every reserve. ``curve_check`` compares that with clearing.
    payoff, worth    What a sale is worth to the seller, after fees and after bidders react.
    training         Features and curves together.
    fixed_prices     Prices that recur exactly, at which curves have cliffs.

The second-price auction of Mohri and Muñoz Medina (2014)
    losses           Revenue, its loss and the surrogate. ``pairs`` checks the arrays that users pass.
    sweep, buckets   The best single reserve, exactly.
"""
