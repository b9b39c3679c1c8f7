"""The replay check: clear every auction under its logged floor, and compare with what the log says happened.

Every lift rests on a model of the auction. If that model cannot reproduce the past, it says nothing of other floors.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.enforcement import as_it_ran, shown_as_accepted
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.auction.sales import Sales
from floorwise.checks.diagnosis import OTHER_PRICES, OTHER_PRICES_PAID, Diagnosis, why_prices_differ, why_winners_differ
from floorwise.checks.replay_sums import (
    CLOSE,
    compare_with_replay,
    differs_in_sale,
    prices_paid,
    revenue_from_deals,
    rounding_error,
)
from floorwise.core.arrays import Floats, Keys, Sums
from floorwise.core.dataset import Dataset
from floorwise.core.findings import Finding
from floorwise.core.words import Words

MISMATCH = "replay-mismatch"
OTHER_DEMAND = "other-demand"
NOT_ENFORCED = "floors-not-enforced"
#: A disagreement counts from this share of the auctions.
MATERIAL = 0.05
#: The share of the log's own money that a replay may leave unexplained.
UNEXPLAINED = 0.01

#: Floors count as only signalled if this share of the top bids under them is accepted...
_NEARLY_ALL_ACCEPTED = 0.9
#: ... and those are at least this share of the auctions with a bid.
_ENOUGH_ACCEPTED = 0.01
_EXAMPLES = 3  # auctions that a message names
#: What gives the ids behind some hashes, for at most so many of them.
NameIds = Callable[[Keys, int], list[str]]


@dataclass(frozen=True)
class Agreement:
    """How well a replay reproduces a log. A figure is None if the log does not say.

    Attributes
    ----------
    agrees : bool
        False if any disagreement is large enough to withhold ``adopt``.
    winners, winner_counts : float
        The shares of auctions with a bid in which the replay picks the same winners, and as many.
    prices, price_error : float
        The share of them whose price is within 1%, or within the log's rounding; and the sum of all errors, as a
        share of what was paid.
    revenue_ratio : float
        The replay's revenue over what was booked for the same sales.
    unexplained : float
        How far the replay's total is from the log's own money, as a share of that.
    sales : float
        The share of the lots with a status whose sale, or failure, the replay reproduces.
    accepted_under_floor : float
        Of the top bids that lay under their floor, the share that was accepted all the same.
    """

    agrees: bool
    winners: float | None = None
    winner_counts: float | None = None
    prices: float | None = None
    price_error: float | None = None
    revenue_ratio: float | None = None
    accepted_under_floor: float | None = None
    unexplained: float | None = None
    sales: float | None = None

    @property
    def has_money(self) -> bool:
        """Whether it compared the money of all but a few sales."""
        return self.unexplained is not None

    def summary(self, words: Words) -> str:
        """Return what follows "the replay" in a sentence."""
        shares = {
            "the same winners": self.winners,
            "as many winners": self.winner_counts,
            "the same sales": self.sales,
            "prices within 1%": self.prices,
            "of booked {revenue}": self.revenue_ratio,
            "of {top_bids} {under} the {floor} were accepted": self.accepted_under_floor,
        }
        figures = ", ".join(f"{share:.1%} {words.say(name)}" for name, share in shares.items() if share is not None)
        return f"{'agrees' if self.agrees else 'does not agree'} with the log ({figures})"


class ReplayCheck(NamedTuple):
    """What comparing a replay with the log showed.

    Attributes
    ----------
    agreement : Agreement or None
        None if the log records no outcomes.
    booked : dict or None
        The totals of booked and replayed revenue, if the log has the first.
    slack : float
        How far under a floor later replays are to accept bids.
    """

    agreement: Agreement | None
    booked: dict[str, float] | None
    slack: float
    findings: list[Finding]

    @property
    def confirms_money(self) -> bool:
        """Whether the replay reproduces the log, money included."""
        return self.agreement is not None and self.agreement.agrees and self.agreement.has_money


def check_replay(
    dataset: Dataset[Auctions], mechanism: Mechanism | None, slack: float, name_ids: NameIds
) -> ReplayCheck:
    """Compare the replay with the log. ``slack`` is how far under a floor the stack is known to accept bids."""
    sample = dataset.sample
    has_prices = sample.paid is not None or sample.booked is not None
    has_outcomes = has_prices or sample.sold is not None or shown_as_accepted(sample.bids) is not None
    if not len(sample) or not has_outcomes:
        return ReplayCheck(agreement=None, booked=None, slack=slack, findings=[])

    rules = mechanism or PLAIN_SALE
    finite_slack = slack if math.isfinite(slack) else 0.0
    compare = partial(compare_with_replay, mechanism=rules, slack=finite_slack, rounding=rounding_error(sample.paid))
    comparison = _Comparison(sample, rules, dataset.total(compare), name_ids)

    # Every sealed sale agrees on who wins, so these two need no stated rules. The money does.
    slack = comparison.check_enforcement(slack)
    comparison.check_winners()
    booked = None
    if mechanism:
        comparison.check_statuses()
        comparison.check_prices()
        booked = comparison.check_booked_revenue()
    elif has_prices:
        template = "Pass --auction, to check the logged prices against a replay."
        comparison.findings.append(Finding("revenue-not-checked", template))

    agrees = all(finding.code != MISMATCH for finding in comparison.findings)
    agreement = Agreement(agrees, **comparison.figures) if comparison.figures else None
    return ReplayCheck(agreement, booked, slack, comparison.findings)


@dataclass
class _Comparison:
    """Judges the ``sums`` of ``compare_with_replay``, and gathers the ``figures`` of an ``Agreement`` and findings.

    The sums are of the whole log, and decide whether it disagrees. The ``sample`` serves only to say why.
    """

    sample: Auctions
    mechanism: Mechanism
    sums: Sums
    name_ids: NameIds
    figures: dict[str, float] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def _bid_on(self) -> float:
        return max(self.sums["bid_on"], 1)

    @cached_property
    def _sample_sales(self) -> Sales:
        return as_it_ran(self.sample, self.mechanism)

    def check_enforcement(self, slack: float) -> float:
        """Note whether floors bind. Return the slack, which is infinite if bids under them are accepted as a rule."""
        accepted = self.sums["accepted"]
        if self.sums["under"]:
            share = float(accepted / self.sums["under"])
            self.figures["accepted_under_floor"] = share
            if share >= _NEARLY_ALL_ACCEPTED and accepted >= _ENOUGH_ACCEPTED * self._bid_on:
                slack = math.inf
            elif accepted > MATERIAL * self._bid_on:
                template = (
                    "{share:.0%} of the {top_bids} {under} the {floor} were accepted, so {floors} bind only part "
                    "of the traffic. Enforce them on all of it, or read that part alone."
                )
                self._add_mismatch(Diagnosis(template, {"share": share}))

        if math.isinf(slack):
            template = (
                "These {floors} are only signalled: bids {under} them still win. Have the stack enforce them (in "
                "Prebid.js, enforceJS), or check --floor."
            )
            self.findings.append(Finding(NOT_ENFORCED, template, allows="keep"))
        return slack

    def check_winners(self) -> None:
        """Note whether the replay picks the winners that the log marks."""
        if self.sample.bids.won is None or not self.sums["bid_on"]:
            return
        self.figures["winners"] = float(self.sums["winners"] / self._bid_on)
        self.figures["winner_counts"] = float(self.sums["winner_counts"] / self._bid_on)
        if self.figures["winners"] < 1 - MATERIAL:
            self._add_mismatch(why_winners_differ(self.sample, self.mechanism))

    def check_statuses(self) -> None:
        """Note whether the replay sells the lots that the log says were sold."""
        if not self.sums.get("with_status"):
            return
        self.figures["sales"] = float(self.sums["same_sales"] / self.sums["with_status"])

        share = float(self.sums["missold"] / (self.sums["replayed"] or 1.0))
        if share > UNEXPLAINED:
            sales = self._sample_sales
            errors = differs_in_sale(self.sample, sales) * (sales.revenue + self.sample.bids.top)
            template = (
                "for {share:.1%} of the {revenue}, the status and the replay disagree on whether the {auction} went "
                "ahead{rows}. Name the {floor} in force with --floor."
            )
            self._add_mismatch(Diagnosis(template, {"share": share, "rows": self._describe_worst(errors)}))

    def check_prices(self) -> None:
        """Note whether the replay gives the prices paid, one by one and in total."""
        priced = self.sums.get("priced")
        if not priced:
            return
        paid = float(self.sums["paid"])
        replayed = float(self.sums["replayed_prices"])
        share_same = float(self.sums["same_prices"] / priced)
        error = float(self.sums["price_error"] / (paid or self.sums["price_error"] or 1.0))
        unexplained = abs(replayed - paid) / (paid or replayed or 1.0)

        self.figures["prices"] = share_same
        self.figures["price_error"] = error
        if priced >= (1 - MATERIAL) * self.sums["bid_on"]:  # or else the prices do not vouch for the log's money
            self.figures["unexplained"] = unexplained

        if error > MATERIAL or share_same < 1 - MATERIAL or unexplained > UNEXPLAINED:
            why = self._explain_money(prices_paid(self.sample), lambda sales: sales.highest_prices, OTHER_PRICES_PAID)
            self._add_mismatch(why, replayed=replayed, total=paid)

    def check_booked_revenue(self) -> dict[str, float] | None:
        """Note whether the replay gives the revenue that was booked. Return the totals that the audit shows."""
        if self.sample.booked is None:
            return None
        booked = float(self.sums["booked"])
        replayed = float(self.sums["replayed"])
        from_other_demand = float(self.sums["booked_unsold"])
        from_these_bids = booked - from_other_demand
        gap = abs(replayed - booked + from_other_demand)

        if booked > from_other_demand:
            self.figures["revenue_ratio"] = replayed / from_these_bids
        if booked or replayed:
            self.figures["unexplained"] = gap / (booked or replayed)

        if gap > UNEXPLAINED * booked:
            logged = np.nan_to_num(self.sample.booked) - revenue_from_deals(self.sample, self._sample_sales)
            why = self._explain_money(logged, lambda sales: sales.revenue, OTHER_PRICES)
            self._add_mismatch(why, replayed=replayed, total=from_these_bids)
        elif from_other_demand > UNEXPLAINED * booked:
            template = (
                "{share:.0%} of the booked {revenue} comes from {auctions} that these bids did not win, about "
                "{mean:.3g} each. Pass that as --unsold-value."
            )
            values = {"share": from_other_demand / booked, "mean": from_other_demand / self.sums["unsold"]}
            self.findings.append(Finding(OTHER_DEMAND, template, values, allows="keep"))

        share_same = float(self.sums["same_revenue"] / self.sums["auctions"])
        return {"booked": booked, "replayed": replayed, "within_1_percent": share_same}

    def _explain_money(self, logged: Floats, measure: Callable[[Sales], Floats], otherwise: Diagnosis) -> Diagnosis:
        """Say why the sample's ``logged`` money is not the replay's ``measure``, or if no cause shows, ``otherwise``.

        The caller gives the two sums that the sentence quotes, ``replayed`` and ``total``.
        """
        why = why_prices_differ(self.sample, self.mechanism, np.nan_to_num(logged), measure) or otherwise
        errors = np.nan_to_num(np.abs(measure(self._sample_sales) - logged))
        is_close = errors <= CLOSE * np.nan_to_num(logged)
        worst = self._describe_worst(np.where(is_close, 0.0, errors))

        template = why.template + " The replay gives {replayed:,.6g} where the log has {total:,.6g}{rows}."
        return Diagnosis(template, {"rows": worst, **why.values})

    def _describe_worst(self, errors: Floats) -> str:
        """Return a clause that says how many of the sample's auctions have an error, and names the worst."""
        worst = np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)]
        if not len(worst):
            return ""

        ids = [] if self.sample.id_hash is None else self.name_ids(self.sample.id_hash[worst], _EXAMPLES)
        if ids:
            examples = f"with the ids {', '.join(ids)}"
        else:
            top_bids = ", ".join(f"{top:g}" for top in self.sample.bids.top[worst[:_EXAMPLES]])
            examples = f"with the best bids {top_bids}"
        return f", in {len(worst) / len(errors):.1%} of the cases, such as those {examples}"

    def _add_mismatch(self, why: Diagnosis, **sums: float) -> None:
        template = "A replay does not reproduce this log: " + why.template
        self.findings.append(Finding(MISMATCH, template, {**sums, **why.values}, allows="keep"))
