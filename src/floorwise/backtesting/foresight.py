"""Whether floors that came with no record of their training know too much of the very auctions that they price."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from floorwise.bidders.level.additive import fold_of
from floorwise.bidders.level.estimate import fit_level
from floorwise.bidders.level.inputs import make_inputs
from floorwise.checks.leaks import Endings, gives_away
from floorwise.core.arrays import Floats
from floorwise.core.findings import Finding
from floorwise.policy.policy import Policy
from floorwise.replay.pricing import priced
from floorwise.replay.problem import Problem, as_logged_for_prices

#: The fewest auctions with a bid and a floor on which the partial correlation is tested.
_MIN_AUCTIONS = 100
#: A larger log is thinned to this many auctions.
_MAX_AUCTIONS = 50_000
#: Of what the features leave unexplained in the top bids, floors may explain this share. That flatters them little.
_HARMLESS_R_SQUARED = 0.02
#: The partial correlation must also lie this many standard errors from zero.
_Z = 4.0
#: Keeps the correlation defined for floors that do not vary.
_TINY = 1e-12

_MAY_BE_FITTED = Finding(
    "floors-may-be-fitted",
    "These {floors} foretell the bids better than the log's features do, as they would if they had been fitted "
    "on these {auctions}. The lift is then untrue. If they have never seen them, pass held_out=True.",
    allows="experiment",
)


def check_foresight(policy: Policy, problem: Problem, held_out: bool) -> Iterator[Finding]:
    """Yield a finding if the floors were worked out from the bids, or seem to have been fitted on them.

    The second test is skipped if the user says that the auctions were ``held_out``.
    """
    stride = 1 + len(problem) // _MAX_AUCTIONS
    sample = problem.take(slice(None, None, stride))
    floors = priced(policy, sample)[0].floors

    why = gives_away("floors", floors, Endings.of(sample.auctions, sample.need_mechanism()))
    if why:
        template = "These {floors} seem to have seen the bids: {why}. Work them out from what is known beforehand."
        yield Finding("floors-saw-bids", template, {"why": why}, allows="keep")
    elif not held_out:
        other_features = [name for name in sample.audit.features if name not in policy.features]
        if _predict_better_than_features(floors, sample.with_features(other_features)):
            yield _MAY_BE_FITTED


def _predict_better_than_features(floors: Floats, problem: Problem) -> bool:
    """Test the partial correlation of log floors and log top bids, given the price level that the features predict.

    That level is predicted out of fold, so it holds about all that honest floors could know.
    """
    auctions = as_logged_for_prices(problem)
    has_both = (auctions.top > 0) & (floors > 0)
    if has_both.sum() < _MIN_AUCTIONS:
        return False

    auctions = replace(auctions, curves=auctions.curves.in_units(auctions.price_unit()))
    level = fit_level(auctions, make_inputs(auctions), fold_of(auctions)).held_out[has_both].astype(np.float64)

    design = np.column_stack([np.ones(len(level)), level])
    logs = np.log(np.column_stack([auctions.top[has_both], floors[has_both]]))
    coefficients = np.linalg.lstsq(design, logs)[0]
    bid_residual, floor_residual = (logs - design @ coefficients).T

    squared_norms = (bid_residual @ bid_residual) * (floor_residual @ floor_residual)
    r_squared = (bid_residual @ floor_residual) ** 2 / (squared_norms + _TINY)
    return bool(r_squared > max(_HARMLESS_R_SQUARED, _Z**2 / len(level)))
