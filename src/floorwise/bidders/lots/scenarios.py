"""The scenarios of an ascending auction: what a model of its bidders says, and what the log shows without one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves
from floorwise.auction.training import TrainingSet
from floorwise.bidders.bids_stay import BidsStay
from floorwise.bidders.inferred import IF_MODEL_HOLDS, InferredValues
from floorwise.bidders.lots.ensemble import ENSEMBLE_SIZE, Ensemble, cluster_weights, margins
from floorwise.bidders.lots.observations import LogScale, Observations
from floorwise.bidders.lots.prospects import cautious_curves
from floorwise.bidders.lots.varied import ReserveVariation
from floorwise.bidders.scenario import Role, Scenario
from floorwise.core.arrays import Floats, Rows
from floorwise.core.draws import Draw
from floorwise.core.findings import Finding
from floorwise.core.progress import step
from floorwise.core.threads import in_threads
from floorwise.policy.scale import Scale
from floorwise.replay.comparison import Comparison, Forecast
from floorwise.replay.outcomes import PairedOutcomes, SideOutcomes
from floorwise.replay.paired import Estimate, PairedReplay
from floorwise.replay.problem import Problem, as_logged_for_prices
from floorwise.replay.replay import Mixture

_DRAWS = 16_000  # of values under each member, over all the lots, which leaves little noise of their own
_MOST_REPEATS = 16


def fit_ensemble(problem: Problem) -> Ensemble:
    """Fit the ensemble of models of a problem's bidders."""
    step("Inferring bidders' values")
    log_scale = LogScale(problem.seller.side, problem.outside)
    multiple_of = (problem.seller.scale or Scale()).multiple_of
    return Ensemble.fit(lots_of(problem), Observations.of(problem, log_scale), log_scale, multiple_of)


def lots_of(problem: Problem) -> TrainingSet:
    """Return the lots with all that is known before the sale."""
    return problem.training_set(as_logged_for_prices(problem).curves)


@dataclass(frozen=True)
class ModelHolds(InferredValues):
    """Bidders behave as one of the members of the ensemble supposes."""

    name: ClassVar[str] = "model"
    phrase: ClassVar[str] = "if the model of bidders holds"
    basis: ClassVar[str] = (
        "No log shows how far a winner would have gone, so that is estimated. The range covers all the accounts of "
        "your bidders that fit the log."
    )
    leads: ClassVar[bool] = True
    breaks_down: ClassVar[bool] = True

    @property
    def role(self) -> Role:
        return Role.GUIDES

    @cached_property
    def whole(self) -> Ensemble:
        """The ensemble, with every lot that it was fitted to. A refit and the scoring share it."""
        return self.parent.whole.once(fit_ensemble)

    @cached_property
    def bidding(self) -> Ensemble:
        """The same with this problem's lots."""
        return self.whole.take(self.parent.rows)

    @cached_property
    def _logged(self) -> GainCurves:
        return as_logged_for_prices(self.problem).curves

    def _draw(self, member: int, rows: Rows, repeats: int) -> GainCurves:
        """Draw those lots' top two values, with a row for each repeat. Whatever the log shows of them stands."""
        auctions = self.problem.auctions
        bidding = self.bidding.take(rows)
        log_top, log_second = bidding.draw_values(member, auctions.keys[rows], repeats)
        logged = self._logged.take(rows)
        top = np.maximum(bidding.log_scale.amounts(log_top), logged.top)
        second = np.minimum(bidding.log_scale.amounts(log_second), top)
        drawn = GainCurves(top, np.where(logged.second > 0, logged.second, second))
        return drawn if auctions.is_void is None else drawn.without(auctions.is_void[rows])

    @cached_property
    def _draws(self) -> list[GainCurves]:
        repeats = int(np.clip(_DRAWS / len(self.problem), 1, _MOST_REPEATS))
        return in_threads(lambda member: self._draw(member, slice(None), repeats), range(ENSEMBLE_SIZE))

    @cached_property
    def values(self) -> Bids:
        """One draw for each lot, under a member picked at random."""
        members = (Draw.LOT_ACCOUNT.of(self.problem.auctions.keys) * ENSEMBLE_SIZE).astype(np.int64)
        values = np.zeros((2, len(members)))
        for member in np.unique(members).tolist():
            drawn = self._draw(member, members == member, 1)
            values[:, members == member] = drawn.top[0], drawn.second[0]
        return Bids.from_top_two(values[0], values[1])

    def auctions(self) -> TrainingSet:
        return replace(super().auctions(), floor=np.zeros(len(self.problem)))

    def auctions_to_learn_from(self) -> TrainingSet:
        lots = self.auctions()
        payoff = self.problem.payoff
        unsold = payoff.unsold / np.maximum(payoff.share, 1e-9)
        curves = cautious_curves(self.bidding, unsold, lots.draw(Draw.LOT_KNOTS), (lots.top, lots.second))
        is_void = self.problem.auctions.is_void
        return replace(lots, curves=curves if is_void is None else curves.without(is_void))

    def adapted(self, paired: PairedReplay) -> PairedReplay:
        """The values reach under the logged reserves too, so no lot is blind."""
        adapted = super().adapted(paired)
        return replace(adapted, replay=replace(adapted.replay, floor=np.zeros(len(self.problem))))

    def _mean_sales(self, side: Mixture) -> tuple[Floats, Floats]:
        """Return each lot's mean revenue and its chance of selling, with a row for each member."""
        revenue = []
        sold = []
        for draw in self._draws:
            revenue.append(sum(group.share * draw.earned(group.floors).mean(axis=0) for group in side))
            sold.append(sum(group.share * draw.sold(group.floors).mean(axis=0) for group in side))
        return np.array(revenue), np.array(sold)

    def _mean_payoffs(self, side: Mixture) -> tuple[Floats, Floats]:
        """Return ``_mean_sales`` with the seller's payoff in place of the revenue."""
        revenue, sold = self._mean_sales(side)
        return self.problem.payoff.of(revenue, sold), sold

    def outcomes(self, comparison: Comparison) -> PairedOutcomes:
        weight = self.problem.auctions.weights

        def side(floors: Mixture) -> SideOutcomes:
            revenue, sold = (values.mean(axis=0) for values in self._mean_sales(floors))
            return SideOutcomes(weight * self.problem.payoff.of(revenue, sold), weight * sold, weight * revenue)

        paired = self.adapted(comparison.sample)
        paired = replace(paired, replay=replace(paired.replay, weight=weight))
        return PairedOutcomes(self.problem, paired, side(paired.floors), side(paired.baseline))

    def earnings(self, comparison: Comparison) -> tuple[float, float]:
        paired = comparison.sample

        def mean_payoff(side: Mixture) -> float:
            payoffs, _ = self._mean_payoffs(side)
            return float(np.average(payoffs.mean(axis=0), weights=self.problem.auctions.weights))

        return mean_payoff(paired.floors), mean_payoff(paired.baseline)

    def forecast(self, comparison: Comparison, replayed: Forecast) -> Forecast:
        paired = comparison.sample
        earned, sold = self._mean_payoffs(paired.floors)
        baseline = self._mean_payoffs(paired.baseline)[0]
        lots = lots_of(self.problem)
        lot_gains = earned - baseline
        # Each member's total is resampled too, so that the spread holds both the model's doubt and the lots' luck.
        gains = [lots.weight * cluster_weights(lots, member) @ lot_gains[member] for member in range(ENSEMBLE_SIZE)]
        return _summarise(lots, earned.mean(axis=0), baseline.mean(axis=0), sold.mean(axis=0), np.array(gains))

    def findings(self) -> Iterator[Finding]:
        low, high = np.quantile(self.whole.shock_sds, [0.05, 0.95])
        yield Finding(
            "top-values-inferred",
            "The log never shows how far a winner would have gone, so that was estimated. {Auctions} that look alike "
            "in it seem to differ by {low:.0%} to {high:.0%} in ways that bidders see. The figures suppose that each "
            "bidder has a value of its own, and that a stricter {floor} puts nobody off.",
            {"low": low, "high": high},
            allows="experiment",
            is_remark=True,
        )
        if ReserveVariation(self.whole).range and not self.varies_at_random:
            yield Finding(
                "reserves-not-random",
                "Past {floors} varied, but not at random: they go with a feature, a period or the price. So they are "
                "no test of each other, and the model allows for what they say of each {auction}.",
                is_remark=True,
            )
        yield from super().findings()

    @cached_property
    def varies_at_random(self) -> bool:
        """Whether the reserves of the whole log vary, and seem to do so by chance."""
        variation = ReserveVariation(self.whole)
        return variation.range is not None and variation.looks_random(lots_of(self.parent.whole))

    @property
    def if_gain_is_only_here(self) -> Finding:
        return IF_MODEL_HOLDS

    @property
    def if_gain_is_everywhere(self) -> Finding:
        return IF_MODEL_HOLDS


@dataclass(frozen=True)
class WorstCase(BidsStay):
    """Every winner's last bid was the most that it would have paid, and nobody waited under the reserve."""

    name: ClassVar[str] = "worst-case"
    phrase: ClassVar[str] = "supposing the worst of every bid that the log does not show"
    basis: ClassVar[str] = ModelHolds.basis

    model: ModelHolds

    def for_comparison(self, comparison: Comparison) -> Scenario:
        """Where reserves like both sides' were tried at random, the log shows more than the worst case."""
        paired = comparison.sample
        variation = ReserveVariation(self.model.bidding)
        reserves = (variation.bidding.log_scale.of(group.floors) for group in (*paired.floors, *paired.baseline))
        if all(map(variation.covers, reserves)) and self.model.varies_at_random:
            return ReservesVaried(self.problem, self.model)
        return self

    @property
    def if_gain_is_only_here(self) -> Finding:
        return IF_MODEL_HOLDS


@dataclass(frozen=True)
class ReservesVaried(WorstCase):
    """The lots that happened to have each reserve stand for all of them."""

    name: ClassVar[str] = "reserves-varied"
    phrase: ClassVar[str] = "going by the {auctions} that had such {floors}"

    def forecast(self, comparison: Comparison, replayed: Forecast) -> Forecast:
        paired = comparison.sample
        variation = ReserveVariation(self.model.bidding)
        lots = lots_of(self.problem)
        is_void = self.problem.auctions.is_void

        def outcome(side: Mixture, weight: Floats) -> tuple[Floats, Floats]:
            means = np.zeros((2, len(lots)))
            for group in side:
                log_reserves = variation.bidding.log_scale.of(group.floors)
                means += group.share * np.array(variation.outcome(log_reserves, weight))
            if is_void is not None:
                means *= ~is_void
            revenue, sold = means
            return self.problem.payoff.of(revenue, sold), sold

        def gain(weight: Floats) -> float:
            return float(weight @ (outcome(paired.floors, weight)[0] - outcome(paired.baseline, weight)[0]))

        earned, sold = outcome(paired.floors, lots.weight)
        gains = np.array([gain(lots.weight * cluster_weights(lots, turn)) for turn in range(ENSEMBLE_SIZE)])
        forecast = _summarise(lots, earned, outcome(paired.baseline, lots.weight)[0], sold, gains)
        return forecast._replace(findings=[_SHOWN_TO_LOSE] if forecast.estimate.high < 0 else [])

    @property
    def if_gain_is_not_here(self) -> Finding:
        return IF_MODEL_HOLDS


_SHOWN_TO_LOSE = Finding(
    "shown-to-lose", "The {auctions} that had such {floors} did clearly worse than the rest.", allows="keep"
)


def _summarise(lots: TrainingSet, earned: Floats, baseline: Floats, sold: Floats, gains: Floats) -> Forecast:
    """Sum up each lot's means. ``gains`` has the total gain under each member or resampling."""
    gain = float(lots.weight @ (earned - baseline))
    below, above = margins(gains)
    estimate = Estimate(gain, gain - below, gain + above, float(lots.weight @ baseline))
    return Forecast(estimate, lots.mean(earned), lots.mean(baseline), lots.mean(sold), lots.effective_size)
