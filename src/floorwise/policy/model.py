"""What every kind of model can do. Code outside ``policy`` asks these questions, and never which kind it has."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.core.errors import Notice
from floorwise.core.records import Record
from floorwise.policy.features import Feature

if TYPE_CHECKING:
    from floorwise.policy.rules import RulesModel
    from floorwise.policy.seller import Limits


class FloorModel(Record):
    """The fitted part of a policy."""

    @property
    @abstractmethod
    def features(self) -> list[Feature]:
        """What it reads."""

    @abstractmethod
    def floors(self, table: Table, unsold: Floats, limits: Limits) -> Floats:
        """Return each row's floor."""

    def eased(self, easing: float) -> Self:
        """Return the model with lower floors, which sell more. ``core.choices`` says what an easing is."""
        raise NotImplementedError(f"{type(self).__name__} is never fitted, and so never eased")

    def as_tables(self) -> RulesModel | None:
        """Return the same floors as tables of rules, if there are such."""
        return None

    def curve(self, table: Table, prices: Floats) -> tuple[Floats, Floats] | None:
        """Return expected revenue and sell rate at a row of prices for each row, if the model knows them."""
        return None

    def on_columns(self, field_map: Mapping[str, str]) -> FloorModel:
        """Return the model reading each mapped field from its column. Only a floors file has fields."""
        return self

    def check_is_data(self) -> None:
        """Refuse to be written to a file, if there is more to it than numbers."""

    def caveats(self) -> list[Notice]:
        """Return what someone who prices single rows should know."""
        return []
