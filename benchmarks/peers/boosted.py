"""The do-it-yourself alternative: LightGBM on the log of the top bid, in ten recipes.

Five objectives (the mean, and the quantiles 0.2, 0.35, 0.5 and 0.65), each either times an exact held-out multiplier,
or cut into bands with a best reserve apiece (Muñoz Medina and Vassilvitskii, 2017).
"""

from collections.abc import Callable

import lightgbm
import numpy as np
import pandas as pd

import floorwise as fw
from floorwise.core.arrays import Floats
from floorwise.learn.scaling import exact_scale

OBJECTIVES: dict[str, dict[str, object]] = {
    "mean": {"objective": "l2"},
    **{f"q{level}": {"objective": "quantile", "alpha": level} for level in (0.2, 0.35, 0.5, 0.65)},
}
Recipe = Callable[[pd.DataFrame], Floats]


def prepared(frame: pd.DataFrame) -> pd.DataFrame:
    """Spell out a time column as a capable user would: hour, weekday, and the day for a trend."""
    if "time" not in frame:
        return frame
    time = frame["time"].dt
    return frame.drop(columns="time").assign(hour=time.hour, weekday=time.day_of_week, day=time.day_of_year)


def held_out(count: int) -> np.ndarray:
    """Mark the fifth of the auctions that stops the boosting and sets the prices."""
    return np.random.default_rng(0).random(count) < 0.2


def boost(x: pd.DataFrame, top: Floats, objective: str) -> lightgbm.Booster:
    """Fit one early-stopped model, with native categories and with smaller trees for smaller logs."""
    valid, bid = held_out(len(x)), top > 0
    train = lightgbm.Dataset(x[bid & ~valid], np.log(top[bid & ~valid]))
    check = lightgbm.Dataset(x[bid & valid], np.log(top[bid & valid]), reference=train)
    size = {"num_leaves": 31} if len(x) > 50_000 else {"num_leaves": 8, "min_data_per_group": 20, "learning_rate": 0.05}
    settings = {"learning_rate": 0.1, "verbose": -1, "early_stopping_round": 30} | size | OBJECTIVES[objective]
    return lightgbm.train(settings, train, 3000, [check])


def _band_prices(score: Floats, bids: Floats, count: int) -> Callable[[Floats], Floats]:
    edges = np.unique(np.quantile(score, np.arange(1, count) / count))
    band = np.searchsorted(edges, score)
    prices = [fw.best_reserve(*bids[band == k].T).reserve if (band == k).any() else 0.0 for k in range(len(edges) + 1)]
    return lambda new: np.array(prices)[np.searchsorted(edges, new)]


def bands(score: Floats, bids: Floats) -> Callable[[Floats], Floats]:
    """Price bands of the score, with their number chosen by two-fold cross-validation."""
    halves = (slice(0, None, 2), slice(1, None, 2))

    def earned(count: int) -> float:
        return sum(
            fw.revenue(_band_prices(score[a], bids[a], count)(score[b]), *bids[b].T).sum()
            for a, b in (halves, halves[::-1])
        )

    return _band_prices(score, bids, max((2, 4, 8, 16, 32, 64, 128), key=earned))


def recipes(x: pd.DataFrame, bids: Floats, objective: str, model: lightgbm.Booster) -> dict[str, Recipe]:
    """Return the two ways to turn a model into floors."""
    valid = held_out(len(x))
    score = model.predict(x[valid])
    scale = exact_scale(np.exp(score), *bids[valid].T, np.ones(len(score)))
    banded = bands(score, bids[valid])
    return {
        f"{objective}, multiplier": lambda rows: scale * np.exp(model.predict(rows)),
        f"{objective}, bands": lambda rows: banded(model.predict(rows)),
    }
