"""Prebid Server's file log: a JSON object on each line, after the logger's prefix."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from floorwise.core.errors import InputError
from floorwise.read.files.documents import dig, parse
from floorwise.read.files.entries import lines
from floorwise.read.files.text import TextFile
from floorwise.read.formats.flat import Event, digest, left_out, text
from floorwise.read.formats.openrtb import any_of, auction_rows, request_of

_AUCTION = "/openrtb2/auction"
_AMP = "/openrtb2/amp"
_SUCCESS = (200, 204)


def read(file: TextFile) -> Iterator[Event]:
    """Yield an event for each line that is not blank."""
    with file.open() as stream:
        for place, line in lines(stream, file.name):
            if "{" in line:
                yield _event(parse(line[line.index("{") :], place))
            elif line.strip():  # the logger writes plain text when it cannot serialise an entry
                if not line.endswith("\n"):
                    raise InputError("bad-file", f"{place} is cut short. Copy the file once it is whole.")
                yield left_out("unreadable-entry")


def _event(entry: Any) -> Event:
    endpoint = any_of(entry, "type")
    if endpoint not in (_AUCTION, _AMP):
        return left_out("not-an-auction")

    request = request_of(entry)
    response = any_of(entry, "response", "auctionresponse")
    if request is None or (response is None and dig(entry, "Status") not in _SUCCESS):
        return left_out("failed-request")

    if endpoint == _AMP:  # every such request has the stored request's id, so it needs one of its own
        new_id = {"id": digest(entry)}
        request = request | new_id
        response = response | new_id if isinstance(response, dict) else {}
    time = text(any_of(entry, "starttime"))
    return f"{text(request.get('id'))} {time}", auction_rows(request, [response], time)
