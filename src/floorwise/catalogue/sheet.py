"""``price_catalogue``: reading a sale's catalogue, and writing it again with a reserve for each lot."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from floorwise.backtesting.price_files import seller_of
from floorwise.catalogue.pricing import CatalogueRequest, PastSales, PricedCatalogue, price_lots
from floorwise.core.columns import Categories, Table, fold
from floorwise.core.errors import InputError
from floorwise.core.outputs import Output, OutputSet, PathLike
from floorwise.policy.seller import Seller, SellerOptions
from floorwise.read.columns.readers import Kind
from floorwise.read.columns.survey import draw_sample
from floorwise.read.grouping.hashing import hash_together
from floorwise.read.log import AuctionLog
from floorwise.read.options import log_options
from floorwise.read.sources.cells import Cells, as_text
from floorwise.read.sources.opening import opened
from floorwise.read.sources.raw_table import RawTable
from floorwise.read.typed_rows import RowReader, rows_of
from floorwise.read.writers import copy_options, write_batches

_MOST_LOTS = 50_000
#: The headings under which a lot's number and its title are looked for, the likeliest first.
_LOT_NAMES = ("lot", "lot_no", "lot_number", "lot_id", "auction_id", "id")
_TITLES = ("title", "description", "name")
_LONGEST_TITLE = 60
#: The decimals of a reserve in the sheet, and those of a forecast.
_RESERVE_DECIMALS = 9
_FORECAST_DECIMALS = 2


def price_catalogue(
    catalogue: Any,
    log: AuctionLog,
    *,
    sheet: PathLike | None = None,
    fields: Sequence[str] | str | None = None,
    price_step: float | str | None = None,
    price_ladder: Sequence[float] | None = None,
    choose: str = "most",
    vary: Sequence[float] | None = None,
    seed: int = 0,
    force: bool = False,
    overwrite: bool = False,
    **terms: Unpack[SellerOptions],
) -> PricedCatalogue:
    """Learn reserves from past sales, and give each lot of the next one a reserve, a chance and an expected price.

    Parameters
    ----------
    catalogue : path or dataframe
        A row for each lot, with columns named as in the log.
    log : AuctionLog
        Past ascending auctions.
    sheet : path, optional
        Where to write the catalogue with those three columns added.
    fields, price_step, price_ladder, choose
        As in ``fit``. With no step or ladder, reserves are on the usual bid steps.
    vary : pair of float, optional
        Draw each reserve at random between these multiples of the estimate, so that the sale teaches something.
    seed : int
        Seeds those draws.
    overwrite : bool
        Whether the sheet may replace a file of another kind.
    force : bool
        Whether to go on if the log has a fault.
    multiple_of, max_floor_column, acts_as, commission, buyers_premium
        These and the seller's other terms are as in ``fit``. ``multiple_of`` names the estimate, and is needed.

    Returns
    -------
    PricedCatalogue

    Examples
    --------
    >>> import floorwise as fw
    >>> past = fw.read_log(fw.datasets.make_bids(1000, "lots"), auction="ascending", floor="opening_price")
    >>> lots = fw.datasets.make_bids(20, "lots", random_state=1)[["department", "estimate"]]
    >>> sale = fw.price_catalogue(lots, past, multiple_of="estimate")
    >>> len(sale.lots)
    20
    """
    request = CatalogueRequest(
        seller=seller_of(terms, log.terms),
        fields=fields,
        price_step=price_step,
        price_ladder=price_ladder,
        vary=vary,
        seed=seed,
        force=force,
        choose=choose,
    )
    inputs: list[PathLike] = [*log.audit.files]
    inputs += [given for given in (catalogue, *terms.values()) if isinstance(given, str | os.PathLike)]
    output = OutputSet(overwrite, inputs).optional(sheet)
    return price_file(catalogue, log, request, output)


def price_file(catalogue: Any, log: AuctionLog, request: CatalogueRequest, sheet: Output | None) -> PricedCatalogue:
    """Price a catalogue under checked options. It is taken to be written as the log is, in encoding and numbers."""
    options = log_options({"format": "table", "encoding": log.terms.spelling.get("encoding"), "rate": log.terms.rates})
    if sheet:
        copy_options(sheet.path)
    with opened(catalogue, options, skip_copies=False) as raw:
        cells = _read_lots(raw)
        past = PastSales.of(log, [column.name for column in raw.columns], request.seller)
        table = _read_columns(raw, cells, past, request.seller)
        kept = [column for column in raw.columns if not column.is_inner]
        keys = hash_together((cells[column] for column in kept), len(cells))
        result = price_lots(past, table, _name_lots(raw, cells), keys, request)
        if sheet:
            added = _added_columns(result, "proposed_reserve" if raw.get("reserve") else "reserve")
            headings = [column.name for column in kept] + list(added)
            batch = [cells[column] for column in kept] + list(added.values())
            write_batches(raw.db, headings, [batch], sheet)
        return result


def _read_lots(raw: RawTable) -> Cells:
    if raw.get("chance_of_selling"):
        raise InputError("bad-file", f"{raw.name} has been priced already. Give the catalogue that it was made from.")
    chunks = []
    for cells in rows_of(raw):
        chunks.append(cells)
        if sum(map(len, chunks)) > _MOST_LOTS:
            raise InputError("too-large", f"{raw.name} has over {_MOST_LOTS:,} lots. Price one sale at a time.")
    if not sum(map(len, chunks)):
        raise InputError("empty-log", f"{raw.name} has no lots. It needs a header, and a row for each lot.")
    return Cells.joined(chunks)


def _read_columns(raw: RawTable, cells: Cells, past: PastSales, seller: Seller) -> Table:
    """Read each column that matters as the log's column of that name was read."""
    log = past.log
    money = [*seller.columns, *filter(None, [past.usual_column, past.buy_now_column])]
    wanted = set(map(fold, (*log.audit.features, *seller.other_columns, *money)))
    kinds: dict[str, Kind | None] = {
        name: "category" if isinstance(column, Categories) else "number"
        for name, column in log.columns.columns.items()
        if fold(name) in wanted
    }
    if past.buy_now_column and fold(past.buy_now_column) not in map(fold, kinds):  # past sales may have had none
        kinds[past.buy_now_column] = "number"
    sample = draw_sample(raw, [cells], [])
    sample.spelling |= log.terms.spelling
    money = [name for name in kinds if fold(name) in map(fold, money)]
    return RowReader.of(sample, kinds, money, log.currency, "a reserve").read(cells)


def _name_lots(raw: RawTable, cells: Cells) -> list[str]:
    """Call each lot by its number, or else by its place in the catalogue, and add its title if it has one."""
    number = next((raw.get(name) for name in _LOT_NAMES if raw.get(name)), None)
    title = next((raw.get(name) for name in _TITLES if raw.get(name)), None)
    numbers = as_text(cells[number]).to_pylist() if number else range(1, len(cells) + 1)
    titles = as_text(cells[title]).to_pylist() if title else [None] * len(cells)
    return [
        f"{own or ''}: {(text or '')[:_LONGEST_TITLE]}".strip(": ") for own, text in zip(numbers, titles, strict=True)
    ]


def _added_columns(result: PricedCatalogue, reserve_heading: str) -> dict[str, pa.Array]:
    return {
        reserve_heading: _rounded([lot.reserve for lot in result.lots], _RESERVE_DECIMALS),
        "chance_of_selling": _rounded([lot.chance_of_selling for lot in result.lots], _FORECAST_DECIMALS),
        "expected_hammer": _rounded([lot.expected_hammer for lot in result.lots], _FORECAST_DECIMALS),
    }


def _rounded(values: list[float | None], digits: int) -> pa.Array:
    return pa.array(np.array(values, float).round(digits), from_pandas=True)
