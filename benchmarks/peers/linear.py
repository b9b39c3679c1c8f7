"""The paper's linear baselines, each tuned on validation auctions."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import Ridge

import floorwise as fw
from floorwise.core.arrays import Floats
from floorwise.learn.scaling import exact_scale

Floors = Callable[[Floats], Floats]
ALPHAS = 2.0 ** np.arange(-5, 16, 2)


class Part(NamedTuple):
    """Features and bids."""

    x: Floats
    bids: Floats

    def share(self, floors: Floors) -> float:
        """Return revenue as a share of the top bids."""
        return float(fw.revenue(floors(self.x), *self.bids.T).sum() / self.bids[:, 0].sum())


def tuned(fit: Callable[..., Floors], grid: Iterable[tuple], train: Part, valid: Part, both: Part) -> list[Floors]:
    """Return the best fit on ``train``, and the same settings fitted again on all the auctions."""
    floors, best = max(((fit(train, *each), each) for each in grid), key=lambda pair: valid.share(pair[0]))
    return [floors, fit(both, *best)]


def no_reserve(train: Part, valid: Part, both: Part) -> list[Floors]:
    """Set no floor."""
    return [lambda x: np.zeros(len(x))]


def constant(train: Part, valid: Part, both: Part) -> list[Floors]:
    """Set the best single floor."""
    return [fw.ConstantReserve().fit(*both).predict]


def _ridge(part: Part, alpha: float) -> Floors:
    return Ridge(alpha).fit(part.x, part.bids[:, 0]).predict


def ridge(train: Part, valid: Part, both: Part) -> list[Floors]:
    """Use a regression on the top bid as the floor."""
    return tuned(_ridge, ((alpha,) for alpha in ALPHAS), train, valid, both)


def scaled_ridge(train: Part, valid: Part, both: Part) -> list[Floors]:
    """Multiply that regression by the factor that earns most on the validation auctions."""

    def fit(part: Part, alpha: float) -> Floors:
        predict = _ridge(part, alpha)
        scale = exact_scale(predict(valid.x), *valid.bids.T, np.ones(len(valid.x)))
        return lambda x: predict(x) * scale * (1 - 1e-9)

    return tuned(fit, ((alpha,) for alpha in ALPHAS), train, valid, both)


def _fixed(solver: str, argument: str) -> Callable[..., Floors]:
    def fit(part: Part, alpha: float, value: float) -> Floors:
        return fw.LinearReserve(solver=solver, alpha=alpha, calibrate=False, **{argument: value}).fit(*part).predict

    return fit


def convex(train: Part, valid: Part, both: Part) -> list[Floors]:
    """Minimise the convex surrogate."""
    grid = ((alpha, mix) for alpha in ALPHAS[::2] for mix in (0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9))
    return tuned(_fixed("convex", "convex_mix"), grid, train, valid, both)


def paper_dc(train: Part, valid: Part, both: Part) -> list[Floors]:
    """Run the paper's own algorithm, with no held-out scale."""
    grid = ((alpha, gamma) for alpha in (2**-5, 1, 2**5) for gamma in (0.1, 0.01, 0.001))
    return tuned(_fixed("dc", "gamma"), grid, train, valid, both)
