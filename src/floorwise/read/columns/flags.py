"""Columns that mark some bids as unlike the others, in a way that a replay would pass over."""

from __future__ import annotations

import re
from collections.abc import Iterator

from floorwise.core.columns import fold
from floorwise.core.findings import Finding
from floorwise.core.names import words_in
from floorwise.core.shell import shell_word
from floorwise.read.columns.layouts import NO_DEAL, Layout
from floorwise.read.columns.survey import Sample
from floorwise.read.sources.cells import Field, count_texts

_TAX = re.compile(r"\b(vat|tax(es)?|gst|iva|tva|mwst)\b")
_INCLUDED = re.compile(r"\b(inc|ex|excl\w*|incl\w*|inkl\w*|with|gross|net)\b")
_MOST_TAX_WORDS = 3  # a column with more different cells holds rates or amounts, and is no flag
_DEAL = ("dealid", "deal", "isdeal")


def check_flags(sample: Sample, layout: Layout, free: list[Field]) -> Iterator[Finding]:
    """Yield a finding if one of the columns with no role says that only some prices include tax, or are a deal's."""
    for column in free:
        name = " ".join(words_in(column.name))
        is_deal = fold(column.name) in _DEAL and layout.options.columns.deals is None
        if not (is_deal or _TAX.search(name)):
            continue
        counts = count_texts(sample[column].filter(layout.used(sample.cells)))
        words = {word.lower() for word in counts}
        values = {"column": column.name, "option": shell_word(column.name)}
        if is_deal and words - {*NO_DEAL}:
            template = (
                "The column {column!r} seems to mark deals, which a {floor} does not reach. Pass --deal {option}, or "
                "--deals keep if they compete like other bids."
            )
            yield Finding("deals-unclear", template, values, allows="keep")
        elif not is_deal and 1 < len(words) <= _MOST_TAX_WORDS and any(map(_INCLUDED.search, (name, *words))):
            template = (
                "The column {column!r} says that only some prices include tax, so they cannot be compared. Take the "
                "tax off those prices at its rate, and remove the column."
            )
            yield Finding("mixed-tax", template, values, allows="keep")
