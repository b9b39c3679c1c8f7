"""``pose``: a log and a seller's terms as one sale to the highest bidder, in which floors are fitted and scored."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeVar, cast

import numpy as np

from floorwise.auction.curves import GainCurves
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.auction.payoff import Payoff
from floorwise.auction.sales import Reserves
from floorwise.auction.training import TrainingSet
from floorwise.auction.worth import curves_of_worth
from floorwise.checks.agreement import OTHER_DEMAND, UNEXPLAINED
from floorwise.checks.bids import NO_SECOND_BIDS
from floorwise.core.arrays import Floats, Rows
from floorwise.core.columns import fold
from floorwise.core.findings import Finding
from floorwise.core.prices import PRICE_STEP
from floorwise.core.words import Words
from floorwise.policy.seller import Seller
from floorwise.read.columns.features import LEAKS, POSSIBLE_LEAK
from floorwise.read.log import AuctionLog
from floorwise.replay.campaigns import Campaigns
from floorwise.replay.terms_checks import check_contracts, check_scales, check_seller

Result = TypeVar("Result")

#: The relative error that rounding may leave in a price.
_ROUNDING = 1e-9


@dataclass(frozen=True, repr=False)
class Problem(AuctionLog):
    """A log whose auctions are sales, with the terms under which they are sold.

    Attributes
    ----------
    seller : Seller
    stated : Mechanism
        The rules as the user stated them, where ``mechanism`` has those of the sale. It has the user's words.
    campaigns : Campaigns or None
        The bidders, if any of them may react to floors by a budget or a target.
    daily_spread : float
        The sd of the days' log price levels, if those have been taken out of the bids and floors.
    before_levelling : Problem or None
        The same auctions at the prices and floors that they really had, in that case.
    """

    seller: Seller
    stated: Mechanism
    campaigns: Campaigns | None = None
    daily_spread: float = 0.0
    before_levelling: Problem | None = None

    @property
    def words(self) -> Words:
        """What the user calls things."""
        return self.stated.words

    @cached_property
    def outside(self) -> Floats:
        """What each auction in memory is worth if it fails, in the user's prices."""
        return self.seller.fallback.values(self.columns)

    @cached_property
    def raised_floors(self) -> Floats:
        """Each auction's logged floor, or 0 if that was the least allowed: no floor could let in what it kept out."""
        floors = self.auctions.floors
        least = self.seller.least(self.columns) * (1 + _ROUNDING)
        if self.seller.contracts:  # a contract's minimum may have been rounded up to a whole step
            least = least + PRICE_STEP
        return np.where(floors > least, floors, 0.0)

    @property
    def hiding_floors(self) -> Floats:
        """The same floors, under which bids are missing; or 0 for every auction if the log keeps such bids."""
        return np.zeros(len(self)) if self.terms.keeps_rejected_bids else self.raised_floors

    @property
    def payoff(self) -> Payoff:
        """What the outcomes of the auctions in memory are worth. Where no bid wins, a deal may still take the slot."""
        payoff = self.seller.payoff(self.columns)
        deal = self.auctions.deal
        if deal is None:
            return payoff
        return replace(payoff, unsold=np.where(deal > 0, payoff.share * deal, payoff.unsold))

    @cached_property
    def as_bid(self) -> Problem:
        """The auctions in memory with all their bids. Even those that brought in nothing show how people bid."""
        return self if self.auctions.is_void is None else self.with_auctions(replace(self.auctions, is_void=None))

    def once(self, work: Callable[[Problem], Result]) -> Result:
        """Return what a costly function makes of this very problem, which keeps the result for the next caller."""
        if work not in self._results:
            self._results[work] = work(self)
        return cast(Result, self._results[work])

    @cached_property
    def _results(self) -> dict[object, object]:
        return {}

    def emptied(self) -> Self:
        return replace(super().emptied(), before_levelling=None)

    def as_reserves(self, prices: Reserves) -> Reserves:
        """Translate a policy's prices, which are in the user's terms, into the sale's reserves."""
        side = self.seller.side
        floors = side.as_reserves(prices.floors, self.outside)
        if prices.by_bid is None:
            return Reserves(floors)
        return Reserves(floors, side.as_reserves(prices.by_bid, self.outside[self.auctions.demand.auction]))

    def training_set(self, curves: GainCurves) -> TrainingSet:
        """Return the auctions in memory with these curves, and only the columns that are known beforehand."""
        return replace(_training_set(self, self.seller, curves), floor=self.hiding_floors)

    def price_model_input(self, curves: GainCurves) -> TrainingSet:
        """Return the same for a model of prices, to which the seller's terms are nothing."""
        return _training_set(self, Seller(), curves)

    @property
    def logged_curves(self) -> GainCurves:
        """What each auction in memory earns at every floor, with the bids as they were."""
        return curves_of_worth(self.need_mechanism(), self.auctions.demand.distinct)

    def noting(self, findings: Iterable[Finding]) -> Problem:
        """Return the problem with further findings."""
        return replace(self, findings=[*self.findings, *findings])

    def waiving(self, *codes: str) -> Problem:
        """Return the problem in which findings with these codes are shown, but do not hold the verdict back."""
        findings = [replace(old, allows="adopt") if old.code in codes else old for old in self.findings]
        return replace(self, findings=findings)

    def for_a_test(self) -> Problem:
        """Return the problem as a live test sees it.

        Nothing is learned, so a leak does no harm. Second bids are needed only where they set prices.
        """
        if self.need_mechanism().capabilities.rivals_affect_revenue:
            return self.waiving(POSSIBLE_LEAK)
        return self.waiving(POSSIBLE_LEAK, NO_SECOND_BIDS)

    def with_features(self, features: list[str]) -> Problem:
        """Return the problem in which floors may depend on just these columns."""
        return replace(self, audit=replace(self.audit, features=features))


def pose(log: AuctionLog, seller: Seller) -> Problem:
    """Return the log as a sale under these terms. This is the one place where tenders are translated."""
    stated = log.mechanism or PLAIN_SALE
    seller = replace(seller, basis=replace(seller.basis, winner=stated.side.winner))
    check_seller(seller, stated, log)
    log = _clear_leak_suspicion(log, [*seller.columns, *seller.other_columns])
    dataset = log.dataset.then(lambda part: part.with_money(seller.columns))

    findings = [_waive_if_explained(finding, seller) for finding in log.findings]
    findings += check_scales(dataset.sample, seller)
    findings += check_contracts(seller.contracts, log.columns)

    sale, translate = stated.as_sale(seller.fallback.values, dataset.sample)
    return Problem(
        dataset=dataset.then(translate),
        mechanism=sale if log.mechanism else None,
        terms=log.terms,
        audit=log.audit,
        findings=findings,
        seller=seller,
        stated=stated,
        gaps=log.gaps,
        unfiltered=log.unfiltered,
    )


def _waive_if_explained(finding: Finding, seller: Seller) -> Finding:
    """Waive a finding of revenue from other demand, if the seller's unsold values account for that revenue.

    A column of them always does. One value for all auctions does if it gives nearly the same total.
    """
    fallback = seller.fallback
    if finding.code != OTHER_DEMAND or not fallback.is_stated:
        return finding
    if fallback.unsold_value_column:
        return replace(finding, allows="adopt")

    share = cast(float, finding.values["share"])
    mean = cast(float, finding.values["mean"])
    unexplained = share * abs((fallback.unsold_value or 0) / mean - 1)
    return replace(finding, allows="adopt") if unexplained <= UNEXPLAINED else finding


def _clear_leak_suspicion(log: AuctionLog, columns: list[str]) -> AuctionLog:
    """Return the log with these columns as features, even if they follow the prices closely enough to seem leaks.

    A column that the seller's terms name is known before the auction.
    """
    named = set(map(fold, columns))
    cleared = [name for name, why in log.audit.not_features.items() if why == LEAKS and fold(name) in named]
    audit = replace(
        log.audit,
        features=[*log.audit.features, *cleared],
        not_features={name: why for name, why in log.audit.not_features.items() if name not in cleared},
    )
    findings = [old for old in log.findings if not (old.code == POSSIBLE_LEAK and old.values["column"] in cleared)]
    return replace(log, audit=audit, findings=findings)


def _training_set(log: AuctionLog, seller: Seller, curves: GainCurves) -> TrainingSet:
    auctions = log.auctions
    names = [*log.audit.features, *seller.columns]
    others = [name for name in seller.other_columns if fold(name) not in map(fold, names)]
    table = auctions.columns.only([*names, *others])
    unsold = seller.payoff(table).unsold
    return TrainingSet(table, curves, auctions.weights, auctions.floors, unsold, auctions.keys, auctions.time)


class ParentProblem(NamedTuple):
    """Where some auctions lie in a larger problem, from which price levels can be judged with less noise."""

    whole: Problem
    rows: Rows = slice(None)


def as_logged_for_prices(problem: Problem) -> TrainingSet:
    """Return the auctions in memory, with the bids as they were, for a model of prices."""
    return problem.price_model_input(problem.as_bid.logged_curves)
