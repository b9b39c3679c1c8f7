"""``clean`` to ``auctions``: one row per auction, in an order that the files' order cannot change."""

from __future__ import annotations

from dataclasses import dataclass

from floorwise.logs.cleaning import NOT_DEMAND
from floorwise.logs.options import LogOptions
from floorwise.logs.roles import Roles
from floorwise.logs.staging import Field, Staged
from floorwise.policies.table import DAY
from floorwise.spans import seconds

#: Bids this close belong together even if midnight falls between them.
_OVER_MIDNIGHT = 600 * 10**6


@dataclass(frozen=True)
class Grouping:
    """What grouping found out."""

    dropped: dict[str, int]
    varying: dict[str, int]  # by a column's SQL name, in how many auctions it varies, if in any
    repeat_bids: int
    reused_ids: int
    has_offers: bool


def group(staged: Staged, roles: Roles, options: LogOptions, columns: list[Field], per_bid: list[Field]) -> Grouping:
    """Create the table ``auctions``.

    Its columns: ``id``, ``time``, ``top``, ``second``, ``floor`` (the top bid's), ``weight``, ``revenue``, ``arm``,
    ``bids`` (each bidder's best, highest first), and the raw cells of ``columns`` under their SQL names. If the floor
    or a column of ``per_bid`` varies within an auction, ``offers`` lists every bid with those.
    """
    db = staged.db
    cells = "".join(f", {each.sql if each.is_numeric or each.untyped else _orderable(each)}" for each in columns)
    db.run(
        "CREATE VIEW usable AS SELECT clean.* REPLACE (if(dropped IS NULL, top, 0) AS top, if(dropped IS NULL, "
        "second, 0) "
        f"AS second, if(isfinite(floor) AND floor >= 0, floor, {'NULL' if roles.bid else 0}) AS floor){cells} FROM "
        f"clean POSITIONAL JOIN raw "
        f"WHERE dropped IS NULL OR dropped IN {NOT_DEMAND}"
    )
    varying = _group_bids(staged, roles, options, columns, per_bid) if roles.bid else _keep_rows(staged, roles, columns)
    dropped = dict(db.rows("SELECT dropped, count(*) FROM clean WHERE dropped IS NOT NULL GROUP BY 1"))
    timed = "time IS NOT NULL" if roles.time else "true"
    untimed, repeats, reused = db.row(
        f"SELECT sum(row_count) FILTER (NOT {timed}), sum(repeats), count(id) - count(DISTINCT id) FROM grouped"
    )
    duplicates = 0 if roles.bid else repeats
    dropped |= {reason: count for reason, count in (("missing-time", untimed), ("duplicate-row", duplicates)) if count}
    constant = "".join(f", {each.sql}" for each in columns if each.sql not in varying)
    order = f"time, id, top, second, floor, weight{constant}, revenue, arm, bids"
    has_offers = bool(roles.bid and ("floor" in varying or per_bid))
    db.run(f"CREATE TABLE auctions AS SELECT {order}{', offers' * has_offers} FROM grouped WHERE {timed} ORDER BY ALL")
    return Grouping(dict(sorted(dropped.items())), varying, (repeats or 0) if roles.bid else 0, reused, has_offers)


def _orderable(column: Field) -> str:
    """Return SQL for a typed column that can be compared: nested values become text."""
    return column.sql if column.type.startswith(("TIMESTAMP", "DATE")) else f"{column.sql}::VARCHAR AS {column.sql}"


def _keep_rows(staged: Staged, roles: Roles, columns: list[Field]) -> dict[str, int]:
    """Take one row per auction as it is. A row that repeats another in full, id included, is a duplicate."""
    cells = "".join(f", {each.sql}" for each in columns)
    staged.db.run(
        f"CREATE TABLE grouped AS SELECT id, time, top, second, floor, weight, revenue, arm{cells}, NULL::DOUBLE[] "
        f"AS bids, "
        + (
            "count(*) FILTER (dropped IS NULL) AS row_count, CASE WHEN time IS NULL AND "
            f"{bool(roles.time)} THEN 0 ELSE count(*) - 1 END AS repeats FROM usable "
            f"GROUP BY id, time, top, second, floor, weight, revenue, arm{cells}, CASE WHEN id IS NULL THEN at_row END"
            if roles.ids
            else "1 AS row_count, 0 AS repeats FROM usable"
        )
    )
    return {}


def _group_bids(
    staged: Staged, roles: Roles, options: LogOptions, columns: list[Field], per_bid: list[Field]
) -> dict[str, int]:
    """Take each bidder's best bid, then each auction's top two. A bid with no bidder is its own bidder's."""
    db = staged.db
    rows = _with_runs(staged, roles, options)
    cells = "".join(
        f", min({c}) AS {c}, max({c}) AS high_{c}, count({c}) AS known_{c}" for c in (each.sql for each in columns)
    )
    own = "".join(f", '{each.sql}': {each.sql}" for each in per_bid if each in columns)
    offers = f"list({{'bid': top, 'bidder': bidder, 'floor': floor{own}}}) FILTER (top > 0)"
    best = (
        "list_transform(list_filter(offers, lambda offer, i: offer.bidder IS NULL OR "
        "list_position(names, offer.bidder) = i), lambda offer: offer.bid)"
    )
    # Some logs write the floor on one row only, so a bid with none has its auction's.
    db.run(
        "CREATE TABLE grouped AS SELECT * EXCLUDE (names), coalesce(bids[1], 0) AS top, coalesce(offers[1].floor, "
        "high_floor, 0) AS floor, coalesce(bids[2], 0) AS second, coalesce(len(offers) - len(bids), 0) AS repeats "
        "FROM ("
        f"SELECT *, {best} AS bids FROM (SELECT *, list_transform(offers, lambda offer: offer.bidder) AS names "
        "FROM (SELECT id, min(time) AS time, max(floor) AS high_floor, max(weight) AS weight, max(revenue) AS revenue, "
        "min(arm) AS arm, count(*) AS all_rows, count(*) FILTER (dropped IS NULL) AS row_count, "
        f"list_reverse_sort({offers}) AS offers{cells} FROM {rows} GROUP BY id, run)))"
    )
    tests = {each.sql: f"{each.sql} <> high_{each.sql} OR known_{each.sql} NOT IN (0, all_rows)" for each in columns}
    tests["floor"] = "list_any_value(list_filter(offers, lambda offer: offer.floor <> offers[1].floor)) IS NOT NULL"
    counts = db.row(f"SELECT {', '.join(f'count(*) FILTER ({test})' for test in tests.values())} FROM grouped")
    return {name: count for name, count in zip(tests, counts, strict=True) if count}


def _with_runs(staged: Staged, roles: Roles, options: LogOptions) -> str:
    """Return the usable rows with a column ``run``, which tells apart the auctions that share an id."""
    if options.auction_span:
        gap, apart = round(seconds(options.auction_span, "--auction-span") * 1e6), "true"
    else:
        gap, apart = _OVER_MIDNIGHT, f"floor(time / {DAY}) <> floor(before / {DAY})"
    spread = f"SELECT 1 FROM usable GROUP BY id HAVING max(time) - min(time) > {gap} LIMIT 1"
    if roles.time is None or not staged.db.row(spread):
        return "(SELECT *, 0 AS run FROM usable)"
    window = "OVER (PARTITION BY id ORDER BY time NULLS FIRST)"
    return (
        f"(SELECT *, count_if(coalesce(time - before > {gap} AND {apart}, false)) {window} AS run "
        f"FROM (SELECT *, lag(time) {window} AS before FROM usable))"
    )
