"""The mean of two models' floors. Model files of versions 1 and 2 may hold one, and nothing fits one."""

from __future__ import annotations

from typing import Literal

from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.policy.features import Feature
from floorwise.policy.forest.model import ForestModel
from floorwise.policy.linear import LinearModel
from floorwise.policy.model import FloorModel
from floorwise.policy.seller import Limits


class BlendModel(FloorModel):
    """Halfway between a linear model's floor and a forest's."""

    kind: Literal["blend"] = "blend"
    linear: LinearModel
    forest: ForestModel

    @property
    def features(self) -> list[Feature]:
        """What it reads."""
        return [*self.forest.features, *self.linear.features]

    def floors(self, table: Table, unsold: Floats, limits: Limits) -> Floats:
        """Return each row's floor."""
        linear = limits.clip(self.linear.floors(table, unsold, limits))
        forest = self.forest.floors(table, unsold, limits)
        return (linear + forest) / 2

    def curve(self, table: Table, prices: Floats) -> tuple[Floats, Floats]:
        return self.forest.curve(table, prices)
