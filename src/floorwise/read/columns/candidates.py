"""Which of the columns without a role are read, and which of them can be no features, as far as a sample tells.

``features`` has the last word, once the auctions are known.
"""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.checks.leaks import is_about_the_winner
from floorwise.core.personal import is_personal, names_people
from floorwise.read.columns.finder import existing_columns
from floorwise.read.columns.numbers import NumberFormat
from floorwise.read.columns.readers import ColumnReader, Kind, choose_reader
from floorwise.read.columns.roles import Roles
from floorwise.read.columns.survey import Sample
from floorwise.read.sources.cells import Field, as_text, decoded, is_text

PERSONAL = "looks like personal data or markup"
NEARLY_UNIQUE = "different in nearly every auction"
EXCLUDED = "excluded"

#: Labels are nearly unique if there are more than this many for each auction.
NEARLY_UNIQUE_SHARE = 0.95
_MANY_ROWS = 25_000  # from this many on, labels that hardly ever repeat are not read, since they could fill memory
_MANY_LABELS = 1000  # so many are read in any case


def choose_readers(
    sample: Sample,
    visible: list[Field],
    roles: Roles,
    *,
    asked_for: set[Field],
    kinds: Mapping[Field, Kind],
    numbers: NumberFormat,
) -> tuple[list[ColumnReader], dict[str, str]]:
    """Return how to read the columns that have no role or are ``asked_for``, and why some can be no features."""
    options = sample.raw.options
    side = (options.mechanism or PLAIN_SALE).side
    named_features = existing_columns(sample.raw, options.inputs.features)
    asked_for = asked_for - {roles.time, roles.bidder}
    skipped = roles.taken() - asked_for

    readers = []
    unwanted = {}
    for column in visible:
        if column in skipped or column.is_unnamed:
            continue
        name = column.name
        is_optional = column not in asked_for
        is_screened = column not in named_features

        if is_screened and is_personal(name, sample.texts(column) if is_text(column.type) else {}):
            unwanted[name] = PERSONAL
            if is_optional:
                continue

        reader = choose_reader(sample, column, numbers, kinds.get(column))
        holds_labels = reader.kind == "category"
        if is_screened and names_people(name):  # it is still read, for statements and contracts
            unwanted.setdefault(name, "names people")
        if is_screened and holds_labels and is_about_the_winner(name, side):
            unwanted.setdefault(name, "describes a bidder or the winner")
        if is_optional and holds_labels and _is_nearly_unique(sample, column, bool(roles.ids)):
            unwanted[name] = NEARLY_UNIQUE
        else:
            readers.append(reader)
    return readers, unwanted


def _is_nearly_unique(sample: Sample, column: Field, has_ids: bool) -> bool:
    """Return whether, in a large log, nearly every auction has a label of its own."""
    if len(sample) < _MANY_ROWS:
        return False
    text = decoded(as_text(sample[column]))
    filled = np.flatnonzero(text.is_valid().to_numpy(zero_copy_only=False))
    auctions = len(np.unique(sample.auction[filled])) if has_ids else len(filled)
    return len(filled) >= _MANY_ROWS and len(text.unique()) > max(NEARLY_UNIQUE_SHARE * auctions, _MANY_LABELS)
