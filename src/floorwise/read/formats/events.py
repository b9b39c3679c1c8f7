"""Telling the formats of JSON events apart."""

from __future__ import annotations

import re
from itertools import islice

from floorwise.core.errors import InputError
from floorwise.read.files.documents import dig
from floorwise.read.files.entries import entries
from floorwise.read.files.text import TextFile
from floorwise.read.formats import ocds, openrtb, prebid_js, prebid_server

READERS = {"prebid-js": prebid_js.read, "prebid-server": prebid_server.read, "openrtb": openrtb.read}
#: The formats that are flattened to the table ``events``.
EVENT_FORMATS = (*READERS, "ocds")
#: The start of a JSON object, or of an array of them.
JSON_START = re.compile(r"\s*(\[\s*)?\{")

_SAMPLED_ENTRIES = 200
_SERVER_ENTRY = re.compile(r'^[^{\n]*\{.*"type": ?"/(openrtb2/\w+|cookie_sync|set_?uid|event)"', re.MULTILINE)


def detect_format(file: TextFile, opening: str) -> str:
    """Return the format of a text file that starts with ``opening``: ``table``, unless it is certainly another."""
    if '"type":' in opening and _SERVER_ENTRY.search(opening):
        return "prebid-server"
    if not JSON_START.match(opening):
        return "table"
    if ocds.is_a_package(opening):
        return "ocds"

    for entry in islice(entries(file), _SAMPLED_ENTRIES):
        if prebid_js.event_of(entry) or dig(entry, "eventType") == "auctionInit":
            return "prebid-js"
        if openrtb.request_of(entry):
            return "openrtb"
        if ocds.releases_of(entry):
            return "ocds"
        if isinstance(dig(entry, "imp"), list) or isinstance(dig(entry, "seatbid"), list):
            raise InputError(
                "bad-file",
                f"{file.name} holds an OpenRTB request or response alone. Write one pair a line, like "
                '{"request": {...}, "response": {...}}.',
            )
    return "table"
