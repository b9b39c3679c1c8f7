"""Whether the values that a file of limits names are those of the log. A limit that matches nothing binds nothing."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator

from floorwise.core.columns import Table, fold
from floorwise.core.findings import Finding
from floorwise.policy.contracts import Contracts
from floorwise.policy.rules import WILDCARD

_LISTED = 5
_MOST_COMPARED = 200  # of the values that match nothing, since each is compared with every value of the log
_ALIKE = 0.85  # difflib's ratio, at which one value is likely to be the other with a slip of the pen


def check_contracts(contracts: Contracts, columns: Table) -> Iterator[Finding]:
    """Yield a finding for each field in which a limit names values that no auction has."""
    for table in filter(None, (contracts.min_floors, contracts.max_floors)):
        for field in table.used:
            if fold(field) not in map(fold, columns.columns):
                continue  # it describes a bid or the clock
            named = {key[table.fields.index(field)] for key in table.keys} - {WILDCARD}
            logged = {level.lower() for level in columns.categories(field).levels}
            if unmatched := sorted(named - logged):
                yield _finding(field, unmatched, sorted(logged - named))


def _finding(field: str, unmatched: list[str], without_limit: list[str]) -> Finding:
    """A contract may well be for a site that had no traffic. But if the log has a like name, it is being broken."""
    for value in unmatched[:_MOST_COMPARED]:
        if meant := _likely_meant(value, without_limit):
            template = (
                "A limit names {value!r}, and no {auction} has that as its {field}, so it binds nothing. Did you mean "
                "{meant!r}? Spell it as the log does, or give {meant!r} a row of its own if it is another."
            )
            values = {"value": value, "field": field, "meant": meant}
            return Finding("limit-misspelled", template, values, allows="keep")
    template = "No {auction} of this log has the {field} {listing}, so the limits for that were not needed here."
    listing = ", ".join(map(repr, unmatched[:_LISTED])) + (", ..." if len(unmatched) > _LISTED else "")
    return Finding("limit-unused", template, {"field": field, "listing": listing}, is_remark=True)


def _likely_meant(value: str, candidates: list[str]) -> str | None:
    """Return a value that differs only by the trimmings of an address, or by a slip that is not in a number."""
    same_digits = [other for other in candidates if re.findall(r"\d+", other) == re.findall(r"\d+", value)]
    same_name = [other for other in same_digits if _bare(other) == _bare(value)]
    return next(iter(same_name or difflib.get_close_matches(value, same_digits, 1, _ALIKE)), None)


def _bare(name: str) -> str:
    return re.sub(r"^(https?://)?(www\.|m\.)?|[\W_]", "", name)
