"""What a model keeps so that it can be explained without its log."""

from __future__ import annotations

from typing import Self

from pydantic import Field, model_validator

from floorwise.core.records import Record, Vector, require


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
