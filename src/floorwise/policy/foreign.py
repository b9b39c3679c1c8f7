"""Floors from somebody else's estimator. They can be scored and predicted, but are no data, and so cannot be saved."""

from __future__ import annotations

from typing import Any, Literal, Self

import numpy as np
from pydantic import field_validator

from floorwise.auction.pairs import as_floats
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, Column, Table
from floorwise.core.errors import InputError
from floorwise.core.notebook import table_as_frame
from floorwise.core.records import require
from floorwise.policy.features import Feature, Vocabulary
from floorwise.policy.model import FloorModel
from floorwise.policy.seller import Limits


class ForeignModel(FloorModel):
    """A fitted ``estimator``, the columns that it takes, in order, and what its predictions are multiplied by."""

    kind: Literal["foreign"] = "foreign"
    estimator: Any
    inputs: list[Vocabulary | Feature]
    scale: float = 1.0

    @field_validator("estimator")
    @classmethod
    def _check_estimator(cls, estimator: Any) -> Any:
        require(hasattr(estimator, "predict"), "a model file cannot hold an estimator")
        return estimator

    @property
    def features(self) -> list[Feature]:
        """What it reads."""
        return [given.feature if isinstance(given, Vocabulary) else given for given in self.inputs]

    def frame(self, table: Table) -> Any:
        """Return rows as the estimator takes them. Categories always have the levels that it was fitted on."""

        def column(given: Vocabulary | Feature) -> Column:
            if isinstance(given, Feature):
                return given.numbers(table)
            slots = given.slots(table)
            return Categories(np.where(slots < len(given.levels), slots, -1).astype(np.int32), given.levels)

        columns = {feature.name: column(given) for feature, given in zip(self.features, self.inputs, strict=True)}
        return table_as_frame(Table(len(table), columns))

    def floors(self, table: Table, unsold: Floats, limits: Limits) -> Floats:
        """Return each row's floor."""
        if not len(table):
            return np.zeros(0)
        floors = as_floats(self.estimator.predict(self.frame(table)), "The estimator's predictions")
        if floors.size != len(table) or not np.isfinite(floors).all():
            raise InputError(
                "bad-policy",
                f"{type(self.estimator).__name__}.predict must give one finite floor for each of {len(table):,} "
                f"rows, and gave an array of shape {floors.shape}.",
            )
        return self.scale * floors.ravel()

    def eased(self, easing: float) -> Self:
        return self.model_copy(update={"scale": (1 - easing) * self.scale})

    def check_is_data(self) -> None:
        raise InputError(
            "bad-policy",
            "These floors come from your own estimator, which is code and not data. Keep `policy.model.estimator` as "
            "its library does, or fit one of floorwise's methods.",
        )
