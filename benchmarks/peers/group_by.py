"""The best table that GROUP BY can make: a floor for each of the richest segments, and one for the rest."""

from collections.abc import Callable, Iterator
from itertools import combinations

import numpy as np
import pandas as pd

import floorwise as fw
from floorwise.core.arrays import Floats


def tables(x: pd.DataFrame, bids: Floats, fields: list[str], rules: int) -> Iterator[tuple[str, Callable]]:
    """Yield the name and the floors of the table over each subset of the fields."""
    for size in range(1, len(fields) + 1):
        for subset in map(list, combinations(fields, size)):

            def segment(rows: pd.DataFrame, subset: list[str] = subset) -> pd.Series:
                return pd.util.hash_pandas_object(rows[subset], index=False)

            own = segment(x).to_numpy()
            richest = pd.Series(bids[:, 0]).groupby(own).sum().nlargest(rules - 1).index
            floors = {each: fw.best_reserve(*bids[own == each].T).reserve for each in richest}
            others = ~np.isin(own, richest)
            rest = fw.best_reserve(*bids[others if others.any() else ~others].T).reserve
            yield " x ".join(subset), lambda rows, s=segment, f=floors, r=rest: s(rows).map(f).fillna(r).to_numpy()
