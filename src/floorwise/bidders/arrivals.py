"""How many bidders value a lot at each price, as its final price shows.

Values arrive as a Poisson process, and Λ(t) is the expected number at or above t. A lot that opens at o is unsold with
the chance exp(-Λ(o)), has one bidder with the chance Λ(o) exp(-Λ(o)), and otherwise ends at its second value. So prices
alone identify Λ above the opening price. Counts of bidders are never used: those who come too late leave no trace.

Prices are in logs, over the lot's price level, on a grid of equal steps. The log density is a parabola, which makes
values lognormal, plus waves that are shrunk to nothing unless the data ask for them.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from floorwise.core.arrays import Floats, Mask

STEPS = 120
_WAVES = 8


class Tally(NamedTuple):
    """The weight of lots in each step: unsold and one-bid lots by their opening price, and the rest by their second
    bid. ``sold_only`` has every lot by its opening price if unsold lots never reach the log, and is otherwise 0."""

    unsold: Floats
    lone: Floats
    contested: Floats
    sold_only: Floats


@dataclass(frozen=True)
class Arrivals:
    """Λ at the grid's edges, with a row for each size of a shock that the log does not show, and each size's chance."""

    reach: Floats
    chances: Floats
    coef: Floats

    @classmethod
    def fitted(cls, tally: Tally, shock: float, detail: float = 1.0, start: Floats | None = None) -> Arrivals:
        """Maximise the penalised likelihood. ``shock`` is an sd in steps, and more ``detail`` frees the waves."""
        nodes, chances = np.polynomial.hermite_e.hermegauss(9 if shock else 1)
        chances = chances / chances.sum()
        edges = np.clip(np.arange(STEPS + 1) - np.rint(shock * nodes).astype(np.int64)[:, None], 0, STEPS)
        at = (np.arange(STEPS) + 0.5) / STEPS
        order = np.arange(3, _WAVES + 3)
        basis = np.column_stack([np.ones(STEPS), 4 * at - 2, (4 * at - 2) ** 2, np.cos(np.pi * np.outer(at, order))])
        penalty = np.append([0.01] * 3, (order / 2) ** 4 / detail**2)
        total = float(np.sum(tally[:3])) + 1

        def reach_of(coef: Floats) -> tuple[Floats, Floats]:
            density = np.exp(np.minimum(basis @ coef, 5.0))
            return density, np.append(np.cumsum(density[::-1])[::-1], 0.0)[edges]

        def objective(coef: Floats) -> tuple[float, Floats]:
            density, reach = reach_of(coef)
            none, one, several = (chance[:, :-1] for chance in _chances(reach))
            above = np.append(chances @ several, 0.0)
            seen = np.maximum([chances @ none, chances @ one, -np.diff(above), 1 - chances @ none], 1e-14)
            counts = np.array([*tally[:3], -tally.sold_only])
            unsold, lone, contested, sold = counts / seen
            slope = none * (lone - unsold + sold) + one * (np.diff(contested, prepend=0.0) - lone)
            by_edge = np.bincount(edges[:, :-1].ravel(), (chances[:, None] * slope).ravel(), STEPS + 1)
            gradient = basis.T @ (density * np.cumsum(by_edge)[:-1])
            loss = penalty @ coef**2 / 2 - (counts * np.log(seen)).sum()
            return float(loss) / total, (penalty * coef - gradient) / total

        start = np.append([-3.0, -1.0, -1.0], np.zeros(_WAVES)) if start is None else start
        coef = minimize(objective, start, method="BFGS", jac=True, options={"gtol": 1e-5, "maxiter": 200}).x
        return cls(reach_of(coef)[1], chances, coef)

    def top_values(self, place: Floats, is_lone: Mask, known: Floats, draws: tuple[Floats, Floats]) -> Floats:
        """Draw the top value of each lot, in steps: P[top >= t] is Λ(t) over Λ at the ``known`` lower bound.

        ``place`` is the second bid, or a lone bidder's opening price. It says how large the lot's shock was likely to
        be. The ``draws`` are uniform, for that shock and for the value.
        """
        step = place.astype(np.int64)
        grid = np.arange(STEPS + 1.0)
        _, one, several = _chances(self.reach)
        odds = np.cumsum(self.chances[:, None] * np.where(is_lone, one[:, step], -np.diff(several)[:, step]), axis=0)
        shock = (odds[:-1] < draws[0] * odds[-1]).sum(axis=0)
        result = np.empty(len(place))
        for index, reach in enumerate(self.reach):
            own = shock == index
            result[own] = np.interp(-np.interp(known[own], grid, reach) * draws[1][own], -reach, grid)
        return result


def _chances(reach: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the chances that no value, exactly one, and several lie at or above a price."""
    none = np.exp(-reach)
    return none, reach * none, -np.expm1(-reach) - reach * none
