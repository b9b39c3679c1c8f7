"""What a model remembers of the log that it was fitted on, and the advice that it was given."""

from __future__ import annotations

from typing import Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from floorwise.auction.mechanism import Mechanism
from floorwise.auction.mechanisms import stored_mechanism
from floorwise.core.arrays import Floats, Keys, float_bits, mix
from floorwise.core.errors import CheckFailed, Notice
from floorwise.core.findings import Verdict
from floorwise.core.records import PackedKeys, Record, Vector, require

#: How many hashes a fingerprint keeps.
_KEPT = 2048
#: The reasons to keep today's floors that say nothing against the log.
_ON_THEIR_MERITS = ("no-gain", "not-enough-data", "limit-not-met", "live-loss", "shown-to-lose")
#: What to do in place of exporting, for each verdict.
_INSTEAD = {
    "experiment": "It needs a live test first: see `floorwise experiment plan` and `experiment read`.",
    "keep": "Keep the floors that you have, or fit again on more auctions.",
}


class Fingerprint(Record):
    """Enough to recognise the training auctions in another log, in any order or format, and no more.

    It is a bottom-k sketch: ``marks`` are the lowest hashes of the auctions that had a bid. Another log's hashes up to
    the last of them are a fair sample of it, for which membership is known exactly. ``digest`` sums hashes of the bids
    alone over the whole source log, which recognises that log even when read without its ids or times.
    """

    marks: PackedKeys
    complete: bool
    digest: str

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.marks.ndim == 1 and (self.complete or len(self.marks)), "marks must be a flat array")
        return self

    @classmethod
    def of(cls, marks: Keys, digest: str) -> Fingerprint:
        """Keep the lowest of the training auctions' marks."""
        distinct = lowest_marks(marks)
        return cls(marks=distinct[:_KEPT], complete=len(distinct) <= _KEPT, digest=digest)

    def overlap(self, marks: Keys) -> tuple[int, int]:
        """Return how many of a log's marks were trained on, of how many that can be told for."""
        testable = marks if self.complete else marks[marks <= self.marks[-1]]
        return int(np.isin(testable, self.marks).sum()), len(testable)


def lowest_marks(marks: Keys) -> Keys:
    """Return as many of the lowest marks as a fingerprint needs to see."""
    ordered = np.sort(marks)  # many times quicker than ``np.unique``, which hashes
    is_first = np.ones(len(ordered), np.bool_)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return ordered[is_first][: _KEPT + 1].copy()


def bid_hashes(top: Floats, second: Floats) -> Keys:
    """Hash each auction's bids, at single precision so that a change of file format does not matter."""
    with np.errstate(over="ignore"):
        top_bits = float_bits(top.astype(np.float32).astype(np.float64))
        second_bits = float_bits(second.astype(np.float32).astype(np.float64))
    return mix(mix(top_bits), mix(second_bits, 1))


def bid_digest(top: Floats, second: Floats) -> str:
    """Hash all the bids together, whatever their order."""
    return f"{int(bid_hashes(top, second).sum()):016x}"


class Training(Record):
    """The auctions that a model was fitted on. Times are ISO 8601, in UTC.

    ``mechanism`` has the options of the kind of ``auction``. ``spelling`` has how the log wrote numbers and dates
    (``decimal``, ``date_order``), which settles them in a later file that leaves them unclear; and its ``price_unit``,
    if that was converted.
    """

    auction: str = "second-price"
    mechanism: dict[str, JsonValue] = Field(default_factory=dict)
    spelling: dict[str, str] = Field(default_factory=dict)
    log_format: str | None = None
    currency: str | None = None
    price_unit: str | None = None
    auctions: int = Field(ge=0)
    first_time: str | None = None
    last_time: str | None = None
    fingerprint: Fingerprint

    @property
    def rules(self) -> Mechanism | None:
        """The auction's rules, unless they were those of a mechanism that only its author's program has."""
        return stored_mechanism(self.auction, self.mechanism)


class Advice(Record):
    """The verdict of the fit. ``refit`` says that the model was then fitted again on every auction."""

    verdict: Verdict
    reason: str
    lift: float | None
    lift_interval: tuple[float, float] | None
    refit: bool = False

    def check_adopted(self, force: bool) -> list[Notice]:
        """Refuse floors that were not to be adopted, or with ``force``, return a warning."""
        if self.verdict == "adopt":
            return []
        verdict = f"This model's verdict was {self.verdict} ({self.reason})"
        if not force:
            instead = "Mend what the fit warned of, and fit again." if self.blames_the_log else _INSTEAD[self.verdict]
            raise CheckFailed("not-advised", f"{verdict}, so nothing was written. {instead} Or pass --force.")
        return [Notice("not-advised", f"{verdict}.")]

    def check_sound(self, force: bool) -> list[Notice]:
        """Refuse floors that came from a faulty log, unless ``force``. Others not to be adopted get a warning."""
        return self.check_adopted(force or not self.blames_the_log)

    @property
    def blames_the_log(self) -> bool:
        """Whether the floors were turned down because their log could not be believed."""
        return self.verdict == "keep" and self.reason not in _ON_THEIR_MERITS


class Profile(Record):
    """Measured on the held-out auctions.

    Attributes
    ----------
    contexts : list of dicts
        A few typical rows, against which a floor is explained.
    earnings : dict
        For each feature, the share of revenue that is lost when its column is shuffled.
    multiples, revenue, sell_rate : arrays
        The average curve: at these multiples of the floor, revenue over the floor, and the sell rate.
        ``typical_price`` stands in for a floor of 0.
    by_rule : dict
        For a table: the same two curves, one after the other, for each rule that enough auctions met.
    """

    contexts: list[dict[str, float | str | None]] = Field(min_length=1)
    earnings: dict[str, float]
    typical_price: float = Field(gt=0)
    multiples: Vector
    revenue: Vector
    sell_rate: Vector
    by_rule: dict[str, Vector] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(self.multiples) == len(self.revenue) == len(self.sell_rate) > 0, "the curves differ in length")
        require(all(len(own) == 2 * len(self.multiples) for own in self.by_rule.values()), "a rule's curve is cut")
        return self
