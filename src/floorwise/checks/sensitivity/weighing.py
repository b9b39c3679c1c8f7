"""Whether a gain survives all that the log cannot rule out. The plain lift is still the one that a result shows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import reduce

from floorwise.checks.sensitivity.doubt import Doubt
from floorwise.checks.sensitivity.missing_rivals import missing_rivals
from floorwise.checks.sensitivity.unlogged_floor import unlogged_floor
from floorwise.checks.sensitivity.unread_rows import unread_rows
from floorwise.core.arrays import Mask
from floorwise.core.draws import Draw
from floorwise.core.findings import Finding
from floorwise.replay.paired import Estimate, PairedReplay
from floorwise.replay.problem import Problem

_MOST_AUCTIONS = 30_000  # enough to tell what a doubt costs


def doubts_of(problem: Problem, paired: PairedReplay, knows_floors: bool) -> list[Doubt]:
    """Return the doubts that the log leaves open. With ``knows_floors``, the user has stated today's."""
    kinds = [unread_rows]
    if not problem.has_prices_paid and paired.replay.mechanism.depth > 1:  # or else the top bid is the price
        kinds += [missing_rivals] if knows_floors else [missing_rivals, unlogged_floor]
    return [doubt for kind in kinds if (doubt := kind(problem, paired))]


def supposing(doubts: list[Doubt], paired: PairedReplay) -> PairedReplay:
    """Return the auctions as they would have run if all of these were so."""
    return reduce(lambda adapted, doubt: doubt.suppose(adapted), doubts, paired)


def doubted_rows(problem: Problem) -> Mask:
    """Mark a fair sample of the auctions in memory, on which to weigh doubts."""
    is_covered = problem.gaps.covers(problem.auctions)
    return is_covered & (Draw.DOUBTS_SAMPLE.of(problem.auctions.keys) * is_covered.sum() < _MOST_AUCTIONS)


def check_sensitivity(
    problem: Problem, pair: Callable[[Problem], PairedReplay], estimate: Estimate, knows_floors: bool
) -> Iterator[Finding]:
    """Yield the gravest doubt, unless the ``estimate`` is still a gain once the doubts have taken their toll."""
    problem = problem.take(doubted_rows(problem))
    paired = pair(problem)
    doubts = doubts_of(problem, paired, knows_floors)
    if not doubts:
        return
    scale = (estimate.baseline + estimate.gain) / (paired.pairs.earned.sum() or 1.0)

    def left_by(*supposed: Doubt) -> Estimate:
        """Take the sample's toll from the whole estimate.

        If that leaves no gain, the sample alone may still show one.
        """
        adapted = supposing(list(supposed), paired)
        pairs = adapted.pairs
        raised = scale * float(pairs.baseline.sum() - paired.pairs.baseline.sum())
        cost = raised - scale * float(pairs.earned.sum() - paired.pairs.earned.sum())
        whole = Estimate(estimate.gain - cost, estimate.low - cost, estimate.high - cost, estimate.baseline + raised)
        return whole if whole.is_a_gain else Estimate.of(adapted)

    alone = [left_by(doubt) for doubt in doubts]
    lifts = [left.lift or 0.0 for left in alone]
    together = left_by(*doubts) if len(doubts) > 1 else alone[0]
    if not all(left.is_a_gain for left in (*alone, together)):
        finding = doubts[lifts.index(min(lifts))].finding
        yield replace(finding, values={**finding.values, "lift": min(*lifts, together.lift or 0.0)})


def check_outliers(problem: Problem, paired: PairedReplay, estimate: Estimate) -> Iterator[Finding]:
    """Yield a finding if the gain does not survive without the auctions that had a freak bid."""
    sane = problem.audit.highest_sane_bid
    if sane is None:
        return
    gains = (paired.pairs.earned - paired.pairs.baseline)[problem.top > sane]
    if estimate.low <= gains.sum() / problem.sample_share:
        template = (
            "The gain rests on a few freak bids, above {sane:.3g}. Remove them from the log if they are mistakes."
        )
        yield Finding("freak-bids", template, {"sane": sane}, allows="keep")
