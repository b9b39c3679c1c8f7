"""The Open Contracting Data Standard, with its extension for bids. Each lot of a tender is an auction.

A contracting process has many releases, perhaps in several files, and a later one may hold only what has changed. So
all releases are gathered first, and each process is then merged as the standard says.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from functools import reduce
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

import pyarrow as pa

from floorwise.core.dates import read_time
from floorwise.read.files.documents import dig, objects
from floorwise.read.files.entries import entries
from floorwise.read.files.text import TextFile
from floorwise.read.formats.flat import Event, Row, flag, listed, price, stage_events, text
from floorwise.read.sources.duck import Database

Release = dict[str, Any]

_SECTIONS = {"tender", "bids", "awards"}  # a release with none of these tells nothing of an auction
_NOT_VALID = ("invited", "disqualified", "withdrawn")
_CALLED_OFF = ("cancelled", "withdrawn")
_BY_QUALITY = ("qualityOnly", "ratedCriteria", "bestProposal", "bestValueToGovernment")
#: A package names its list before any release does its process.
_PACKAGE = re.compile(
    r'\s*(?P<array>\[)?(?:(?!"ocid").)*?"(?P<key>releases|records)"\s*:\s*\[\s*\{.*?"ocid"', re.DOTALL
)
_RELEASES = pa.schema([("ocid", pa.string()), ("timestamp", pa.int64()), ("place", pa.int64()), ("json", pa.string())])
_BATCH_ROWS = 1000


def is_a_package(opening: str) -> bool:
    """Return whether a file's opening text is that of a package of releases or records."""
    return bool(_PACKAGE.match(opening))


def releases_of(entry: Any) -> list[Release]:
    """Return the releases in an entry, which is one release or one record."""
    compiled = dig(entry, "compiledRelease")
    candidates = [compiled] if compiled else objects(entry, "releases") or [entry]
    return [release for release in candidates if dig(release, "ocid") and release.keys() & _SECTIONS]


def gather_releases(db: Database, file: TextFile, opening: str, index: int) -> int:
    """Add the ``index``-th file's releases to the table ``releases``, and return their number."""
    db.run(
        "CREATE TABLE IF NOT EXISTS releases (file INTEGER, ocid VARCHAR, timestamp BIGINT, place BIGINT, json VARCHAR)"
    )
    rows = _release_rows(file, opening)
    count = 0
    while batch := list(islice(rows, _BATCH_ROWS)):
        db.append("releases", index, pa.Table.from_pylist(batch, _RELEASES))
        count += len(batch)
    return count


def _release_rows(file: TextFile, opening: str) -> Iterator[dict[str, Any]]:
    """Yield a row for each release. A package's list is streamed, and never held whole."""
    within = None
    if package := _PACKAGE.match(opening):
        within = f"item.{package['key']}.item" if package["array"] else f"{package['key']}.item"

    releases = (release for entry in entries(file, within) for release in releases_of(entry))
    for place, release in enumerate(releases):
        timestamp = read_time(str(release.get("date")), None)
        yield {"ocid": str(release["ocid"]), "timestamp": timestamp, "place": place, "json": json.dumps(release)}


def stage_processes(db: Database, files: Iterable[int], schema: pa.Schema) -> None:
    """Merge each process, and add its bids to the events of the last file that tells of it."""
    for file in files:
        stage_events(db, _processes_ending_in(db, file), file, schema)


def _processes_ending_in(db: Database, file: int) -> Iterator[Event]:
    ending_here = f"SELECT ocid FROM releases GROUP BY ocid HAVING max(file) = {file}"
    query = f"SELECT ocid, json FROM releases WHERE ocid IN ({ending_here}) ORDER BY ocid, timestamp, file, place"
    releases = (row for batch in db.batches(query, _BATCH_ROWS) for row in batch.to_pylist())
    for _, of_process in groupby(releases, itemgetter("ocid")):
        process = reduce(_merge, (json.loads(release["json"]) for release in of_process))
        yield "", list(_rows(process)) or [{"left_out": "not-an-auction"}]


def _merge(old: Any, new: Any) -> Any:
    """Merge two releases, or parts of them. The later value of a field wins.

    Objects are merged by their keys, and lists of objects by their ids.
    """
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: _merge(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list) and all(text(dig(item, "id")) for item in (*old, *new)):
        by_id = {text(item["id"]): item for item in old}
        for item in new:
            by_id[text(item["id"])] = _merge(by_id.get(text(item["id"])), item)
        return list(by_id.values())
    return new


def _rows(process: Release) -> Iterator[Row]:
    """Yield a row for each bid. A process that lists none may only have been announced, so it is no failed auction."""
    tender = process.get("tender")
    lots = {text(lot.get("id")): lot for lot in objects(tender, "lots")}
    whole_value = _amount(dig(tender, "value")) if len(lots) <= 1 else None
    shared = {
        "time": text(dig(tender, "tenderPeriod", "endDate")) or text(process.get("date")),
        "category": text(dig(tender, "mainProcurementCategory")),
        "method": text(dig(tender, "procurementMethod")),
        "buyer": text(dig(process, "buyer", "id")) or text(dig(process, "buyer", "name")),
    }

    for bid in objects(process, "bids", "details"):
        lot_ids = sorted(filter(None, map(text, listed(bid, "relatedLots"))))
        lot = lots.get(lot_ids[0]) if len(lot_ids) == 1 else None
        firms = [text(firm.get("id")) or text(firm.get("name")) for firm in objects(bid, "tenderers")]
        value = bid.get("value")
        named_lots = [] if len(lots) == 1 else lot_ids  # a bid on the only lot need not name it
        yield shared | {
            "auction_id": " ".join([str(process["ocid"]), *named_lots]),
            "tender_value": text(_amount(dig(lot, "value"))) or text(whole_value),
            "bidder": " + ".join(sorted(filter(None, firms))),
            "bid": price(_amount(value)),
            "currency": text(dig(value, "currency")) or text(dig(tender, "value", "currency")),
            "gross": flag(_includes_tax(value)),
            "left_out": _why_left_out(tender, lot, bid),
        }


def _amount(value: Any) -> Any:
    """Return a sum without tax, if that is stated."""
    amounts = (dig(value, key) for key in ("amountNet", "amount", "amountGross"))
    return next((amount for amount in amounts if amount is not None), None)


def _includes_tax(value: Any) -> bool:
    return dig(value, "amountNet") is None and bool(dig(value, "valueAddedTaxIncluded") or dig(value, "amountGross"))


def _why_left_out(tender: Any, lot: Any, bid: dict[str, Any]) -> str | None:
    """Return why a bid does not count, if so. A ceiling can be replayed only where the lowest valid bid won."""
    if dig(tender, "status") in _CALLED_OFF or dig(lot, "status") in _CALLED_OFF:
        return "called-off"
    lots_criteria = (dig(criterion, "type") for criterion in objects(lot, "awardCriteria", "criteria"))
    if dig(tender, "awardCriteria") in _BY_QUALITY or "quality" in lots_criteria:
        return "not-by-price"
    return "ineligible-bid" if bid.get("status") in _NOT_VALID else None
