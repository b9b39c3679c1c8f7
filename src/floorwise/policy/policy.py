"""A policy gives each auction a floor: its model proposes a number, and the seller's terms turn that into a price.

A table of rules also runs outside floorwise, where no terms are applied. So ``as_rules`` and ``within_terms`` write
the limits into the table itself.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import AliasChoices, Field

from floorwise.auction.auctions import CONTROL
from floorwise.auction.sides import Side
from floorwise.core.arrays import Floats
from floorwise.core.columns import BIDDER, Table, fold
from floorwise.core.errors import InputError
from floorwise.core.frames import as_table
from floorwise.core.notebook import as_frame, summary_html
from floorwise.core.outputs import Output, PathLike
from floorwise.core.records import Record
from floorwise.core.words import lift_text, price
from floorwise.policy.blend import BlendModel
from floorwise.policy.foreign import ForeignModel
from floorwise.policy.forest.model import ForestModel
from floorwise.policy.linear import ConstantModel, LinearModel
from floorwise.policy.migrations import MODEL_FILE
from floorwise.policy.protection import Protection
from floorwise.policy.provenance import Advice, Profile, Training
from floorwise.policy.rules import WILDCARD, RulesModel, RuleTable
from floorwise.policy.scale import Scale
from floorwise.policy.seller import Limits, Seller, StoredSeller

Model = Annotated[
    ConstantModel | LinearModel | ForestModel | BlendModel | RulesModel | ForeignModel, Field(discriminator="kind")
]


class Policy(Record):
    """Fitted floors as plain data. Get one from ``fit``, ``load`` or an estimator's ``policy_``.

    Attributes
    ----------
    method : str
        What kind of floors these are, such as ``constant`` or ``linear``.
    features : list of str
        The columns that the floors depend on.
    advice
        The fit's verdict (``verdict``, ``reason``, ``lift``, ``lift_interval``), or None if it was never backtested.
    training
        What it was fitted on (``auction``, ``currency``, ``price_unit``, ``first_time``, ``last_time``).
    buyers : list of str, or None
        With a reserve for each buyer: those who have their own. Any other gets the common floor.

    Examples
    --------
    >>> import floorwise as fw
    >>> result = fw.fit(fw.datasets.make_bids(), auction="second-price", fields="size")
    >>> result.policy.features
    ['size']
    >>> result.policy.predict([{"size": "300x250"}, {"size": "unheard of"}]).shape
    (2,)
    """

    method: str
    advice: Advice | None = None
    seller: StoredSeller = Field(
        default=Seller(), validation_alias=AliasChoices("limits", "seller"), serialization_alias="limits"
    )
    positions: list[str] | None = None  # the names that an array's columns stand for
    model: Model
    profile: Profile | None = None
    training: Training | None = None
    buyers: list[str] | None = None
    protection: Protection | None = None

    @property
    def features(self) -> list[str]:
        """The columns that ``predict`` needs."""
        names = [feature.column for feature in self.model.features]
        if not self.is_table:
            names += self.seller.scale.columns if self.seller.scale else self.seller.columns
        names += self.seller.contracts.fields
        names += self.protection.columns if self.protection else []

        # A column may be named twice, in two spellings. The first spelling is kept, at the place of the last.
        distinct = {fold(name): name for name in reversed(names)}
        return list(reversed(distinct.values()))

    @property
    def money_columns(self) -> list[str]:
        """The features that hold money, such as an estimate or a cap."""
        named = [*self.seller.columns, *(name for table in self.tables if table.scale for name in table.scale.columns)]
        return [name for name in self.features if name in named]

    @property
    def tables(self) -> list[RuleTable]:
        """Every table of rules that it holds: as its model, or as the floors that protected rows keep."""
        own = self.model.tables if isinstance(self.model, RulesModel) else []
        return [*own, self.protection.today] if self.protection else own

    @property
    def is_table(self) -> bool:
        """Whether the floors are a table of rules, or one for all."""
        return self.model.as_tables() is not None and self.protection is None

    @property
    def rules(self) -> RulesModel | None:
        """The model, if it was made as rules: by fitting a table, or from a floors file."""
        return self.model if isinstance(self.model, RulesModel) and self.protection is None else None

    @property
    def side(self) -> Side | None:
        """Whose reserves these are, or None if they are plain numbers that could be anyone's."""
        if self.rules and self.rules.main.scale:
            return self.rules.main.side
        return self.seller.side if self.training or self.seller.basis.winner else None

    def predict(self, rows: Any) -> Floats:
        """Return a floor for each row.

        Parameters
        ----------
        rows : dataframe, 2-D array, sparse matrix, dict of columns, dict for one row, or list of such dicts
            Other columns are ignored. Missing values and unseen categories get a fallback.
        """
        table = as_table(rows, self.features, self.positions, count_only=self.is_table and not self.features)
        floors = self._floors(table)
        if self.protection:
            todays = self.protection.today.predict(table)
            # A lot that has no reserve today keeps none. A plain floor must still be within the seller's range.
            is_bound = (todays > 0) | self.seller.has_plain_floors
            todays = np.where(is_bound, self.seller.allowed(todays, table), todays)
            floors = np.where(self.protection.covers(table), floors, todays)
        return self.seller.contracts.clip(floors, table)

    def _floors(self, table: Table) -> Floats:
        """Return each row's floor under all the terms but the contracts."""
        if rules := self.model.as_tables():
            return rules.main.within(rules.main.predict(table), self.seller.limits)

        if self.buyers is not None and BIDDER in self.features:
            table = table.with_columns({BIDDER: table.categories(BIDDER).keeping(self.buyers)})
        terms = self.seller.for_learner
        numbers = self.model.floors(table, terms.fallback.values(table), terms.limits)

        scale = self.seller.scale
        if scale is None:
            return terms.limits.clip(numbers)
        return scale.prices(scale.side.inverted(numbers), table)

    def under(self, seller: Seller) -> Policy:
        """Return the policy with its floors kept to other terms. Fees change what floors earn, and never the floors."""
        seller = replace(seller, fees=self.seller.fees)
        is_plain_table = self.is_table and self.seller.scale is None
        if not is_plain_table and not _have_same_basis(self.seller.scale, seller.scale):
            raise InputError(
                "bad-option",
                "This model was not fitted with that column of estimates, caps or costs. Leave the option out, "
                "or fit again with it.",
            )

        # ``predict`` applies the seller's range to any model, and its other terms to every model but a table.
        needs_only_a_range = seller.scale is None and not seller.contracts and not self.money_columns
        if not self.is_table or needs_only_a_range:
            return self.model_copy(update={"seller": seller})

        # A table is priced by its own scale and not by the seller's, so the new terms are written into it.
        rules = as_rules(self.model_copy(update={"seller": Seller()}), "A table")
        tables = [within_terms(_on_basis(table, seller), seller) for table in rules.tables]
        return self.model_copy(update={"seller": seller, "model": rules.model_copy(update={"tables": tables})})

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model file, atomically. It replaces a file that is no model only with ``overwrite``."""
        self.model.check_is_data()
        MODEL_FILE.write(self, Output(path, overwrite))

    def to_frame(self, library: str | None = None) -> Any:
        """Return a table's rules, a column for each field and then ``floor``, as a pandas or else Polars dataframe."""
        table = as_rules(self, "A dataframe").main.with_catch_all()
        rows = [
            dict(zip(table.fields, key, strict=True)) | {table.side.words.floor: floor}
            for key, floor in zip(table.keys, table.floors, strict=True)
        ]
        return as_frame({"rules": rows}, "rules", library)

    def _repr_html_(self) -> str:
        facts: dict[str, object] = {"Features": ", ".join(self.features) or "none"}
        if rules := self.model.as_tables():
            facts |= {"Rules": len(rules.main.keys), "Default": price(rules.main.with_catch_all().default)}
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


def as_rules(policy: Policy, needed_by: str) -> RulesModel:
    """Return a policy as tables with its limits applied, or say how to fit one. ``needed_by`` opens that message."""
    model = policy.model.as_tables()
    if model is None or policy.protection:
        raise InputError(
            "not-a-table",
            f"{needed_by} needs a table of rules, and this is a {policy.method} model. Fit a table with "
            "`floorwise fit --for TARGET` or `--method rules`; or price rows with `floorwise predict`.",
        )
    tables = [within_terms(table, policy.seller) for table in model.tables]
    currency = model.currency or (policy.training.currency if policy.training else None)
    price_unit = model.price_unit or (policy.training.price_unit if policy.training else None)
    return model.model_copy(update={"tables": tables, "currency": currency, "price_unit": price_unit})


def _have_same_basis(old: Scale | None, new: Scale | None) -> bool:
    """Return whether a model's numbers mean the same on both scales."""
    if old is None or new is None:
        return old is new
    return old.multiple_of == new.multiple_of


def _on_basis(table: RuleTable, seller: Seller) -> RuleTable:
    """Return a table that also keeps to the seller's cap, and whose plain numbers are on the seller's basis."""
    scale = table.scale or Scale(winner=seller.side.winner)
    multiple_of = scale.multiple_of or seller.basis.multiple_of
    caps = [name for name in (*scale.capped_by, seller.basis.max_floor_column) if name]
    scale = scale.model_copy(update={"multiple_of": multiple_of, "capped_by": list(dict.fromkeys(caps))})
    return table.changed(scale=None if scale == Scale() else scale)


def within_terms(table: RuleTable, seller: Seller) -> RuleTable:
    """Return a table that keeps to the seller's range and contracts by itself."""
    if seller.contracts and table.scale and table.scale.columns:
        raise InputError(
            "bad-option", "Limits for each segment need a table of plain floors, and these follow a column."
        )
    return seller.contracts.bind(_within_range(table, seller.limits))


def with_control(tables: Sequence[RuleTable], seller: Seller) -> list[RuleTable]:
    """Return the arms of a test. If the seller has minimums, the traffic that they leave gets a table of just those."""
    rest = round(1 - sum(table.share for table in tables), 6)
    # The arms share one file, so the control lists its fields in their order.
    fields = max((table.fields for table in tables), key=len, default=[])
    control = within_terms(RuleTable(fields=fields, keys=[(WILDCARD,) * len(fields)], floors=[0.0]), seller)
    if rest <= 0 or not control.prices.any() or not seller.has_plain_floors:
        return list(tables)
    return [*tables, control.changed(name=CONTROL, share=rest)]


def _within_range(table: RuleTable, limits: Limits) -> RuleTable:
    """Return a table that keeps to the seller's range by itself."""
    scale = table.scale
    if scale is None or not scale.columns:
        return table.with_prices(limits.clip(table.prices).tolist())

    # The price depends on each row's columns, so the range must go into the scale.
    highest = scale.highest
    if limits.highest < math.inf:
        highest = limits.highest if highest is None else min(highest, limits.highest)
    lowest = max(scale.lowest, limits.lowest)
    return table.changed(scale=scale.model_copy(update={"lowest": lowest, "highest": highest}))


def currency_of(policy: Policy) -> str | None:
    """Return the currency that a table of floors states, or else that of the log which the policy was fitted on."""
    if policy.rules and policy.rules.currency:
        return policy.rules.currency
    return policy.training.currency if policy.training else None
