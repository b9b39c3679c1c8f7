"""Prebid Server's file log: a JSON object on each line, after the logger's prefix."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from floorwise.core.errors import InputError
from floorwise.read.files.documents import dig, parse
from floorwise.read.files.entries import lines
from floorwise.read.files.text import open_text
from floorwise.read.formats.flat import Row, digest, text
from floorwise.read.formats.openrtb import any_of, auction_rows, request_of


def read(path: Path, encoding: str, name: str) -> Iterator[tuple[str, list[Row]]]:
    """Yield each entry's name and rows."""
    with open_text(path, encoding) as file:
        for place, line in lines(file, name):
            if "{" not in line:  # the logger writes plain text when it cannot serialise an entry
                if line.strip() and not line.endswith("\n"):
                    raise InputError("bad-file", f"{place} is cut short. Copy the file once it is whole.")
                if line.strip():
                    yield "", [{"left_out": "unreadable-entry"}]
                continue
            entry = parse(line[line.index("{") :], place)
            request = request_of(entry)
            response = any_of(entry, "response", "auctionresponse")
            if any_of(entry, "type") not in ("/openrtb2/auction", "/openrtb2/amp"):
                yield "", [{"left_out": "not-an-auction"}]
            elif request is None or (response is None and dig(entry, "Status") not in (200, 204)):
                yield "", [{"left_out": "failed-request"}]
            else:
                time = text(any_of(entry, "starttime"))
                if any_of(entry, "type") == "/openrtb2/amp":  # every such request has the stored request's id
                    request, response = (part and part | {"id": digest(entry)} for part in (request, response or {}))
                yield f"{text(request.get('id'))} {time}", auction_rows(request, [response], time)
