"""What a backtest adds up over the auctions besides its gain, in sums that merge across the parts of a log."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Sales
from floorwise.backtesting.figures.rule_effects import effect_sums, sole_table
from floorwise.backtesting.figures.segments import COUNT, WEIGHT, Segments, day_sums
from floorwise.backtesting.figures.statement import statement_sums
from floorwise.backtesting.gain_sources import buyer_sums
from floorwise.core.arrays import Floats, Sums
from floorwise.policy.policy import Policy
from floorwise.replay.outcomes import PairedOutcomes
from floorwise.replay.paired import PairedReplay
from floorwise.replay.pricing import priced, rule_use
from floorwise.replay.problem import Problem
from floorwise.replay.replay import largest, lowest

#: The most segments that a result lists: by default, and if the user names their column.
_MAX_SEGMENTS = 50
_MAX_NAMED_SEGMENTS = 10_000


@dataclass(frozen=True)
class Tally:
    """Weighted sums. An array for both sides has the policy's first, and then the baseline's.

    Attributes
    ----------
    traffic, floored, had_reserve : float
        The log's own weight: of all auctions, of those under a floor, and of those for which it states a reserve.
    constant, constant_sold : float
        What the best single floor earns and sells.
    most_possible : float
        What the seller would get if every winner paid its whole bid.
    blind : float
        The auctions in which a bid that the logged floor hid could change the result.
    outside : float
        What the auctions would be worth if all failed, in the user's prices.
    by_day, by_segment : arrays
        The ``day_sums`` of each day, and the ``statement_sums`` of each segment.
    paid_out : array
        What both sides give up as commission.
    measures : array
        For each of the mechanism's measures and then the money paid: both sides, and then with no floor.
    by_buyer, by_rule, by_rules_total
        The ``buyer_sums`` of both sides, the policy's ``rule_use``, and what all its rules earn.
    rule_effects : array
        The ``effect_sums`` of a policy that is one table.
    """

    traffic: float
    floored: float
    had_reserve: float
    baseline_sold: float
    constant: float
    constant_sold: float
    most_possible: float
    blind: float
    outside: float
    by_day: Floats
    paid_out: Floats
    by_segment: Floats | None = None
    measures: Floats | None = None
    by_buyer: Floats | None = None
    by_rule: Floats | None = None
    by_rules_total: float = 0.0
    rule_effects: Floats | None = None

    @classmethod
    def among(cls, sums: Sums) -> Tally:
        """Pick the tally out of the sums of a whole pass."""
        return cls(**{member.name: sums[member.name] for member in fields(cls) if member.name in sums})

    def broken_down_as(self, outcomes: PairedOutcomes, tallier: Tallier) -> Tally:
        """Return the tally with the breakdowns and commission of another scenario, which may be of a sample."""
        segments = tallier.segments
        weight = float(self.by_day[:, WEIGHT].sum())
        by_day = day_sums(outcomes)
        by_day[:, COUNT] = self.by_day[:, COUNT]
        by_segment = None
        if segments and self.by_segment is not None:
            by_segment = statement_sums(outcomes, segments)
            by_segment[:, COUNT] = self.by_segment[:, COUNT]
        paid_out = outcomes.paid_out.sum(axis=1) * weight / outcomes.weight.sum()
        blind = self.blind if outcomes.paired.replay.floor.any() else 0.0  # a model's values reach under the floors
        table = sole_table(tallier.policy)
        effects = effect_sums(outcomes, table) if table else None
        return replace(self, blind=blind, by_day=by_day, by_segment=by_segment, paid_out=paid_out, rule_effects=effects)


@dataclass(frozen=True)
class Tallier:
    """What to break a backtest down by. It holds no auctions, so it can be sent to where the parts lie.

    Attributes
    ----------
    constant : Policy
        The best single floor, which is scored too.
    measures : list of str
        The names of the rows of ``Tally.measures``.
    """

    policy: Policy
    constant: Policy
    segments: Segments | None
    buyers: list[str]
    measures: list[str]

    @classmethod
    def of(cls, policy: Policy, constant: Policy, problem: Problem, by: str | None) -> Tallier:
        """Choose the segments and buyers from the auctions in memory."""
        mechanism = problem.need_mechanism()
        # Clearing no auctions at all gives the names of the mechanism's measures.
        no_bids = problem.auctions.bids.take(np.arange(0))
        measures = mechanism.measures(mechanism.clear(no_bids, np.zeros(0)))
        segments = Segments.of(problem, _MAX_NAMED_SEGMENTS if by else _MAX_SEGMENTS, by, policy.features)
        buyers = _payers(problem)
        return cls(policy, constant, segments, buyers, [*measures, "paid"] if measures else [])

    def __call__(self, part: Problem, paired: PairedReplay) -> Sums:
        """Return one part's tally, as sums by name."""
        replay = paired.replay
        weight = replay.weight
        traffic = part.auctions.weights
        constant = replay.outcome(priced(self.constant, part)[0].reserves)
        unfloored = replay.mechanism.clear(replay.bids.distinct, np.zeros(len(part)))
        if_bids_are_paid = replay.payoff.of(_whole_bids(replay.mechanism, unfloored), unfloored.sold)
        most_possible = np.maximum(if_bids_are_paid, replay.payoff.unsold)
        is_blind = replay.blind(lowest(paired.floors, paired.baseline))
        outcomes = PairedOutcomes.as_replayed(part, paired)

        tally = Tally(
            traffic=float(traffic.sum()),
            floored=float(traffic[part.auctions.floors > 0].sum()),
            had_reserve=float(traffic[part.auctions.had_reserve].sum()),
            baseline_sold=float(outcomes.theirs.sold.sum()),
            constant=float((weight * constant.earned).sum()),
            constant_sold=float((weight * constant.sold).sum()),
            most_possible=float((weight * most_possible).sum()),
            blind=float((weight * is_blind).sum()),
            outside=float((weight * part.outside).sum()),
            paid_out=outcomes.paid_out.sum(axis=1),
            by_day=day_sums(outcomes),
        )
        if self.segments:
            tally = replace(tally, by_segment=statement_sums(outcomes, self.segments))
        if self.measures or self.buyers:
            tally = self._with_sales(tally, paired, unfloored)
        if self.policy.rules:
            total = sum(group.share * weight @ replay.outcome(group.reserves).earned for group in paired.floors)
            tally = replace(tally, by_rule=rule_use(self.policy, part, replay), by_rules_total=float(total))
        if table := sole_table(self.policy):
            tally = replace(tally, rule_effects=effect_sums(outcomes, table))
        return {name: value for name, value in vars(tally).items() if value is not None}

    def _with_sales(self, tally: Tally, paired: PairedReplay, unfloored: Sales) -> Tally:
        replay = paired.replay
        sides = [
            replay.mechanism.sell(replay.bids, largest(side).reserves) for side in (paired.floors, paired.baseline)
        ]
        if self.measures:
            measured = [replay.mechanism.measures(sales) | {"paid": sales.revenue} for sales in (*sides, unfloored)]
            sums = [[replay.weight @ side[name] for side in measured] for name in self.measures]
            tally = replace(tally, measures=np.array(sums))
        if self.buyers:
            tally = replace(
                tally, by_buyer=np.array([buyer_sums(sales, replay.weight, self.buyers) for sales in sides])
            )
        return tally


def _payers(problem: Problem) -> list[str]:
    """Return the bidders whose payments a result breaks the gain down by.

    In a tender the bidders pay nothing. Where the winner's bid is hidden, it is not known whose the values are.
    """
    mechanism = problem.stated
    bidder = problem.auctions.bids.bidder
    if not bidder or mechanism.side.capabilities.reserve_is_ceiling or not mechanism.capabilities.shows_winning_bid:
        return []
    return bidder.levels


def _whole_bids(mechanism: Mechanism, unfloored: Sales) -> Floats:
    """Return the most that each auction could bring in, given its sales with no reserve."""
    if mechanism.capabilities.reserve_voids_bids:
        return unfloored.bids.top  # which some reserve lets in
    return unfloored.by_auction(unfloored.bids.amount[unfloored.winners] * unfloored.units)
