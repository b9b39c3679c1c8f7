"""What an analyst would do with GROUP BY, from a file of bids to a held-out lift: ``python whole_group_by.py FILE``.

Each large segment gets its own best floor, and the others share one. It tries every one or two of the labels and two
bounds on a segment's size, and keeps what does best on a fifth of the earlier auctions.
"""

import json
import sys
from itertools import combinations, product

import numpy as np
from whole_job import LABELS, read_auctions, revenue

LEAST_AUCTIONS = (50, 300)


def best_floor(auctions):
    floors, second = np.sort(auctions.top.to_numpy()), np.sort(auctions.second.to_numpy())
    under = np.searchsorted(second, floors)
    paid_above = np.append(np.cumsum(second[::-1])[::-1], 0.0)[under]
    return floors[np.argmax(paid_above + floors * (under - np.searchsorted(floors, floors)))]


def floors_for(later, earlier, fields, least):
    segments = earlier.groupby(fields, observed=True)
    is_large = segments.top.transform("size") >= least
    table = earlier[is_large].groupby(fields, observed=True)[["top", "second"]].apply(best_floor).rename("floor")
    shared = best_floor(earlier if is_large.all() else earlier[~is_large])
    return later.join(table, on=fields).floor.fillna(shared).to_numpy()


def held_out_lift(auctions):
    cut = len(auctions) * 3 // 4
    earlier, latest = auctions[:cut], auctions[cut:]
    is_tuning = np.arange(len(earlier)) % 5 == 0
    train, tuning = earlier[~is_tuning], earlier[is_tuning]
    subsets = [list(fields) for size in (1, 2) for fields in combinations(LABELS, size)]
    best = max(product(subsets, LEAST_AUCTIONS), key=lambda tried: revenue(tuning, floors_for(tuning, train, *tried)))
    return revenue(latest, floors_for(latest, earlier, *best)) / revenue(latest, 0.0) - 1


if __name__ == "__main__":
    print(json.dumps({"lift": held_out_lift(read_auctions(sys.argv[1]))}))
