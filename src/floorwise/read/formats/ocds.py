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
from pathlib import Path
from typing import Any

import pyarrow as pa

from floorwise.core.dates import read_time
from floorwise.read.files.documents import dig, objects
from floorwise.read.files.entries import entries
from floorwise.read.formats.flat import Row, price, stage_events, text
from floorwise.read.sources.duck import Database

Release = dict[str, Any]

_NOT_VALID = ("invited", "disqualified", "withdrawn")
_CALLED_OFF = ("cancelled", "withdrawn")
_BY_QUALITY = ("qualityOnly", "ratedCriteria", "bestProposal", "bestValueToGovernment")
#: A package names its list before any release does its process.
_PACKAGE = re.compile(
    r'\s*(?P<array>\[)?(?:(?!"ocid").)*?"(?P<key>releases|records)"\s*:\s*\[\s*\{.*?"ocid"', re.DOTALL
)
_RELEASES = pa.schema([("ocid", pa.string()), ("ticks", pa.int64()), ("place", pa.int64()), ("json", pa.string())])
_BATCH = 1000


def is_a_package(opening: str) -> bool:
    """Return whether a file's opening text is that of a package of releases or records."""
    return bool(_PACKAGE.match(opening))


def releases_of(entry: Any) -> list[Release]:
    """Return the releases in an entry, which is one release or one record."""
    compiled = dig(entry, "compiledRelease")
    candidates = [compiled] if compiled else objects(entry, "releases") or [entry]
    return [own for own in candidates if dig(own, "ocid") and {"tender", "bids", "awards"} & own.keys()]


def gather(db: Database, path: Path, encoding: str, name: str, opening: str, file: int) -> int:
    """Add a file's releases to the table ``releases``, and return their number. A package is never held whole."""
    package = _PACKAGE.match(opening)
    within = f"{'item.' * bool(package['array'])}{package['key']}.item" if package else None
    releases = (release for entry in entries(path, encoding, name, within) for release in releases_of(entry))
    rows = (
        {"ocid": str(own["ocid"]), "ticks": read_time(str(own.get("date")), None), "place": at, "json": json.dumps(own)}
        for at, own in enumerate(releases)
    )
    db.run("CREATE TABLE IF NOT EXISTS releases (file INTEGER, ocid VARCHAR, ticks BIGINT, place BIGINT, json VARCHAR)")
    count = 0
    while some := list(islice(rows, _BATCH)):
        db.connection.register("added", pa.Table.from_pylist(some, _RELEASES))
        db.run(f"INSERT INTO releases SELECT {file}, * FROM added")
        count += len(some)
    return count


def stage_processes(db: Database, files: Iterable[int], schema: pa.Schema) -> None:
    """Merge each process, and add its bids to the events of the last file that tells of it."""
    for file in files:
        batches = db.batches(
            f"SELECT ocid, json FROM releases WHERE ocid IN (SELECT ocid FROM releases GROUP BY 1 HAVING max(file) = "
            f"{file}) ORDER BY ocid, ticks, file, place",
            _BATCH,
        )
        rows = (row for batch in batches for row in batch.to_pylist())
        processes = (
            reduce(merged, (json.loads(row["json"]) for row in own)) for _, own in groupby(rows, itemgetter("ocid"))
        )
        events = (("", list(_rows(process)) or [{"left_out": "not-an-auction"}]) for process in processes)
        stage_events(db, events, file, schema)


def merged(old: Any, new: Any) -> Any:
    """The later value of a field wins. Objects are merged by their keys, and lists of objects by their ids."""
    if isinstance(old, dict) and isinstance(new, dict):
        return old | {key: merged(old.get(key), value) for key, value in new.items()}
    if isinstance(old, list) and isinstance(new, list) and all(text(dig(item, "id")) for item in (*old, *new)):
        by_id = {text(item["id"]): item for item in old}
        for item in new:
            by_id[text(item["id"])] = merged(by_id.get(text(item["id"])), item)
        return list(by_id.values())
    return new


def _rows(process: Release) -> Iterator[Row]:
    """A process that lists no bids may only have been announced, so it yields nothing."""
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
        related = bid.get("relatedLots")
        lot_ids = sorted(filter(None, map(text, related))) if isinstance(related, list) else []
        lot = lots.get(lot_ids[0]) if len(lot_ids) == 1 else None
        firms = [text(firm.get("id")) or text(firm.get("name")) for firm in objects(bid, "tenderers")]
        value = bid.get("value")
        is_gross = dig(value, "amountNet") is None and (
            dig(value, "valueAddedTaxIncluded") or dig(value, "amountGross")
        )
        yield shared | {
            "auction_id": " ".join([str(process["ocid"]), *(lot_ids if len(lots) != 1 else [])]),
            "tender_value": text(_amount(dig(lot, "value"))) or text(whole_value),
            "bidder": " + ".join(sorted(filter(None, firms))),
            "bid": price(_amount(value)),
            "currency": text(dig(value, "currency")) or text(dig(tender, "value", "currency")),
            "gross": "true" if is_gross else None,
            "left_out": _why_left_out(tender, lot, bid),
        }


def _amount(value: Any) -> Any:
    """Return a sum without tax, if that is stated."""
    amounts = (dig(value, key) for key in ("amountNet", "amount", "amountGross"))
    return next((amount for amount in amounts if amount is not None), None)


def _why_left_out(tender: Any, lot: Any, bid: dict[str, Any]) -> str | None:
    """A ceiling can be replayed only where the lowest valid bid won."""
    if dig(tender, "status") in _CALLED_OFF or dig(lot, "status") in _CALLED_OFF:
        return "called-off"
    lots_criteria = (dig(criterion, "type") for criterion in objects(lot, "awardCriteria", "criteria"))
    if dig(tender, "awardCriteria") in _BY_QUALITY or "quality" in lots_criteria:
        return "not-by-price"
    return "ineligible-bid" if bid.get("status") in _NOT_VALID else None
