"""What became of a bid or a lot, as a column of words says."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Mask
from floorwise.core.errors import InputError
from floorwise.core.shell import shell_word
from floorwise.read.columns.survey import Sample, count_distinct
from floorwise.read.sources.cells import Cells, Field, by_text, count_texts

#: A bid or a lot with one of these is left out, and counted under it.
VOID = ("retracted", "cancelled", "disqualified", "late", "withdrawn")
#: Each meaning, and the usual words for it. A bid that lost, or lay under the floor, was still a valid one.
_WORDS = {
    "valid": "valid, active, accepted, ok, open, live, eligible, qualified, submitted, received, placed, admitted, "
    "compliant, responsive, bid, lost, loss, losing, loser, outbid, unsuccessful, not awarded, below floor, under "
    "floor, no bid, closed, ended",
    "sold": "sold, paid, won, win, winner, winning, awarded, successful, complete, completed, settled, filled, reserve "
    "met",
    "unsold": "unsold, not sold, no sale, passed, pass, passed in, bought in, reserve not met, no bids, unfilled",
    "unpaid": "unpaid, not paid, non payment, non paying, defaulted, refunded, charged back",
    "retracted": "retracted, bid retracted",
    "cancelled": "cancelled, canceled, void, voided, annulled, deleted",
    "disqualified": "disqualified, invalid, ineligible, excluded, non compliant, non responsive, blocked",
    "late": "late, too late, timeout, timed out",
    "withdrawn": "withdrawn, pulled",
}
MEANINGS = tuple(_WORDS)
_MEANING_OF = {word: meaning for meaning, words in _WORDS.items() for word in words.split(", ")} | {"": "valid"}
_FLAGS = {"1": "sold", "true": "sold", "yes": "sold", "0": "unsold", "false": "unsold", "no": "unsold"}
_OF_A_LOT = 0.98  # of the auctions with several rows have one status, if it is the lot's and not the bid's


def _plain(word: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", word.lower()))


@dataclass(frozen=True)
class Statuses:
    """A column of statuses, and the meaning of each word.

    ``is_of_lots`` if it describes whole lots and not their bids, and ``tells_of_sales`` if it says which sold.
    """

    column: Field
    meaning_of: Mapping[str, str]
    is_of_lots: bool = True
    tells_of_sales: bool = False

    @classmethod
    def of(cls, sample: Sample, column: Field, stated: Mapping[str, str], has_bid_rows: bool) -> Statuses:
        """Take the meanings that the user ``stated``, and the usual ones for other words."""
        for word, meaning in stated.items():
            if meaning not in MEANINGS:
                raise InputError(
                    "bad-option",
                    f"--status-map gives {word!r} the meaning {meaning!r}. Choose from {', '.join(MEANINGS)}.",
                )
        words = _MEANING_OF | ({} if has_bid_rows else _FLAGS) | {_plain(word): stated[word] for word in stated}
        statuses = cls(column, words)
        if not has_bid_rows:
            tells_of_sales = statuses.having(sample.cells, "sold", "unpaid", "unsold").any()
            return cls(column, words, tells_of_sales=bool(tells_of_sales))
        has_one_status = count_distinct(sample.auction, statuses.read(sample.cells)) == 1
        has_several = sample.has_several_rows
        is_of_lots = has_several.any() and np.mean(has_one_status[has_several]) > _OF_A_LOT
        return cls(column, words, is_of_lots=bool(is_of_lots))

    def read(self, cells: Cells) -> np.ndarray:
        """Return each row's meaning, as its place in ``MEANINGS``; or -1 for an unknown word."""
        places = {meaning: place for place, meaning in enumerate(MEANINGS)}
        return by_text(cells[self.column], lambda word: places.get(self.meaning_of.get(_plain(word), ""), -1), np.int8)

    def having(self, cells: Cells, *meanings: str) -> Mask:
        """Mark the rows that have one of these meanings."""
        return np.isin(self.read(cells), [MEANINGS.index(meaning) for meaning in meanings])

    def void_rows(self, cells: Cells) -> dict[str, Mask]:
        """Return the rows to leave out, by their meaning."""
        read = self.read(cells)
        return {meaning: read == MEANINGS.index(meaning) for meaning in VOID}

    def unknown_words(self, cells: Cells, is_used: Mask) -> str | None:
        """Return a message that asks what the words in these rows mean, if any is unknown."""
        counts = count_texts(cells[self.column].filter(is_used & (self.read(cells) < 0)))
        if not counts:
            return None
        commonest = sorted(counts, key=lambda word: (-counts[word], word))
        listed = ", ".join(repr(word[:40]) for word in commonest[:12])
        example = shell_word(f"{commonest[0][:40]}=valid")
        return (
            f"the column {self.column.name!r} has words whose meaning is unknown: {listed}. Explain each, like "
            f"--status-map {example}, as one of {', '.join(MEANINGS)}. If the column is no status of a bid or a lot, "
            "pass --status none."
        )
