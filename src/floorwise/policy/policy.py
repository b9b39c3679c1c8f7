"""A policy: something that gives each auction a floor."""

from __future__ import annotations

from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from floorwise.core.arrays import Floats
from floorwise.core.columns import BIDDER
from floorwise.core.errors import InputError
from floorwise.core.frames import as_table
from floorwise.core.notebook import as_frame, summary_html
from floorwise.core.outputs import PathLike
from floorwise.core.records import Record
from floorwise.core.words import lift_text, price
from floorwise.policy.blend import BlendModel
from floorwise.policy.forest import ForestModel
from floorwise.policy.linear import ConstantModel, LinearModel
from floorwise.policy.profile import Profile
from floorwise.policy.provenance import Advice, Training
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.policy.scale import Scale
from floorwise.policy.seller import Limits
from floorwise.policy.stored_file import write_model_file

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
    buyers : list of str, or None
        With a reserve for each buyer: those who have their own. Any other gets the common floor.
    """

    method: str
    advice: Advice | None = None
    limits: Limits = Limits()
    positions: list[str] | None = None  # the names that an array's columns stand for
    model: Model
    profile: Profile | None = None
    training: Training | None = None
    buyers: list[str] | None = None

    @property
    def features(self) -> list[str]:
        """The columns that ``predict`` needs."""
        names = [feature.column for feature in self.model.features]
        if not self.is_table:
            names += self.limits.scale.columns if self.limits.scale else self.limits.columns
        return list(dict.fromkeys(names))

    @property
    def is_table(self) -> bool:
        """Whether the floors are a table of rules, or one for all."""
        return self.model.kind in ("constant", "rules")

    def predict(self, rows: Any) -> Floats:
        """Return a floor for each row.

        Parameters
        ----------
        rows : dataframe, 2-D array, sparse matrix, dict of columns, dict for one row, or list of such dicts
            Other columns are ignored. Missing values and unseen categories get a fallback.
        """
        table = as_table(rows, self.features, self.positions, count_only=self.is_table and not self.features)
        if self.is_table:
            floors = self.model.floors(table, np.zeros(len(table)), self.limits)
            return (
                self.model.main.within(floors, self.limits)
                if isinstance(self.model, RulesModel)
                else self.limits.clip(floors)
            )
        if self.buyers is not None and BIDDER in self.features:
            table = table.with_columns({BIDDER: table.categories(BIDDER).keeping(self.buyers)})
        scale, limits = self.limits.scale, self.limits.for_learner
        found = self.model.floors(table, limits.unsold(table), limits)
        return limits.clip(found) if scale is None else scale.prices(scale.inverted(found), table)

    def under(self, limits: Limits) -> Policy:
        """Return the policy with its floors kept to other limits. Fees change what floors earn, and never the
        floors."""
        own = self.limits
        limits = replace(
            limits, commission=own.commission, buyers_premium=own.buyers_premium, listing_fee=own.listing_fee
        )
        scale = limits.scale
        takes_any = self.is_table and own.scale is None
        if not takes_any and (
            (scale is None) != (own.scale is None)
            or (scale and own.scale and scale.multiple_of != own.scale.multiple_of)
        ):
            raise InputError(
                "bad-option",
                "This model was not fitted with that --multiple-of, cap or cost column. Leave the option out, "
                "or fit again with it.",
            )
        if not self.is_table or scale is None:
            return self.model_copy(update={"limits": limits})
        rules = as_rules(self.model_copy(update={"limits": Limits()}), "A table")

        def scaled(table: RuleTable) -> RuleTable:
            found = table.scale or Scale(is_ceiling=scale.is_ceiling)
            caps = list(dict.fromkeys([*found.capped_by, *filter(None, [limits.max_floor_column])]))
            found = found.model_copy(update={"multiple_of": found.multiple_of or limits.multiple_of, "capped_by": caps})
            return _within(table.changed(scale=None if found == Scale() else found), limits)

        return self.model_copy(
            update={"limits": limits, "model": rules.model_copy(update={"tables": [*map(scaled, rules.tables)]})}
        )

    def save(self, path: PathLike) -> None:
        """Write the model file. If that fails, a file already at ``path`` stays as it was."""
        write_model_file(self, path)

    def to_frame(self, library: str | None = None) -> Any:
        """Return a table's rules, a column for each field and then ``floor``, as a pandas or else Polars dataframe."""
        table = as_rules(self, "A dataframe").main.with_catch_all()
        rows = [
            dict(zip(table.fields, key, strict=True)) | {"ceiling" if table.is_ceiling else "floor": floor}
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
    tables = [_within(table, policy.limits) for table in model.tables]
    currency = model.currency or (policy.training.currency if policy.training else None)
    return model.model_copy(update={"tables": tables, "currency": currency})


def _within(table: RuleTable, limits: Limits) -> RuleTable:
    """Return a table that keeps to the seller's range by itself."""
    if table.scale is not None and table.scale.columns:
        own = table.scale
        highest = limits.max_floor if own.highest is None else min(own.highest, limits.highest)
        return table.changed(
            scale=own.model_copy(update={"lowest": max(own.lowest, limits.lowest), "highest": highest})
        )
    *floors, default = limits.clip(table.prices).tolist()
    return table.changed(floors=floors, default=default)
