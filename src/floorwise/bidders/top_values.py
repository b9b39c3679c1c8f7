"""The winner's maximum in an ascending auction, which the log never shows."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves, KnottedCurves
from floorwise.auction.training import TrainingSet
from floorwise.bidders.arrivals import STEPS, Arrivals, Tally
from floorwise.bidders.level.additive import fold_of
from floorwise.bidders.level.estimate import fit_level
from floorwise.bidders.level.inputs import Input, make_inputs
from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import Rows, Table
from floorwise.core.draws import Draw
from floorwise.core.findings import Finding
from floorwise.policy.forest.level import level_from

_FEWEST = 300  # lots with a bid in a group that has its own arrivals
_DRAWS = 12  # values for each lot in an expected curve


class Lots(NamedTuple):
    """What the features say of each lot: its price level, and its group of lots with like bidding."""

    level: Floats
    group: Ints

    def take(self, rows: Rows) -> Lots:
        """Return those lots."""
        return Lots(self.level[rows], self.group[rows])


def lots_of(auctions: TrainingSet) -> Lots:
    """Fit the level on the prices of contested lots, and then find the groups.

    The opening price joins the features only if it says much more than they do. A little is to be expected anyway,
    since a high opening price leaves only high prices to be seen.
    """
    unit = auctions.price_unit()
    contested = auctions.second > 0
    prices = replace(auctions, curves=GainCurves(auctions.second / unit, np.zeros(len(auctions))))
    inputs = make_inputs(auctions)
    if contested.sum() < 5:
        return Lots(np.full(len(auctions), unit), np.zeros(len(auctions), np.int64))
    opening = make_inputs(replace(prices, features=Table(len(prices), {"opening": auctions.floor})))
    plain, informed = (fit_level(prices, columns, fold_of(prices)) for columns in (inputs, inputs + opening))
    is_informative = informed.residual[contested].var() < 0.65 * plain.residual[contested].var()
    level = unit * level_from((informed if is_informative else plain).held_out)
    ratio = auctions.second / level
    outcome = np.where(
        contested, 2 + np.searchsorted(np.quantile(ratio[contested], [0.1, 0.35, 0.65, 0.9]), ratio), auctions.top > 0
    )
    return Lots(level, _groups(inputs, outcome))


def _groups(inputs: list[Input], outcome: Ints) -> Ints:
    """Part the lots by up to two features, as long as one clearly changes how lots end."""

    def parted(group: Ints, by: Input) -> Ints:
        bins = by.bin_of[by.slots].astype(np.int64)
        cells = group * 13 + (np.minimum(bins, 11) if by.is_category else 3 * bins // (bins.max() + 1))
        return np.unique(
            np.where(np.bincount(cells, outcome > 0)[cells] >= _FEWEST, cells, group * 13 + 12), return_inverse=True
        )[1]

    def merit(group: Ints) -> float:
        counts = np.bincount(group * 7 + outcome, minlength=7 * (group.max() + 1)).reshape(-1, 7)
        return float(xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum() - 15 * len(counts))

    group = np.zeros(len(outcome), np.int64)
    for _ in range(2):
        group = max([group, *(parted(group, feature) for feature in inputs)], key=merit)
    return group


class TopValues:
    """Draws each lot's top value from its group's ``Arrivals``, given its price.

    ``auctions`` has the recorded bids: the winner's, and the price that the runner-up drove it to. ``runner_up`` is
    that bidder's own bid.
    """

    def __init__(self, auctions: TrainingSet, runner_up: Floats, lots: Lots, shock: float = 0.0) -> None:
        self._given = auctions, runner_up, lots
        seen = np.where(runner_up > 0, runner_up, auctions.floor) / lots.level
        logs = np.log(seen[runner_up > 0]) if runner_up.any() else np.zeros(1)
        low, high = np.quantile(logs, [0.002, 0.998])
        span = max(high - low, 0.1)
        self._low = low - 0.15 * span
        self._step = 1.65 * span / STEPS
        self._shock, self._place, self._known = (
            shock / self._step,
            self._in_steps(seen),
            self._in_steps(auctions.top / lots.level),
        )
        sizes = np.bincount(lots.group, auctions.top > 0)
        # Index 0 is for all lots together, which a thin group falls back on.
        self._group = np.where(sizes[lots.group] >= _FEWEST / 4, lots.group + 1, 0)
        self._fitted = {
            label: Arrivals.fitted(self._tally(label, auctions.weight), self._shock)
            for label in np.unique(self._group).tolist()
        }

    def values(self, resampled: Floats | None = None, detail: float = 1.0) -> Bids:
        """Return one draw of each lot's top value, with its price as the second bid."""
        auctions = self._given[0]
        fitted = self._fitted
        if resampled is not None or detail != 1:
            weight = auctions.weight * (1.0 if resampled is None else resampled)
            fitted = {
                g: Arrivals.fitted(self._tally(g, weight), self._shock, detail**2, own.coef)
                for g, own in fitted.items()
            }
        return Bids.from_top_two(self._drawn(fitted, auctions.draw(Draw.TOP_VALUE)), auctions.second)

    def expected_curves(self) -> KnottedCurves:
        """Return each lot's gain curve, averaged over evenly spread draws of its top value."""
        auctions = self._given[0]
        draw = auctions.draw(Draw.TOP_VALUE)
        price = auctions.second
        tops = [self._drawn(self._fitted, (draw + index / _DRAWS) % 1) for index in range(_DRAWS)]
        at = np.column_stack([*tops, price])
        share = np.append(np.full(_DRAWS, 1 / _DRAWS), 0.0)
        level, slope, sales = (
            np.broadcast_to(array, at.shape) for array in (at * (share == 0), share - (share == 0), share)
        )
        return KnottedCurves.of_rows(tops[0], price, at, level, slope, sales)

    def findings(self) -> list[Finding]:
        """Say what the values rest on."""
        return [
            Finding(
                "top-values-inferred",
                "The log never shows a winner's maximum. It was estimated from prices, supposing that bidders "
                "come independently, each with a value of its own, and that a higher opening price puts nobody "
                "off. Only a live test can confirm a gain.",
                allows="experiment",
            )
        ]

    def _in_steps(self, ratios: Floats) -> Floats:
        return np.clip((np.log(np.maximum(ratios, 1e-300)) - self._low) / self._step, 0, STEPS - 1)

    def _tally(self, group: int, weight: Floats) -> Tally:
        auctions, runner_up, lots = self._given
        weight = weight * ((self._group == group) | (group == 0)) * (auctions.effective_size / auctions.weight.sum())
        opening = np.rint(self._in_steps(auctions.floor / lots.level)).astype(np.int64)
        sold = auctions.top > 0
        places = (opening, opening, self._place.astype(np.int64), opening)
        kinds = (~sold, sold & (runner_up == 0), runner_up > 0, sold.all())
        return Tally(
            *(np.bincount(at, weight * kind, STEPS).astype(np.float64) for at, kind in zip(places, kinds, strict=True))
        )

    def _drawn(self, fitted: dict[int, Arrivals], draw: Floats) -> Floats:
        auctions, runner_up, lots = self._given
        steps = np.empty(len(auctions))
        shock = auctions.draw(Draw.LOT_SHOCK)
        for group, arrivals in fitted.items():
            own = self._group == group
            steps[own] = arrivals.top_values(
                self._place[own], runner_up[own] == 0, self._known[own], (shock[own], draw[own])
            )
        return np.maximum(lots.level * np.exp(self._low + self._step * steps), auctions.top) * (auctions.top > 0)
