"""The prices that a rule may take, and what each would earn in each group of auctions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from floorwise.auction.curves import KnottedCurves
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Ints, Mask, Singles
from floorwise.core.compiled import kernel
from floorwise.core.errors import InputError
from floorwise.core.prices import PRICE_STEP, round_down, round_up
from floorwise.core.threads import chunks
from floorwise.policy.seller import Limits


@dataclass(frozen=True)
class Menu:
    """Which prices are allowed: the rungs of a ladder, or multiples of a step; within the seller's range."""

    limits: Limits
    step: float
    ladder: Sequence[float] | None = None

    @classmethod
    def of(cls, limits: Limits, step: float | None, ladder: Sequence[float] | None, unit: float) -> Menu:
        """Return the menu. With no step given it is Prebid's, or finer where a typical bid of ``unit`` is tiny."""
        return cls(limits, step or min(PRICE_STEP, 10.0 ** (math.floor(math.log10(unit)) - 2)), ladder)

    def near(self, prices: Iterable[float]) -> Floats:
        """Return the allowed price at or under each of these, and the lowest allowed, in order."""
        low = self.limits.lowest
        high = self.limits.highest
        wanted = np.minimum(np.fromiter(prices, np.float64), high)
        if self.ladder is None:
            allowed = np.array([round_up(low, self.step), *(round_down(price, self.step) for price in wanted)])
        else:
            rungs = np.sort([0.0, *self.ladder])
            allowed = np.append(rungs[np.searchsorted(rungs, wanted, "right") - 1], rungs[rungs >= low][:1])
        allowed = np.unique(allowed[(allowed >= low) & (allowed <= high)])
        if not len(allowed):
            raise InputError(
                "limits-conflict", "No price on the ladder or step lies from --min-floor to --max-floor. Change one."
            )
        return allowed

    def lowest_from(self, least: float, most: float) -> float:
        """Return the lowest allowed price from ``least`` up, or ``most`` if none is under that."""
        least = max(least, self.limits.lowest)
        return min(
            [most, *(rung for rung in self.ladder or [round_up(least, self.step)] if rung >= least * (1 - 1e-12))]
        )


@dataclass(frozen=True)
class Grid:
    """Prices to try, the fixed prices that many bids share, and how far in logs the other bids' curves are smoothed."""

    prices: Floats
    fixed: Floats
    blur: float

    @classmethod
    def of(cls, auctions: TrainingSet, menu: Menu, size: int, blur: float, extra: Iterable[float] = ()) -> Grid:
        """Spread about ``size`` round prices over the top bids, more closely where the bids are."""
        top = auctions.top[:: 1 + len(auctions) // 200_000]
        top = top[top > 0] if top.any() else np.ones(1)
        values, counts = np.unique(top, return_counts=True)
        common = np.argsort(-counts, kind="stable")[: size // 3]
        fixed = np.sort(values[common[counts[common] >= max(0.002 * len(top), 5)]])
        low, high = np.quantile(top, [0.002, 0.999])
        even = np.linspace(math.log(low / 1.5), math.log(high), size)
        spread = np.exp((even + np.quantile(np.log(top), np.linspace(0.001, 0.995, size))) / 2)
        worth = np.quantile(auctions.unsold, np.linspace(0, 1, 5))
        return cls(menu.near([*(float(f"{values:.3g}") for values in spread), *fixed, *worth, *extra]), fixed, blur)

    def curves(
        self, auctions: TrainingSet, group: Ints, groups: int, bonus: float = 0.0, sales: bool = False
    ) -> Singles:
        """Return, for each group and price, the gain over no floor; or with ``sales``, the weight that sells.

        ``bonus`` is what a sale is deemed to be worth beyond its price. Gains leave out the second bids, which are
        the same at every price and would drown the rest in single precision.
        """
        sums = np.zeros((groups, len(self.prices)), np.float64 if groups < 20_000 else np.float32)
        sharp = np.isin(auctions.top, self.fixed) | sales
        curves = auctions.curves
        terms = (group, auctions.unsold - bonus, auctions.weight)

        def add(chosen: Mask) -> None:
            if isinstance(curves, KnottedCurves):
                starts, at, level, slope, share = curves.knots
                _add_knots(*terms, starts, at, level, slope, share, chosen, self.prices, sales, sums)
            else:
                _add_pairs(*terms, curves.top, curves.second, chosen, self.prices, sales, sums)

        add(~sharp)
        if self.blur and not sales:
            smoother = self._smoother().astype(sums.dtype)
            for rows in chunks(groups, 1 << 16):
                sums[rows] = sums[rows] @ smoother
        add(sharp)
        return sums.astype(np.float32, copy=False)

    def _smoother(self) -> Floats:
        """Return weights for a local linear fit in log prices, which neither an uneven grid nor its ends can bias."""
        logs = np.log(np.maximum(self.prices, 1e-300))
        gap = np.clip((logs[:, None] - logs) / self.blur, -30, 30)
        weights = (
            np.exp(-(gap**2) / 2) * np.minimum(np.gradient(logs) if len(logs) > 1 else np.ones(1), self.blur)[:, None]
        )
        weights /= weights.sum(axis=0)
        mean = (weights * gap).sum(axis=0)
        return weights * (1 - (gap - mean) * mean / ((weights * (gap - mean) ** 2).sum(axis=0) + 1e-3))


@kernel
def _add_pairs(
    group: Ints,
    worth: Floats,
    weight: Floats,
    top: Floats,
    second: Floats,
    chosen: np.ndarray,
    prices: Floats,
    sales: bool,
    sums: np.ndarray,
) -> None:
    for i in range(len(top)):
        if chosen[i] and top[i] > 0:
            row = sums[group[i]]
            w = weight[i]
            high = top[i]
            low = second[i]
            if sales:
                for k in range(len(prices)):
                    row[k] += w * (prices[k] <= high)
            else:
                lost = worth[i] - low
                for k in range(len(prices)):
                    row[k] += w * (max(prices[k] - low, 0.0) if prices[k] <= high else lost)


@kernel
def _add_knots(
    group: Ints,
    worth: Floats,
    weight: Floats,
    starts: Ints,
    at: Floats,
    level: Floats,
    slope: Floats,
    share: Floats,
    chosen: np.ndarray,
    prices: Floats,
    sales: bool,
    sums: np.ndarray,
) -> None:
    for i in range(len(group)):
        row = sums[group[i]]
        w = weight[i]
        for j in range(starts[i], starts[i + 1] if chosen[i] else 0):
            if sales:
                for k in range(len(prices)):
                    row[k] += w * share[j] * (prices[k] <= at[j])
            else:
                lost = worth[i] * share[j] - level[j]
                for k in range(len(prices)):
                    row[k] += w * (slope[j] * prices[k] if prices[k] <= at[j] else lost)
