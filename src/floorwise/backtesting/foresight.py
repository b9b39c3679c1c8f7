"""Whether floors that came with no record of their training know too much of the very auctions that they price."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from floorwise.bidders.level.additive import fold_of
from floorwise.bidders.level.estimate import fit_level
from floorwise.bidders.level.inputs import make_inputs
from floorwise.checks.leaks import Endings, gives_away
from floorwise.core.findings import Finding
from floorwise.policy.policy import Policy
from floorwise.replay.pricing import priced
from floorwise.replay.problem import Problem, as_logged_for_prices

_FEWEST = 100  # auctions with a bid and a floor
_MOST = 50_000
#: Of what the features leave unexplained in the top bids, floors may explain this share. That flatters them little.
_HARMLESS = 0.02
_Z = 4.0


def check_foresight(policy: Policy, problem: Problem, held_out: bool) -> Iterator[Finding]:
    """Yield a finding if the floors follow the bids; or unless they are said to be ``held_out``, even foretell them."""
    some = problem.take(slice(None, None, 1 + len(problem) // _MOST))
    floors = priced(policy, some)[0].floors
    if why := gives_away("floors", floors, Endings.of(some.auctions, some.need_mechanism())):
        template = "These {floors} seem to have seen the bids: {why}. Work them out from what is known beforehand."
        yield Finding("floors-saw-bids", template, {"why": why}, allows="keep")
        return
    auctions = as_logged_for_prices(
        some.with_features([name for name in some.audit.features if name not in policy.features])
    )
    known = (auctions.top > 0) & (floors > 0)
    if held_out or known.sum() < _FEWEST:
        return
    auctions = replace(auctions, curves=auctions.curves.in_units(auctions.price_unit()))
    level = fit_level(auctions, make_inputs(auctions), fold_of(auctions)).held_out[known].astype(np.float64)
    basis = np.column_stack([np.ones(len(level)), level])
    logs = np.log(np.column_stack([auctions.top[known], floors[known]]))
    top, own = (logs - basis @ np.linalg.lstsq(basis, logs)[0]).T
    explained = (top @ own) ** 2 / ((top @ top) * (own @ own) + 1e-12)
    if explained > max(_HARMLESS, _Z**2 / len(level)):
        yield Finding(
            "floors-may-be-fitted",
            "These {floors} foretell the bids better than the log's features do, as they would if they had been fitted "
            "on these {auctions}. The lift is then untrue. If they have never seen them, pass held_out=True.",
            allows="experiment",
        )
