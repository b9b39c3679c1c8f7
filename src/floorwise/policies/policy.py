"""A policy: something that gives each auction a floor."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import Field

from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError
from floorwise.core.frames import as_table
from floorwise.core.notebook import as_frame, summary_html
from floorwise.core.outputs import PathLike
from floorwise.core.records import Record
from floorwise.core.words import lift_text, price
from floorwise.policies.blend import BlendModel
from floorwise.policies.forest import ForestModel
from floorwise.policies.limits import Limits
from floorwise.policies.linear import ConstantModel, LinearModel
from floorwise.policies.model_file import write_model_file
from floorwise.policies.profile import Profile
from floorwise.policies.provenance import Advice, Training
from floorwise.policies.rules import RulesModel, RuleTable

Model = Annotated[ConstantModel | LinearModel | ForestModel | BlendModel | RulesModel, Field(discriminator="kind")]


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
        if self.limits.unsold_value_column is not None and self.model.kind not in ("constant", "rules"):
            names.append(self.limits.unsold_value_column)
        return list(dict.fromkeys(names))

    def predict(self, rows: Any) -> Floats:
        """Return a floor for each row.

        Parameters
        ----------
        rows : dataframe, 2-D array, sparse matrix, dict of columns, dict for one row, or list of such dicts
            Other columns are ignored. Missing values and unseen categories get a fallback.
        """
        is_table = self.model.kind in ("constant", "rules")
        table = as_table(rows, self.features, self.positions, count_only=is_table and not self.features)
        terms = Limits() if is_table else self.limits
        return self.limits.clip(self.model.floors(table, terms.unsold(table), self.limits))

    def save(self, path: PathLike) -> None:
        """Write the model file. If that fails, a file already at ``path`` stays as it was."""
        write_model_file(self, path)

    def to_frame(self, library: str | None = None) -> Any:
        """Return a table's rules, a column for each field and then ``floor``, as a pandas or else Polars dataframe."""
        table = as_rules(self, "A dataframe").main.with_catch_all()
        rows = [
            dict(zip(table.fields, key, strict=True)) | {"floor": floor}
            for key, floor in zip(table.keys, table.floors, strict=True)
        ]
        return as_frame({"rules": rows}, "rules", library)

    def _repr_html_(self) -> str:
        facts: dict[str, object] = {"Features": ", ".join(self.features) or "none"}
        if isinstance(self.model, ConstantModel):
            facts["Floor"] = price(self.model.reserve)
        if isinstance(self.model, RulesModel):
            facts["Rules"] = len(self.model.main.keys)
        if self.training:
            facts["Fitted on"] = f"{self.training.auctions:,} {self.training.auction} auctions"
        if self.advice:
            facts["Verdict"] = f"{self.advice.verdict}, lift {lift_text(self.advice.lift, self.advice.lift_interval)}"
        return summary_html(f"Policy: {self.method}", facts)

    def __repr__(self) -> str:
        verdict = self.advice.verdict if self.advice else None
        return f"Policy(method={self.method!r}, features={self.features}, verdict={verdict!r})"

    __str__ = __repr__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and self.model_dump() == other.model_dump()


def table_policy(table: RuleTable) -> Policy:
    """Return the policy that runs one table on all traffic."""
    return Policy(method="rules", model=RulesModel(tables=[table.changed(share=1.0)]))


def as_rules(policy: Policy, purpose: str) -> RulesModel:
    """Return a policy as tables with its limits applied, or say how to fit one that ``purpose`` can use."""
    model = policy.model
    if isinstance(model, ConstantModel):
        model = RulesModel(tables=[RuleTable.constant(model.reserve)])
    if not isinstance(model, RulesModel):
        raise InputError(
            "not-a-table",
            f"{purpose} needs a table of rules, and this is a {policy.method} model. Fit a table with "
            "`floorwise fit --for TARGET` or `--method rules`; or price rows with `floorwise predict`.",
        )
    clipped = ((table, policy.limits.clip(table.prices).tolist()) for table in model.tables)
    tables = [table.changed(floors=prices[:-1], default=prices[-1]) for table, prices in clipped]
    currency = model.currency or (policy.training.currency if policy.training else None)
    return model.model_copy(update={"tables": tables, "currency": currency})
