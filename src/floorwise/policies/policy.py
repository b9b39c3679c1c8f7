"""A policy: something that gives each auction a floor."""

from __future__ import annotations

import math
from typing import Annotated, Any

from pydantic import Field

from floorwise.arrays import Floats
from floorwise.errors import InputError
from floorwise.outputs import PathLike
from floorwise.policies.blend import BlendModel
from floorwise.policies.files import read_model_file, write_model_file
from floorwise.policies.forest import ForestModel
from floorwise.policies.frames import as_table
from floorwise.policies.limits import Limits
from floorwise.policies.linear import ConstantModel, LinearModel
from floorwise.policies.profile import Profile
from floorwise.policies.provenance import Advice, Training
from floorwise.policies.schema import Record

Model = Annotated[ConstantModel | LinearModel | ForestModel | BlendModel, Field(discriminator="kind")]


class Policy(Record):
    """Fitted floors as plain data. Get one from ``fit``, ``load`` or an estimator's ``policy_``.

    Attributes
    ----------
    method : str
        What kind of floors these are, such as ``constant`` or ``linear``.
    advice
        The fit's verdict (``advised``, ``verdict``, ``reason``), or None if it was never backtested.
    training
        What it was fitted on (``auction``, ``currency``, ``price_unit``, ``first_time``, ``last_time``).
    """

    method: str
    advice: Advice | None = None
    limits: Limits = Limits()
    positions: list[str] | None = None  # the names that an array's columns stand for
    model: Model
    profile: Profile | None = None
    training: Training | None = None

    @property
    def features(self) -> list[str]:
        """The columns that ``predict`` needs."""
        names = [feature.column for feature in self.model.features]
        if self.limits.unsold_value_column is not None and self.model.kind != "constant":
            names.append(self.limits.unsold_value_column)
        return list(dict.fromkeys(names))

    def predict(self, rows: Any) -> Floats:
        """Return a floor for each row.

        Parameters
        ----------
        rows : dataframe, 2-D array, sparse matrix, dict of columns, dict for one row, or list of such dicts
            Other columns are ignored. Missing values and unseen categories get a fallback.
        """
        table = as_table(rows, self.features, self.positions, count_only=self.model.kind == "constant")
        terms = Limits() if self.model.kind == "constant" else self.limits
        return self.limits.clip(self.model.floors(table, terms.unsold(table), self.limits))

    def save(self, path: PathLike) -> None:
        """Write the model file. If that fails, a file already at ``path`` stays as it was."""
        write_model_file(self, path)

    def __repr__(self) -> str:
        verdict = self.advice.verdict if self.advice else None
        return f"Policy(method={self.method!r}, features={self.features}, verdict={verdict!r})"

    __str__ = __repr__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and self.model_dump() == other.model_dump()


PolicyLike = Policy | PathLike | float


def load(path: PathLike) -> Policy:
    """Read a model file, and check all of it.

    Raises
    ------
    InputError
        If the file is missing, damaged, or from a newer floorwise.
    """
    return read_model_file(Policy, path)


def as_policy(source: PolicyLike) -> Policy:
    """Return the policy that a user named: itself, a fitted estimator, a model file, or one floor for all."""
    source = getattr(source, "policy_", source)
    if isinstance(source, Policy):
        return source
    try:
        reserve = float(source)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return load(source)  # type: ignore[arg-type]
    if not 0 <= reserve < math.inf:
        raise InputError("bad-policy", f"{source} cannot be a floor. Give a number, at least 0, or a model file.")
    return Policy(method="constant", model=ConstantModel(reserve=reserve))
