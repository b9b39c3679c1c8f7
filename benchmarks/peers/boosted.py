"""The do-it-yourself alternative: LightGBM on the log of the top bid, in twelve recipes.

Five objectives (the mean, and the quantiles 0.2, 0.35, 0.5 and 0.65), each either times an exact held-out multiplier,
or cut into bands with a best reserve apiece (Muñoz Medina and Vassilvitskii, 2017). The other two regress
the gain at each price on a grid, or at each multiple of the predicted level, and take the best for each context.
"""

from collections.abc import Callable

import lightgbm
import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

import floorwise as fw
from floorwise.auction.fixed_prices import fixed_prices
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


def _settings(count: int) -> dict[str, object]:
    size = {"num_leaves": 31} if count > 50_000 else {"num_leaves": 8, "min_data_per_group": 20, "learning_rate": 0.05}
    return {"learning_rate": 0.1, "verbose": -1, "early_stopping_round": 30} | size


def boost(x: pd.DataFrame, top: Floats, objective: str) -> lightgbm.Booster:
    """Fit one early-stopped model, with native categories and with smaller trees for smaller logs."""
    valid, bid = held_out(len(x)), top > 0
    train = lightgbm.Dataset(x[bid & ~valid], np.log(top[bid & ~valid]))
    check = lightgbm.Dataset(x[bid & valid], np.log(top[bid & valid]), reference=train)
    return lightgbm.train(_settings(len(x)) | OBJECTIVES[objective], train, 3000, [check])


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


def gain_floors(
    x: pd.DataFrame, bids: Floats, level: lightgbm.Booster, relative: bool, later: pd.DataFrame
) -> dict[str, Floats]:
    """Fit a model of the gain at each of about 14 prices, and return the floors for the ``later`` auctions.

    The predicted level is one more feature. The grid of prices includes those that campaigns bid. The recipe comes with
    three amounts of smoothing along the grid, and a benchmark takes whichever does best on the test auctions.
    """

    def prepared(rows: pd.DataFrame) -> tuple[pd.DataFrame, Floats]:
        score = level.predict(rows)
        return rows.assign(level=score), np.exp(score * relative)

    (rows, base), valid = prepared(x), held_out(len(x))
    ratios = (bids[:, 0] / base)[bids[:, 0] > 0]
    grid = np.quantile(ratios, np.linspace(0.05, 0.85 if relative else 0.95, 14))
    grid = np.unique(np.append(grid, [] if relative else fixed_prices(ratios, 8)[0])) * (1 - 1e-9)
    train = lightgbm.Dataset(
        rows[~valid], bids[~valid, 0], params={"verbose": -1, "feature_pre_filter": False}
    ).construct()
    check, models = lightgbm.Dataset(rows[valid], bids[valid, 0], reference=train, params=train.params).construct(), []
    settings = _settings(len(x)) | {
        "early_stopping_round": 15,
        "min_data_in_leaf": 20 + len(x) // 1000,
        "cat_smooth": 50,
        "cat_l2": 50,
    }
    for price in grid:
        gain = (fw.revenue(price * base, *bids.T) - bids[:, 1]) / base
        models.append(lightgbm.train(settings, train.set_label(gain[~valid]), 1000, [check.set_label(gain[valid])]))

    rows, base = prepared(later)
    gains = [model.predict(rows) for model in models]
    name = "gain at each multiple" if relative else "gain at each price"
    smoothed = {width: gaussian_filter1d(gains, width, axis=0, mode="nearest") for width in (0.01, 1, 2)}
    return {f"{name}, smoothed by {width}": grid[curves.argmax(axis=0)] * base for width, curves in smoothed.items()}
