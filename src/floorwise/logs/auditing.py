"""The audit: counts over the whole log, which columns are features, and warnings."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from floorwise.auction.pairs import dominant_bids
from floorwise.core.columns import Categories, fold
from floorwise.core.errors import InputError, Notice
from floorwise.logs.audit import Audit
from floorwise.logs.checks import check_bids, check_floors, check_stray_text, outlier
from floorwise.logs.grouping import Grouping
from floorwise.logs.leaks import gives_away
from floorwise.logs.log import AuctionLog, period
from floorwise.logs.recipe import NEARLY_UNIQUE, Recipe
from floorwise.logs.roles import Roles, looks_like_price_paid, prices_paid_only
from floorwise.logs.scanning import Scan
from floorwise.logs.staging import Staged

_CHECKED = 300_000  # auctions enough for any warning


def audited(log: AuctionLog, staged: Staged, recipe: Recipe, scan: Scan, grouping: Grouping) -> AuctionLog:
    """Return the log with its audit."""
    sums = grouping.sums
    roles, options, count, top, second = recipe.roles, recipe.options, int(sums["auctions"]), log.top, log.second
    if roles.bid and looks_like_price_paid(roles.bid.name) and 1 < count == scan.rows:
        raise prices_paid_only(staged, roles.bid.name)
    columns, not_features = log.columns.columns, _not_features(staged, recipe, log)
    features = [column.name for column, _ in recipe.columns if column.name not in not_features]
    leaks = (
        {} if options.features else {name: gives_away(name, columns[name], top, second, log.floor) for name in features}
    )
    suspects = {name: why for name, why in leaks.items() if why}
    not_features |= dict.fromkeys(suspects, "seems to give away the outcome")
    features = [name for name in features if name not in suspects]
    if roles.time and (options.features is None or roles.time in recipe.named):
        features.append(roles.time.name)

    copied = sum(staged.counts[index] for index in staged.copies.values())
    first_time, last_time = period(log.extent()[1])
    audit = Audit(
        files=staged.files,
        rows=scan.rows + copied,
        auctions=count,
        no_bid_auctions=count - int(sums["bid"]),
        one_bid_auctions=int(sums["bid"] - sums["contested"]),
        blind_auctions=int(sums["blind"]),
        top_sum=float(sums["top"]),
        second_sum=float(sums["second"]),
        dropped=dict(sorted((scan.dropped + grouping.dropped).items()))
        | ({"duplicate-file": copied} if copied else {}),
        repeat_bids=grouping.repeat_bids,
        auction=log.auction,
        currency=log.currency,
        price_unit=log.price_unit,
        first_time=first_time,
        last_time=last_time,
        features=features,
        not_features=not_features,
        warnings=[],
    )
    largest = sorted({key: (bid, name) for bid, key, name in scan.largest[::-1]}.values(), key=lambda pair: -pair[0])
    bids = np.array([bid for bid, _ in largest])
    freak = dominant_bids(bids, audit.top_sum, int(sums["bid"])) & (bids <= audit.top_sum)
    warnings = list(_reading_notices(staged, roles, grouping, audit, suspects))
    warnings += [
        outlier(_named(staged, name), bid, audit.top_sum)
        for (bid, name), each in zip(largest, freak, strict=True)
        if each
    ]
    some = slice(None, None, 1 + len(top) // _CHECKED)
    warnings += [*check_bids(top[some], second[some]), *([] if log.floor is None else check_floors(second, log.floor))]
    for column, _ in recipe.columns:
        if column.name in features:
            warnings += check_stray_text(column.name, columns[column.name])
        elif fold(column.name) == "adunitcode" and grouping.varying[column.sql]:
            flag = f"--auction-id {','.join(each.name for each in (*roles.ids, column))}"
            message = f"Auctions here span several values of {column.name}. If each slot is sold apart, pass {flag}."
            warnings.append(Notice("several-slots", message))
        elif 0 < (varying := grouping.varying[column.sql]) <= 0.05 * sums["contested"] + (count > 30):
            remedy = "If it should be one, mend those rows or check --auction-id."
            message = f"The column {column.name!r} is no feature because it varies within {varying:,} auctions."
            warnings.append(Notice("nearly-a-feature", f"{message} {remedy}"))
    return replace(
        log,
        audit=replace(audit, warnings=[*warnings, *recipe.notices]),
        suspects=list(suspects),
        highest_bid=float(bids.max(initial=0)),
        highest_sane_bid=float(bids[~freak].max()) if freak.any() and not freak.all() else math.inf,
    )


def _named(staged: Staged, name: str | int) -> str:
    """Name an auction by its id, or else by its row's number among all."""
    for file, count in zip(staged.files, staged.counts, strict=True):
        if isinstance(name, int) and 0 <= name < count:
            return f"at {file}, row {name + 1}"
        name = name - count if isinstance(name, int) else name
    return name if isinstance(name, str) else f"in {staged.name}"


def _not_features(staged: Staged, recipe: Recipe, log: AuctionLog) -> dict[str, str]:
    """Say why each column without a role is no feature."""
    reasons = dict(recipe.unwanted)
    for column in (column for column, _ in recipe.columns if column.name not in reasons):
        values, is_named = log.columns.columns.get(column.name), column in recipe.named
        if values is None and is_named:
            raise InputError(
                "bad-feature",
                f"{column.name!r} varies within an auction in {staged.name}, so it cannot be known when the floor "
                "is set. Remove it from --features, or add it to --auction-id if each value is its own auction.",
            )
        if values is None:
            reasons[column.name] = "varies within an auction"
        elif recipe.options.features is not None and not is_named:
            reasons[column.name] = "not named in --features"
        elif not is_named and isinstance(values, Categories) and len(values.levels) > max(50, 0.95 * len(values)):
            reasons[column.name] = NEARLY_UNIQUE
    return reasons


def _reading_notices(
    staged: Staged, roles: Roles, grouping: Grouping, audit: Audit, suspects: dict[str, str]
) -> Iterator[Notice]:
    if audit.dropped:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in audit.dropped.items())
        yield Notice("rows-dropped", f"{sum(audit.dropped.values()):,} of {audit.rows:,} rows were left out: {counts}.")
    for copy, index in staged.copies.items():
        if staged.counts[index]:
            yield Notice("duplicate-file", f"{copy} is a copy of {staged.files[index]}, and was not read again.")
    if grouping.reused_ids:
        remedy = "If an auction can last days, pass --auction-span 7d." if roles.bid else "Check --auction-id."
        yield Notice(
            "reused-ids",
            f"{grouping.reused_ids:,} auctions reuse the id of another, and were kept apart from it. {remedy}",
        )
    if roles.time and audit.last_time and np.datetime64(audit.last_time[:-1]) < np.datetime64("1971"):
        yield Notice(
            "times-not-dates",
            f"The column {roles.time.name!r} holds small numbers, which were read as seconds. They put the "
            "auctions in order, but give dates if the interval is to allow for changes from day to day.",
        )
    for name, why in suspects.items():
        yield Notice(
            "possible-leak",
            f"The column {name!r} seems to give away the outcome: {why}. It was not used, and the verdict cannot "
            f"be adopt until you decide. If it is known before the auction, name it in --features; if not, pass "
            f"--exclude {name}.",
        )
