"""The list of sensitivity analyses, and the test of whether a gain survives them.

To add one, write a function that returns a ``Supposition``, or None if the log shows no room for that fault. Add a line
for it to ``ANALYSES``, and one for its finding's code to docs/messages.md.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from floorwise.checks.sensitivity.missing_rivals import suppose_missing_rivals
from floorwise.checks.sensitivity.supposition import Supposition
from floorwise.checks.sensitivity.unlogged_floor import suppose_unlogged_floor
from floorwise.checks.sensitivity.unread_rows import suppose_unread_rows
from floorwise.core.arrays import Mask
from floorwise.core.draws import Draw
from floorwise.core.findings import Finding
from floorwise.replay.paired import Estimate, PairedReplay
from floorwise.replay.problem import Problem

_MOST_AUCTIONS = 30_000  # enough to tell what a supposition costs


class Analysis(NamedTuple):
    """A sensitivity analysis, and what makes it needless.

    Attributes
    ----------
    is_settled_by_prices : bool
        Whether knowing what winners paid rules the fault out.
    is_settled_by_floors : bool
        Whether the user's stating today's floors does.
    """

    run: Callable[[Problem, PairedReplay], Supposition | None]
    is_settled_by_prices: bool = False
    is_settled_by_floors: bool = False


ANALYSES = (
    Analysis(suppose_unread_rows),
    Analysis(suppose_missing_rivals, is_settled_by_prices=True),
    Analysis(suppose_unlogged_floor, is_settled_by_prices=True, is_settled_by_floors=True),
)


def open_suppositions(problem: Problem, paired: PairedReplay, knows_floors: bool) -> list[Supposition]:
    """Return the suppositions that the log leaves open. With ``knows_floors``, the user has stated today's."""
    # Where rivals do not affect revenue, the top bid is the price.
    knows_prices = problem.has_prices_paid or not paired.replay.mechanism.capabilities.rivals_affect_revenue

    suppositions = []
    for analysis in ANALYSES:
        if (analysis.is_settled_by_prices and knows_prices) or (analysis.is_settled_by_floors and knows_floors):
            continue
        supposition = analysis.run(problem, paired)
        if supposition:
            suppositions.append(supposition)
    return suppositions


def sensitivity_sample(problem: Problem) -> Mask:
    """Mark a random sample of the auctions in memory, on which to run the analyses."""
    is_covered = problem.gaps.covers(problem.auctions)
    uniform = Draw.SENSITIVITY_SAMPLE.of(problem.auctions.keys)
    return is_covered & (uniform * is_covered.sum() < _MOST_AUCTIONS)


def check_sensitivity(
    problem: Problem, pair: Callable[[Problem], PairedReplay], estimate: Estimate, knows_floors: bool
) -> Iterator[Finding]:
    """Yield the costliest supposition's finding, unless the gain survives each of them and all of them together.

    ``estimate`` is of the whole log. ``pair`` replays the new floors and the baseline on some of its auctions.
    """
    sample = problem.take(sensitivity_sample(problem))
    paired = pair(sample)
    suppositions = open_suppositions(sample, paired, knows_floors)
    if not suppositions:
        return

    alone = [_estimate_supposing([supposition], paired, estimate) for supposition in suppositions]
    together = _estimate_supposing(suppositions, paired, estimate) if len(suppositions) > 1 else alone[0]
    if together.is_a_gain and all(left.is_a_gain for left in alone):
        return

    lifts = [left.lift or 0.0 for left in alone]
    costliest = suppositions[lifts.index(min(lifts))].finding
    lowest_lift = min(*lifts, together.lift or 0.0)
    yield replace(costliest, values={**costliest.values, "lift": lowest_lift})


def _estimate_supposing(suppositions: list[Supposition], paired: PairedReplay, whole: Estimate) -> Estimate:
    """Return the estimate of the ``whole`` log, less what these suppositions cost in its ``paired`` sample."""
    supposed = paired
    for supposition in suppositions:
        supposed = supposition.suppose(supposed)

    # The sample is scaled up by the ratio of what the new floors earn in the whole log and in it.
    scale = (whole.baseline + whole.gain) / (paired.pairs.earned.sum() or 1.0)
    baseline_rise = scale * float(supposed.pairs.baseline.sum() - paired.pairs.baseline.sum())
    earned_rise = scale * float(supposed.pairs.earned.sum() - paired.pairs.earned.sum())
    cost = baseline_rise - earned_rise
    shifted = Estimate(whole.gain - cost, whole.low - cost, whole.high - cost, whole.baseline + baseline_rise)

    # The shift keeps the plain interval's width, though a higher baseline often takes noise away with the gain. The
    # sample's own interval is worked out under the suppositions, so a gain that it shows stands as well.
    return shifted if shifted.is_a_gain else Estimate.of(supposed)


def check_outliers(problem: Problem, paired: PairedReplay, estimate: Estimate) -> Iterator[Finding]:
    """Yield a finding if the gain does not survive without the auctions that had a freak bid."""
    sane = problem.audit.highest_sane_bid
    if sane is None:
        return
    gains = paired.pairs.earned - paired.pairs.baseline
    gain_from_freaks = gains[problem.top > sane].sum() / problem.sample_share
    if estimate.low <= gain_from_freaks:
        template = (
            "The gain rests on a few freak bids, above {sane:.3g}. Remove them from the log if they are mistakes."
        )
        yield Finding("freak-bids", template, {"sane": sane}, allows="keep")
