"""The replay check: clear every auction under its logged floor, and compare with what the log says happened.

Every lift rests on a model of the auction. If that model cannot reproduce the past, it says nothing of other floors.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import CONTROL, NOT_FLOORED, Auctions
from floorwise.auction.enforcement import as_it_ran, let_in
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.auction.sales import Sales
from floorwise.checks.diagnosis import Diagnosis, highest_prices, why_prices_differ, why_winners_differ
from floorwise.core.arrays import Floats, Keys, Mask, Sums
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


_EXAMPLES = 3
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
    """The agreement, if the log has outcomes; the totals of booked revenue; the slack to replay with; and warnings."""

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
    if not len(sample) or not (has_prices or sample.sold is not None or let_in(sample.bids) is not None):
        return ReplayCheck(None, None, slack, [])
    rules = mechanism or PLAIN_SALE
    compare = partial(_compared, rules, slack if math.isfinite(slack) else 0.0, _rounding(sample.paid))
    check = _Check(sample, rules, dataset.total(compare), name_ids)
    slack = check.enforcement(slack)
    check.winners()
    booked = None
    if mechanism:
        check.sales()
        check.prices()
        booked = check.booked_revenue()
    elif has_prices:
        template = "Pass --auction, to check the logged prices against a replay."
        check.findings.append(Finding("revenue-not-checked", template))
    agrees = all(finding.code != MISMATCH for finding in check.findings)
    return ReplayCheck(Agreement(agrees, **check.figures) if check.figures else None, booked, slack, check.findings)


@dataclass
class _Check:
    """The sums of ``_compared``. Each method looks at one outcome, if the log has it, and notes what it sees."""

    sample: Auctions
    mechanism: Mechanism
    sums: Sums
    name_ids: NameIds
    figures: dict[str, float] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)

    @property
    def bid_on(self) -> float:
        return max(self.sums["bid_on"], 1)

    def enforcement(self, slack: float) -> float:
        """Return the slack, which is infinite if bids under the floor are accepted as a rule."""
        accepted = self.sums["accepted"]
        if self.sums["under"]:
            share = self.figures["accepted_under_floor"] = float(accepted / self.sums["under"])
            if share >= 0.9 and accepted >= 0.01 * self.bid_on:
                slack = math.inf
            elif accepted > MATERIAL * self.bid_on:
                self._mismatch(
                    Diagnosis(
                        "{share:.0%} of the {top_bids} {under} the {floor} were accepted, so {floors} bind only part "
                        "of the traffic. Enforce them on all of it, or read that part alone.",
                        {"share": share},
                    )
                )
        if math.isinf(slack):
            template = (
                "These {floors} are only signalled: bids {under} them still win. Have the stack enforce them (in "
                "Prebid.js, enforceJS), or check --floor."
            )
            self.findings.append(Finding(NOT_ENFORCED, template, allows="keep"))
        return slack

    def winners(self) -> None:
        if self.sample.bids.won is None or not self.sums["bid_on"]:
            return
        self.figures |= {name: float(self.sums[name] / self.bid_on) for name in ("winners", "winner_counts")}
        if self.figures["winners"] < 1 - MATERIAL:
            self._mismatch(why_winners_differ(self.sample, self.mechanism))

    def sales(self) -> None:
        if not self.sums.get("with_status"):
            return
        self.figures["sales"] = float(self.sums["same_sales"] / self.sums["with_status"])
        if (share := float(self.sums["missold"] / (self.sums["replayed"] or 1.0))) > UNEXPLAINED:
            assert self.sample.sold is not None
            sales = as_it_ran(self.sample, self.mechanism)
            template = (
                "for {share:.1%} of the {revenue}, the status and the replay disagree on whether the {auction} went "
                "ahead{rows}. Name the {floor} in force with --floor."
            )
            differs = _differs_in_sale(self.sample, sales) * (sales.revenue + self.sample.bids.top)
            self._mismatch(Diagnosis(template, {"share": share, "rows": self._rows(differs)}))

    def prices(self) -> None:
        compared = self.sums.get("priced")
        if not compared:
            return
        paid, replayed = (float(self.sums[name]) for name in ("paid", "replayed_prices"))
        error = float(self.sums["price_error"] / (paid or self.sums["price_error"] or 1.0))
        self.figures |= {"prices": float(self.sums["prices"] / compared), "price_error": error}
        unexplained = abs(replayed - paid) / (paid or replayed or 1.0)
        if compared >= (1 - MATERIAL) * self.sums["bid_on"]:
            self.figures["unexplained"] = unexplained
        if error > MATERIAL or self.figures["prices"] < 1 - MATERIAL or unexplained > UNEXPLAINED:
            self._money_differs(replayed, paid, _prices_paid(self.sample), highest_prices)

    def booked_revenue(self) -> dict[str, float] | None:
        """Return the totals that the audit shows."""
        if self.sample.booked is None:
            return None
        total, replayed, elsewhere = (float(self.sums[name]) for name in ("booked", "replayed", "booked_unsold"))
        if total > elsewhere:
            self.figures["revenue_ratio"] = replayed / (total - elsewhere)
        if total or replayed:
            self.figures["unexplained"] = abs(replayed - total + elsewhere) / (total or replayed)
        if abs(replayed - total + elsewhere) > UNEXPLAINED * total:
            booked = np.nan_to_num(self.sample.booked) - _from_deals(
                self.sample, as_it_ran(self.sample, self.mechanism)
            )
            self._money_differs(replayed, total - elsewhere, booked, lambda sales: sales.revenue)
        elif elsewhere > UNEXPLAINED * total:
            template = (
                "{share:.0%} of the booked {revenue} comes from {auctions} that these bids did not win, about "
                "{mean:.3g} each. Pass that as --unsold-value."
            )
            values = {"share": elsewhere / total, "mean": elsewhere / self.sums["unsold"]}
            self.findings.append(Finding(OTHER_DEMAND, template, values, allows="keep"))
        close = float(self.sums["close"] / self.sums["auctions"])
        return {"booked": total, "replayed": replayed, "within_1_percent": close}

    def _money_differs(self, replayed: float, total: float, logged: Floats, measure: Callable[[Sales], Floats]) -> None:
        why = why_prices_differ(self.sample, self.mechanism, np.nan_to_num(logged), measure)
        errors = np.nan_to_num(np.abs(measure(as_it_ran(self.sample, self.mechanism)) - logged))
        template = why.template + " The replay gives {replayed:,.6g} where the log has {total:,.6g}{rows}."
        rows = self._rows(errors * (errors > 0.01 * np.nan_to_num(logged)))
        self._mismatch(Diagnosis(template, {"replayed": replayed, "total": total, "rows": rows, **why.values}))

    def _rows(self, errors: Floats) -> str:
        """Say how many auctions have an error, and name the worst."""
        worst = np.argsort(-errors, kind="stable")[: np.count_nonzero(errors)]
        ids = [] if self.sample.id_hash is None else self.name_ids(self.sample.id_hash[worst], _EXAMPLES)
        tops = ", ".join(f"{top:g}" for top in self.sample.bids.top[worst[:_EXAMPLES]])
        examples = f"with the ids {', '.join(ids)}" if ids else f"with the best bids {tops}"
        return f", in {len(worst) / len(errors):.1%} of the cases, such as those {examples}" if len(worst) else ""

    def _mismatch(self, why: Diagnosis) -> None:
        template = "A replay does not reproduce this log: " + why.template
        self.findings.append(Finding(MISMATCH, template, why.values, allows="keep"))


def _rounding(prices: Floats | None) -> float:
    """Return how far rounding may have moved these prices, if they all have few decimals."""
    some = np.zeros(1) if prices is None else prices[prices > 0][:10_000]
    steps = (10.0**-decimals for decimals in range(5))
    return next((0.501 * step for step in steps if np.allclose(some / step, np.round(some / step), 0, 1e-6)), 0.0)


def _compared(mechanism: Mechanism, slack: float, rounding: float, part: Auctions) -> Sums:
    bids = part.demand
    sales = as_it_ran(part, mechanism)
    weights = part.weights
    bid_on = bids.top > 0
    accepted = let_in(bids)
    shown = np.zeros(len(part), np.bool_) if accepted is None else bids.at_rank(0, accepted)
    if part.paid is not None:
        shown |= part.paid > 0
    eased = bids.top + slack
    under = bid_on & ~(mechanism.admits(eased, part.floors) | np.isclose(eased, part.floors, 1e-9, 0))
    under &= ~part.in_arms(CONTROL, NOT_FLOORED)
    under &= accepted is not None or part.paid is not None
    sums: Sums = {
        "auctions": len(part),
        "bid_on": bid_on.sum(),
        "under": under.sum(),
        "accepted": (under & shown).sum(),
    }
    if bids.won is not None:  # winners are compared by their bids, so that it does not matter who won a tie
        count, amount = (np.bincount(bids.auction, bids.won * worth, len(part)) for worth in (1.0, bids.amount))
        as_many = bid_on & (sales.by_auction(1.0) == count)
        same = as_many & np.isclose(sales.by_auction(sales.bids.amount[sales.winners]), amount, atol=0)
        sums |= {"winner_counts": as_many.sum(), "winners": same.sum()}
    revenue = sales.revenue + _from_deals(part, sales)
    sums["replayed"] = revenue @ weights
    if part.sold is not None:
        differs = _differs_in_sale(part, sales)
        known = np.count_nonzero(~np.isnan(part.sold))
        missold = np.where(sales.sold > 0, sales.revenue, bids.top) @ (differs * weights)
        sums |= {"with_status": known, "same_sales": known - differs.sum(), "missold": missold}
    if part.paid is not None:
        paid = _prices_paid(part)
        priced = ~np.isnan(paid)
        prices = highest_prices(sales)[priced]
        error = np.abs(prices - paid[priced])
        sums |= {"priced": priced.sum(), "paid": paid[priced].sum(), "replayed_prices": prices.sum()}
        sums |= {"price_error": error.sum(), "prices": (error <= np.maximum(0.01 * paid[priced], rounding)).sum()}
    if part.booked is not None:
        booked = np.nan_to_num(part.booked)
        unsold = weights * ((sales.sold == 0) & (revenue == 0))
        sums |= {"booked": booked @ weights, "booked_unsold": booked @ unsold}
        sums |= {"unsold": unsold.sum(), "close": (np.abs(revenue - booked) <= 0.01 * booked).sum()}
    return sums


def _from_deals(auctions: Auctions, sales: Sales) -> Floats | float:
    return 0.0 if auctions.deal is None else auctions.deal * (sales.sold == 0)


def _differs_in_sale(auctions: Auctions, sales: Sales) -> Mask:
    assert auctions.sold is not None
    is_void = np.zeros(len(auctions), np.bool_) if auctions.is_void is None else auctions.is_void
    return (auctions.sold == (sales.sold == 0)) & ~is_void


def _prices_paid(auctions: Auctions) -> Floats:
    """Return each price, or NaN where there is none to compare: a sale with no price is no failure.

    Where the log does not say what sold, an empty price means that nothing did.
    """
    assert auctions.paid is not None
    bids = auctions.demand
    has_sold = (
        np.zeros(len(auctions), np.bool_) if bids.won is None else np.bincount(bids.auction, bids.won, len(bids)) > 0
    )
    if auctions.sold is not None:
        has_sold |= auctions.sold == 1
    paid = np.where(has_sold, auctions.paid, np.nan_to_num(auctions.paid))
    is_void = auctions.bids.top != bids.top
    return np.where(
        (bids.top > 0) | ((paid > 0) & ~is_void & (True if auctions.deal is None else auctions.deal == 0)), paid, np.nan
    )
