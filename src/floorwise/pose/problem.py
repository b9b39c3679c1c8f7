"""Putting a log and the user's limits into the terms in which floors are fitted and scored."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.position import Position
from floorwise.auction.procurement import Procurement, as_sales
from floorwise.core.columns import fold
from floorwise.core.errors import InputError
from floorwise.learn.training import to_learn_from
from floorwise.policy.seller import Limits
from floorwise.read.features import LEAKS
from floorwise.read.log import AuctionLog


def posed(log: AuctionLog, limits: Limits) -> tuple[AuctionLog, Limits]:
    """Return the log with any tenders turned into sales, and the limits with all that the log settles filled in."""
    mechanism = log.mechanism
    if limits.min_click_share and not isinstance(mechanism, Position):
        raise InputError("bad-option", "--min-click-share needs --auction position. For one item, use --min-sell-rate.")
    if limits.relist and not limits.multiple_of:
        raise InputError(
            "bad-option", "--relist needs to know how large each lot is. Name its estimate with --multiple-of."
        )
    log = _trusting(log, limits.columns)
    if log.is_tender:
        if limits.commission or limits.buyers_premium or limits.listing_fee or limits.relist:
            raise InputError(
                "bad-option", "Commission, premium, fee and relisting are a seller's terms. Leave them out of tenders."
            )
        limits = replace(limits, lowest_wins=True)
    if log.is_tender and log.auctions.pivot is None:
        turned = log.dataset.then(partial(_as_sales, log.name, limits))
        log = replace(log, dataset=turned, mechanism=mechanism.sale if isinstance(mechanism, Procurement) else None)
    if limits.relist and limits.next_sale is None:
        limits = replace(limits, next_sale=_next_sale(log, limits))
    return log, limits


def _trusting(log: AuctionLog, columns: list[str]) -> AuctionLog:
    """A column that a limit names is known beforehand, however closely it follows the prices."""
    audit, named = log.audit, set(map(fold, columns))
    cleared = [name for name, why in audit.not_features.items() if why == LEAKS and fold(name) in named]
    suspicions = tuple(f"The column {name!r} " for name in cleared)
    return replace(
        log,
        audit=replace(
            audit,
            features=[*audit.features, *cleared],
            not_features={name: why for name, why in audit.not_features.items() if name not in cleared},
            warnings=[
                each
                for each in audit.warnings
                if not (each.code == "possible-leak" and each.message.startswith(suspicions))
            ],
        ),
    )


def _as_sales(name: str, limits: Limits, tenders: Auctions) -> Auctions:
    elsewhere = limits.unsold(tenders.columns)
    if not (elsewhere > 0).all():
        cause = f"Some tenders in {name} have no {limits.unsold_value_column}. " * bool(limits.unsold_value_column)
        raise InputError(
            "missing-outside-cost",
            f"{cause}A ceiling cannot be chosen without the cost of buying elsewhere when a tender fails: buying "
            "nothing would always look cheapest. Give that cost with --unsold-value-column COLUMN or "
            "--unsold-value AMOUNT.",
        )
    return as_sales(elsewhere, tenders)


def _next_sale(log: AuctionLog, limits: Limits) -> float:
    """Solve for what a listing brings, as a multiple of the estimate, if an unsold lot can always be listed again.

    The next listing is taken to have the best single multiple as its reserve, and to meet new bidders like these.
    """
    assert limits.scale is not None
    auctions = replace(to_learn_from(log, limits), whole=None).at_most(20_000, 94)
    base, worth = limits.scale.base(auctions.features), 0.0
    if not auctions.top[base > 0].any():
        return 0.0
    tried = np.quantile(auctions.top[base > 0] / base[base > 0], np.linspace(0, 0.98, 40))
    floors = [limits.scale.prices(each, auctions.features) for each in (0.0, *tried)]
    outcomes = [(auctions.curves.earned(each), auctions.curves.sold(each)) for each in floors]
    for _ in range(200):  # each round shrinks the error by the discount times the share that is unsold
        payoff = replace(limits, next_sale=worth).payoff(auctions.features)
        before, worth = (
            worth,
            (max(auctions.mean(payoff.of(*each)) for each in outcomes) + payoff.fee) / auctions.mean(base),
        )
        if abs(worth - before) <= 1e-6 * worth:
            break
    return worth
