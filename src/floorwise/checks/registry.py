"""The list of checks on a log's content, with when each applies.

To add a finding, write a function that takes a ``LogFacts`` and yields a ``Finding`` if it sees the fault. Add a line
for it to ``CHECKS``, and one for its code to docs/messages.md.

Two checks run earlier, while the columns are being chosen, since their answers decide how the log is read: those in
``leaks`` and in ``slot_weights``.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from floorwise.checks import bids, lots, rejected_bids, reserve_columns, tenders
from floorwise.checks.facts import LogFacts
from floorwise.core.findings import Finding


class Check(NamedTuple):
    """A function that yields findings, and the conditions that must all hold for it to run."""

    run: Callable[[LogFacts], Iterable[Finding]]
    when: Sequence[Callable[[LogFacts], bool]] = ()


def _is_tender(log: LogFacts) -> bool:
    return log.mechanism.side.capabilities.reserve_is_ceiling


def _is_sale(log: LogFacts) -> bool:
    return not _is_tender(log)


def _shows_winning_bid(log: LogFacts) -> bool:
    return log.mechanism.capabilities.shows_winning_bid


def _hides_winning_bid(log: LogFacts) -> bool:
    return not _shows_winning_bid(log)


def _rivals_affect_revenue(log: LogFacts) -> bool:
    return log.mechanism.capabilities.rivals_affect_revenue


def _pays_own_bid(log: LogFacts) -> bool:
    return log.mechanism.capabilities.pays_own_bid


def _money_is_unconfirmed(log: LogFacts) -> bool:
    """A replay that reproduces the log's own money shows that no rule of the auction has been passed over."""
    return not log.replay.confirms_money


def _replay_findings(log: LogFacts) -> list[Finding]:
    """The replay check has run already, since it takes a pass over the whole log."""
    return log.replay.findings


#: In the order in which the user reads their findings. The first that holds the verdict back becomes its reason.
CHECKS = (
    Check(bids.check_freak_bids),
    # Is the log of this kind of auction, and is all of it there?
    Check(bids.check_sealed, when=[_is_sale, _shows_winning_bid]),
    Check(lots.check_unsold, when=[_is_sale, _hides_winning_bid]),
    Check(lots.check_premium, when=[_is_sale, _hides_winning_bid]),
    Check(bids.check_any_losing_bids),
    Check(bids.check_units),
    Check(bids.check_ties, when=[_is_sale, _shows_winning_bid, _rivals_affect_revenue]),
    Check(bids.check_shading, when=[_is_sale, _pays_own_bid]),
    Check(lots.check_secret_reserve, when=[_is_sale, _hides_winning_bid]),
    Check(lots.check_buy_now, when=[_is_sale, _hides_winning_bid]),
    Check(bids.check_ties, when=[_is_tender, _shows_winning_bid]),
    Check(lots.check_unsold, when=[_is_tender, _hides_winning_bid]),
    Check(tenders.check_moving_limit, when=[_is_tender]),
    # Do these rules reproduce it?
    Check(_replay_findings),
    # Does a column state a rule that a replay would pass over?
    Check(reserve_columns.check_found_floor, when=[_is_sale]),
    Check(reserve_columns.check_found_ceiling, when=[_is_tender]),
    Check(reserve_columns.check_no_ceiling, when=[_is_sale]),
    Check(reserve_columns.check_other_floors, when=[_is_sale, _money_is_unconfirmed]),
    Check(reserve_columns.check_other_ceilings, when=[_is_tender, _money_is_unconfirmed]),
    Check(bids.check_one_item, when=[_money_is_unconfirmed]),
    # What did the reserves in force do to it?
    Check(lots.check_sold_under_reserve),
    # Where the winning bid is hidden, the model of the bidders reaches under the reserve.
    Check(rejected_bids.check_blind, when=[_shows_winning_bid]),
    Check(tenders.check_void_bids),
)


def run_checks(log: LogFacts) -> list[Finding]:
    """Return the findings of every check that applies to the log."""
    findings: list[Finding] = []
    for check in CHECKS:
        if all(holds(log) for holds in check.when):
            findings.extend(check.run(log))
    return findings
