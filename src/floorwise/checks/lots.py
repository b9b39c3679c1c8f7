"""Checks on the results of open auctions, whose logs show prices and not the winners' highest bids."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from floorwise.checks.agreement import MISMATCH
from floorwise.checks.facts import LogFacts
from floorwise.core.callers import can_pass
from floorwise.core.findings import Finding

_ENOUGH_LOTS = 30  # with a price and a reserve, to look for a premium
_ROUNDING = 1.004  # the factor by which rounding may part two prices that are the same multiple of their reserves
_MANY_LOTS = 0.05  # of those sold. No smooth distribution of prices puts so many within the rounding
_FEW_LOTS = 0.03  # may sell for less, as after the sale
_LEAST_PREMIUM = 1.02  # the multiple of the reserve from which a cluster of prices is reported

_ABOVE_BUY_NOW = 1.001  # the multiple of a buy-now price from which a bid has passed it
_STRAY_LOTS = 0.02  # of the lots may pass their buy-now price by mistake


def check_unsold(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if no auction failed."""
    if log.auctions.bids.top.all() and log.auctions.least_floor is None:
        yield Finding(
            "no-unsold-lots",
            "Every {auction} in this log drew a bid, so those that did not seem to be missing. Without them, it cannot "
            "show how often a {floor} makes one fail. Export the {unsold} {auctions} too.",
            allows="experiment",
        )


def check_premium(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if the prices in a table of results seem to include a buyer's premium.

    A lone bidder pays just the reserve. So the ratios of price to reserve have a cluster at their low end, which lies
    at 1 unless something was added to the prices.
    """
    auctions = log.auctions
    if auctions.bids.complete:
        return
    is_priced = (auctions.bids.top > 0) & (auctions.stated_floors > 0)
    ratios = np.sort(auctions.bids.top[is_priced] / auctions.stated_floors[is_priced])
    if len(ratios) < _ENOUGH_LOTS:
        return

    # The cluster is the longest run of ratios that differ only by rounding.
    run_lengths = np.searchsorted(ratios, ratios * _ROUNDING) - np.arange(len(ratios))
    start = int(np.argmax(run_lengths))
    size = run_lengths[start]
    ratio = float(np.median(ratios[start : start + size]))

    is_large = size >= max(_MANY_LOTS * len(ratios), _ENOUGH_LOTS / 2)
    is_at_low_end = start <= _FEW_LOTS * len(ratios)
    if is_large and is_at_low_end and ratio > _LEAST_PREMIUM:
        premium_too = ", and give the premium with --buyers-premium" if can_pass("--buyers-premium") else ""
        yield Finding(
            "premium-in-price",
            "{share:.0%} of the {auctions} that sold fetched {ratio:.3g} times their {floor}, and hardly any fetched "
            "the {floor} itself. The prices seem to include a buyer's premium of {premium:.0%}. Export hammer prices"
            f"{premium_too}.",
            {"share": size / len(ratios), "ratio": ratio, "premium": ratio - 1},
            allows="keep",
        )


def check_secret_reserve(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if a column was taken for a secret reserve, though no option names it."""
    if log.auctions.least_floor is not None and not log.mechanism.options.get("secret_reserve"):
        yield Finding(
            "secret-reserve-found",
            "The column of reserves lies above the opening price, so it was taken for a secret reserve. Confirm "
            "that with --secret-reserve COLUMN, or pass --secret-reserve none.",
        )


def check_buy_now(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if bidding often went on past the buy-now price."""
    auctions = log.auctions
    if auctions.buy_now is None:
        return
    share = np.mean(auctions.bids.top > _ABOVE_BUY_NOW * auctions.buy_now)
    if share > _STRAY_LOTS:
        yield Finding(
            MISMATCH,
            "{share:.0%} of the {auctions} fetched more than their buy-now price, so it did not always end the "
            "bidding. If it lapses at the first bid, read the {auctions} that were bid for, with --buy-now none.",
            {"share": share},
            allows="keep",
        )


def check_sold_under_reserve(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if lots were let go for less than their reserve."""
    auctions = log.auctions
    if auctions.stated_floor is None:
        return
    count = np.count_nonzero(auctions.floors != auctions.stated_floor)
    if count:
        yield Finding(
            "sold-under-floor",
            "{share:.1%} of the {auctions} were {sold} {under} their {floor}, so it was not always enforced. The "
            "baseline counts those sales, and new {floors} are taken to be enforced.",
            {"share": count / len(auctions)},
        )
