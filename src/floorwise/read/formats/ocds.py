"""Releases in the Open Contracting Data Standard, with its extension for bids. Each lot of a tender is an auction."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from floorwise.read.files.documents import dig, objects
from floorwise.read.files.entries import entries
from floorwise.read.formats.flat import Row, price, text

_NOT_VALID = ("invited", "disqualified", "withdrawn")


def releases_of(entry: Any) -> list[dict[str, Any]]:
    """Return the releases in an entry, which may be one release, one record, or a package of either."""
    records = objects(entry, "records") or [entry]
    candidates = [dig(record, "compiledRelease") for record in records if dig(record, "compiledRelease")]
    candidates = candidates or objects(entry, "releases") or [entry]
    return [
        release
        for release in candidates
        if dig(release, "ocid") and isinstance(dig(release, "tender") or dig(release, "bids"), dict)
    ]


def read(path: Path, encoding: str, name: str) -> Iterator[tuple[str, list[Row]]]:
    """Yield each release's name and rows. Of several releases of one process, that with the most bids is kept."""
    for entry in entries(path, encoding, name):
        for release in releases_of(entry) or [{}]:
            rows = list(_rows(release))
            yield (str(release["ocid"]), rows) if rows else ("", [{"left_out": "not-an-auction"}])


def _rows(release: dict[str, Any]) -> Iterator[Row]:
    """A release that lists no bids may only be a notice, so it yields nothing."""
    tender = release.get("tender")
    values = {text(lot.get("id")): dig(lot, "value", "amount") for lot in objects(tender, "lots")}
    whole_value = dig(tender, "value", "amount") if len(values) <= 1 else None
    shared = {
        "time": text(dig(tender, "tenderPeriod", "endDate")) or text(release.get("date")),
        "category": text(dig(tender, "mainProcurementCategory")),
        "method": text(dig(tender, "procurementMethod")),
        "buyer": text(dig(release, "buyer", "id")) or text(dig(release, "buyer", "name")),
    }
    for bid in objects(release, "bids", "details"):
        related = bid.get("relatedLots")
        lots = sorted(filter(None, map(text, related))) if isinstance(related, list) else []
        firms = [text(firm.get("id")) or text(firm.get("name")) for firm in objects(bid, "tenderers")]
        yield shared | {
            "auction_id": " ".join([str(release["ocid"]), *(lots if len(values) != 1 else [])]),
            "tender_value": text(values.get(lots[0]) if len(lots) == 1 else None) or text(whole_value),
            "bidder": " + ".join(sorted(filter(None, firms))),
            "bid": price(dig(bid, "value", "amount")),
            "currency": text(dig(bid, "value", "currency")) or text(dig(tender, "value", "currency")),
            "gross": "true" if dig(bid, "value", "valueAddedTaxIncluded") else None,
            "left_out": "ineligible-bid" if bid.get("status") in _NOT_VALID else None,
        }
