"""Floors that a user worked out elsewhere: a column of the log, an array, a dataframe or a function.

A table of rules becomes a policy like any other. Floors for each auction become a column of the log, and the policy
that takes that column as it is.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
from scipy.stats import spearmanr

from floorwise.auction.auctions import Auctions
from floorwise.auction.pairs import as_floats
from floorwise.auction.sides import Side
from floorwise.backtesting.price_files import load_prices
from floorwise.core.arrays import Floats, Keys
from floorwise.core.columns import Categories, Column, Table, fold, is_times
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.frames import as_table
from floorwise.core.names import FieldMap
from floorwise.core.notebook import features_explained, table_as_frame
from floorwise.policy.policy import Policy
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.policy.scale import Scale
from floorwise.policy.table_file import read_floors_table
from floorwise.read.grouping.hashing import hash_array
from floorwise.read.log import AuctionLog
from floorwise.read.writers import as_arrow

#: The method of a policy whose floors are a column as it is.
OWN = "your own"
_PRICE_NAMES = ("floor", "reserve", "ceiling")
#: Floors whose ranks go with the top bids' by this many standard errors are in the right order.
_Z = 4.0
#: A column of a dataframe holds auction ids if it has more than this share of the log's.
_MIN_ID_SHARE = 0.5

_ORDER_UNCLEAR = Finding(
    "order-unclear",
    "The array of {floors} does not go with the bids in any order, so it was taken in that of `log.to_frame()`. If it "
    "is in the order of your rows, add it to them as a column, and give that column's name.",
    allows="keep",
)


def resolve_policy(source: Any, log: AuctionLog, field_map: FieldMap, name: str) -> tuple[Policy, AuctionLog]:
    """Return the policy that ``source`` stands for, and the log with any column, called ``name``, that it needs."""
    names_a_column = isinstance(source, str) and fold(source) in map(fold, log.columns.columns)
    if names_a_column and not Path(source).exists():
        return with_floors(_without_floor_warning(log, source), source, partial(Auctions.money, name=source))

    source = _with_index_as_column(source)
    is_dataframe = hasattr(source, "columns") and not hasattr(source, "policy_")
    if is_dataframe:
        return _from_frame(as_table(source), log, field_map, name)

    predict = source if callable(source) else _foreign_predict(source)
    if callable(predict):
        return with_floors(log, name, partial(_call_on_features, predict, log.audit.features))

    if np.ndim(source) and not isinstance(source, Policy):
        return _from_array(as_floats(source, "The floors"), log, name)
    return load_prices(source, log.terms, field_map), log


def resolve_baseline(against: Any, log: AuctionLog, field_map: FieldMap) -> tuple[Policy | None, AuctionLog]:
    """Do as ``resolve_policy`` does for what runs today, if that is given."""
    if against is None:
        return None, log
    return resolve_policy(against, log, field_map, "today's floors")


def _with_index_as_column(source: Any) -> Any:
    """Turn a pandas object whose named index holds ids or a field into a plain dataframe. Leave all else alone."""
    index = getattr(source, "index", None)
    if not getattr(index, "name", None):
        return source
    if not hasattr(source, "columns"):  # a series
        source = source.rename("floor")
    return source.reset_index()


def _without_floor_warning(log: AuctionLog, column: str) -> AuctionLog:
    """Drop the warning that this column may hold today's floors, since the user has said what it is."""

    def is_about_column(finding: Finding) -> bool:
        return finding.code == "floor-unclear" and fold(str(finding.values["column"])) == fold(column)

    return replace(log, findings=[finding for finding in log.findings if not is_about_column(finding)])


def column_policy(name: str, side: Side) -> Policy:
    """Return the policy whose floors are that column."""
    table = RuleTable.constant(1.0).changed(scale=Scale(multiple_of=name, winner=side.winner))
    return Policy(method=OWN, model=RulesModel(tables=[table]))


def with_column(name: str, floors: Floats, part: Auctions) -> Auctions:
    """Add floors that are in the bids' money. Columns are kept in the log's own, and converted when they are used."""
    column = floors if part.rate is None else floors / part.rate
    return replace(part, columns=part.columns.with_columns({name: column}))


def with_floors(log: AuctionLog, name: str, floors_of: Callable[[Auctions], Floats]) -> tuple[Policy, AuctionLog]:
    """Add each auction's floor as a column."""
    dataset = log.dataset.then(lambda part: with_column(name, _checked(floors_of(part), len(part)), part))
    return column_policy(name, log.need_mechanism().side), replace(log, dataset=dataset)


def _checked(floors: Floats, count: int) -> Floats:
    if floors.shape != (count,):
        raise InputError(
            "bad-policy", f"There are {count:,} auctions, and floors of shape {floors.shape}. Give one each."
        )
    invalid = floors[(floors < 0) | np.isinf(floors)]
    if len(invalid):
        raise InputError(
            "bad-policy", f"One of the floors is {invalid[0]:g}. Give numbers of at least 0, or NaN for none."
        )
    return floors


def _foreign_predict(source: Any) -> Any:
    """Return the ``predict`` method of another library's model, or None for anything else."""
    # Our own floors must stay a policy, which remembers the auctions that it was fitted on.
    is_ours = isinstance(getattr(source, "policy_", source), Policy) or hasattr(source, "terms")
    return None if is_ours else getattr(source, "predict", None)


def _call_on_features(predict: Callable[[Any], Any], features: list[str], part: Auctions) -> Floats:
    """Return a function's floors. It sees only the features, so that it cannot look at the bids."""
    if not len(part):
        return np.zeros(0)
    with features_explained():
        floors = as_floats(predict(table_as_frame(part.columns.only(features))), "The function's result")
    return np.full(len(part), floors) if floors.ndim == 0 else floors


def _from_frame(table: Table, log: AuctionLog, field_map: FieldMap, name: str) -> tuple[Policy, AuctionLog]:
    """Read a dataframe as floors by auction id; else as a floor for each auction, in order; else as rules."""
    price = next((heading for heading in table.columns if fold(heading) in _PRICE_NAMES), None)
    if price is None:
        raise InputError("bad-policy", f"The dataframe has no column 'floor', only {', '.join(table.columns)}. Add it.")
    others = {heading: column for heading, column in table.columns.items() if heading != price}

    logged_ids = log.auctions.id_hash
    if logged_ids is not None:
        for column in others.values():
            ids = _hash_as_ids(column)
            if np.isin(logged_ids, ids).mean() > _MIN_ID_SHARE:
                order = np.argsort(ids)
                return with_floors(log, name, partial(_by_id, ids[order], table.numbers(price)[order]))

    if len(table) in (log.audit.auctions, log.audit.rows):
        return _from_array(table.numbers(price), log, name)

    floor_heading = log.need_mechanism().side.words.floor
    columns = others | {floor_heading: table.columns[price]}
    rules = read_floors_table(pa.table({heading: as_arrow(column) for heading, column in columns.items()}))
    assert rules is not None
    return load_prices(Policy(method="rules", model=rules), log.terms, field_map), log


def _hash_as_ids(column: Column) -> Keys:
    is_whole = not (isinstance(column, Categories) or is_times(column)) and (cast(Floats, column) % 1 == 0).all()
    return hash_array(as_arrow(column).cast(pa.int64() if is_whole else pa.string()))


def _by_id(ids: Keys, floors: Floats, part: Auctions) -> Floats:
    assert part.id_hash is not None
    places = np.minimum(np.searchsorted(ids, part.id_hash), len(ids) - 1)
    if lacking := np.count_nonzero(ids[places] != part.id_hash):
        raise InputError(
            "bad-policy", f"The dataframe lacks {lacking:,} of the log's auctions. Add them, with 0 for no floor."
        )
    return floors[places]


def _from_array(floors: Floats, log: AuctionLog, name: str) -> tuple[Policy, AuctionLog]:
    """Match an array of floors to the auctions.

    A log is in order of time, and the user's rows may not be. So where the order matters, take the one in which the
    floors correlate best with the top bids.
    """
    if log.dataset.parts:
        raise InputError("bad-policy", "This log is not all in memory. Give the floors as a column or as a function.")
    orderings = _possible_orderings(floors, log)
    if not orderings:
        raise InputError(
            "bad-policy",
            f"The floors have shape {floors.shape}. Give one for each of the log's {len(log):,} auctions, or for "
            f"each of its {log.audit.rows:,} rows.",
        )

    filled = [np.nan_to_num(ordering) for ordering in orderings]
    if len(filled) == 1:
        order_is_irrelevant = np.ptp(filled[0]) == 0
    else:
        order_is_irrelevant = all(np.array_equal(filled[0], other) for other in filled[1:])
    if order_is_irrelevant:
        return with_floors(log, name, lambda _: orderings[0])

    z_scores = [abs(spearmanr(ordering, log.top).statistic) * math.sqrt(len(log)) for ordering in filled]
    best = int(np.argmax(z_scores)) if max(z_scores) >= _Z else 0
    if max(z_scores) < _Z:
        log = replace(log, findings=[*log.findings, _ORDER_UNCLEAR])
    return with_floors(log, name, lambda _: orderings[best])


def _possible_orderings(floors: Floats, log: AuctionLog) -> list[Floats]:
    """Return the floors in the log's order, for each way in which they may have been meant."""
    row = log.auctions.row
    orderings = []
    if floors.shape == (len(log),):
        orderings.append(floors)  # one for each auction, in the log's order
        if row is not None:
            orderings.append(floors[np.argsort(np.argsort(row))])  # or in the order of the user's rows
    if row is not None and floors.shape == (log.audit.rows,):
        orderings.append(floors[row])
    return orderings
