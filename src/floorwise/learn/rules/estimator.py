"""``RuleReserve``, a table of rules as a scikit-learn estimator."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from floorwise.auction.training import TrainingSet
from floorwise.core.choices import sale_bonus
from floorwise.core.columns import Categories, Column, fold, is_times
from floorwise.core.errors import InputError, suggestion
from floorwise.core.names import as_names
from floorwise.core.prebid_fields import CLOCK_FIELDS
from floorwise.core.prices import PriceMenu
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.forest.estimator import ForestReserve
from floorwise.learn.rules.bands import choose_bands, in_bands
from floorwise.learn.rules.fields import choose_fields, possible_fields
from floorwise.learn.rules.request import ChangeLimit, TableRequest
from floorwise.learn.rules.table import fit_tables
from floorwise.learn.task import Solution, Task
from floorwise.policy.destination import Destination
from floorwise.policy.loading import PolicyLike, as_policy
from floorwise.policy.policy import as_rules
from floorwise.policy.rules import RulesModel
from floorwise.policy.scale import Scale
from floorwise.policy.steps import Steps, plain_menu, steps_text

_MOST_FIELDS = 6  # each doubles the patterns of wildcards that are searched


@dataclass(kw_only=True, eq=False, repr=False)
class RuleReserve(ReserveEstimator):
    """A small table of rules with wildcards, matched as Prebid matches them.

    Parameters
    ----------
    fields : list of str, optional
        The columns that rules may name, in the table's order. By default, those that pay: at most three, or
        five for a target with room.
    max_rules : int, optional
        The budget, catch-all included. The default is 100, or more for a target with room.
    current, max_change : policy and float, optional
        A table in force, and the share by which any context's floor may move from it.
    price_step : float or str, optional
        Every floor is a multiple of this. Floors that follow a column may have steps that grow: ``"0:10,200:20"``.
    price_ladder : list of float, optional
        Every floor is one of these, or 0.
    unsold_value, unsold_value_column, min_sell_rate, min_floor, max_floor, half_life, random_state
        As in ``ConstantReserve``.

    Attributes
    ----------
    fields_ : list of str
    policy_ : Policy

    Examples
    --------
    >>> import floorwise as fw
    >>> rows = fw.read_log(fw.datasets.make_bids()).to_frame()
    >>> table = fw.RuleReserve(fields=["size"], max_rules=3).fit(rows[["size"]], rows[["top", "second"]])
    >>> list(table.policy_.to_frame().columns)
    ['size', 'floor']
    """

    fields: Sequence[str] | str | None = None
    max_rules: int | None = None
    current: PolicyLike | None = None
    max_change: float | None = None
    price_step: float | str | None = None
    price_ladder: Sequence[float] | None = None

    tells_sizes_apart: ClassVar[bool] = False
    can_price_each_bid: ClassVar[bool] = True

    def names_features(self) -> bool:
        return bool(self.fields or self.current)

    def benchmark(self) -> ReserveEstimator:
        return ForestReserve(half_life=self.half_life, random_state=self.random_state)

    def at_free_prices(self) -> ReserveEstimator:
        return replace(self, fields=self.fields_, price_step=None, price_ladder=None)

    def _solve(self, task: Task) -> Solution:
        destination = task.destination
        request = self._make_request(task)
        auctions = task.auctions.then(partial(_drop_unnameable_labels, destination))
        bands = choose_bands(task, request.change_limit.current if request.change_limit else None)
        auctions = auctions.then(partial(in_bands, bands))
        if self.fields is None:
            destination.check_table(request.needed_fields, request.max_rules)
            self.fields_ = choose_fields(auctions, destination.visible(possible_fields(auctions)), request)
        else:
            self.fields_ = self._named_fields(task, request)
        priced, other_sizes = fit_tables(auctions, self.fields_, request)
        typical_price = auctions.price_unit()

        def eased(easing: float) -> RulesModel:
            return destination.labelled(priced.with_bonus(sale_bonus(easing, typical_price)))

        chosen = priced.table
        tried = {}
        for table in other_sizes:
            size = len(table.keys)
            if size != len(chosen.keys) and size <= destination.most_rules:
                tried[f"{size:,} rules"] = destination.labelled(table)
        return Solution("rules", destination.labelled(chosen), tried, eased)

    def _rounding(self, task: Task) -> PriceMenu | str:
        _, rounding = self._menus(task)
        return rounding

    def _menus(self, task: Task) -> tuple[PriceMenu, PriceMenu | str]:
        """Return the numbers to choose among, and what to round to afterwards. A multiple is no price, and is free."""
        steps = steps_text(self.price_step, self.price_ladder)
        if steps and task.seller.scale and task.seller.scale.columns:
            try:
                Steps.of(steps)
            except ValueError as error:
                raise InputError("bad-option", f"--price-step is {self.price_step!r}: {error}.") from None
            return task.destination.menu(PriceMenu()), steps
        menu = task.destination.menu(plain_menu(self.price_step, self.price_ladder))
        return task.seller.side.split_menu(menu)

    def _make_request(self, task: Task) -> TableRequest:
        """Check the options, and return what they and the task demand of the table."""
        auctions = task.auctions
        if auctions.features.sparse is not None:
            raise InputError("bad-feature", "Rules do not take sparse input. Give them the raw categories.")
        self._check_numbers()
        change_limit = self._change_limit(task)

        choices, _ = self._menus(task)
        price_step, ladder = choices
        contract_fields = [_find_column(auctions, name) for name in task.seller.contracts.fields]
        room = task.destination.room
        return TableRequest(
            menu=PriceMenu(price_step, ladder).with_default_step(auctions.price_unit()),
            limits=task.limits,
            max_rules=int(self.max_rules or room.rules),
            most_fields=room.fields,
            change_limit=change_limit,
            needed_fields=tuple(dict.fromkeys([*contract_fields, *task.needed])),
            contracts=task.seller.contracts,
            # A limited change starts from today's floors, which may be lower.
            censoring_floors=None if change_limit else task.censoring_floors,
        )

    def _check_numbers(self) -> None:
        if self.max_rules is not None and (not isinstance(self.max_rules, numbers.Integral) or self.max_rules < 1):
            raise InputError("bad-option", f"--max-rules is {self.max_rules!r}. Give a whole number, at least 1.")
        _check_amount("max-change", self.max_change)
        if not isinstance(self.price_step, str):
            _check_amount("price-step", self.price_step)
        for rung in self.price_ladder or ():
            _check_amount("price-ladder", rung)
        if self.price_step and self.price_ladder:
            raise InputError("bad-option", "Give --price-step or --price-ladder, but not both.")

    def _change_limit(self, task: Task) -> ChangeLimit | None:
        """Return the limit that ``max_change`` sets, with the current table's fields spelled as the log spells them."""
        if self.max_change is None:
            return None
        if not (task.seller.scale or Scale()).is_plain:
            raise InputError(
                "bad-option", "--max-change works only on plain floors, not on multiples or ceilings. Leave it out."
            )
        if self.current is None:
            raise InputError("bad-option", "--max-change needs the current floors. Give them as current=.")
        table = as_rules(as_policy(self.current), "--max-change").main
        names = [_find_column(task.auctions, field) if field in table.used else field for field in table.fields]
        return ChangeLimit(task.seller.contracts.cut(table.changed(fields=names)), self.max_change)

    def _named_fields(self, task: Task, request: TableRequest) -> list[str]:
        """Return the fields that the user named, after any others that the table must have.

        The current table's fields come first, in their order, since that order decides which of its rules win.
        """
        named = as_names(self.fields)
        unnamed = [name for name in request.needed_fields if fold(name) not in map(fold, named)]
        by_folded_name = {fold(name): name for name in (*request.current_fields, *unnamed, *named)}
        names = list(by_folded_name.values())

        task.destination.check_table(names, request.max_rules)
        if len(names) > _MOST_FIELDS:
            raise InputError("bad-option", f"--fields names {len(names)} columns. Name at most {_MOST_FIELDS}.")
        return [_find_column(task.auctions, name) for name in names]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def _check_amount(option: str, value: object) -> None:
    if value is None:
        return
    if not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
        raise InputError("bad-option", f"--{option} has {value!r}. It must be a number, at least 0.")


def _drop_unnameable_labels(destination: Destination, auctions: TrainingSet) -> TrainingSet:
    """Count as missing the labels that no rule at the destination can name."""
    changed: dict[str, Column] = {}
    for name, column in auctions.features.columns.items():
        if isinstance(column, Categories) and not all(map(destination.can_name, column.levels)):
            levels = [label if destination.can_name(label) else None for label in column.levels]
            changed[name] = Categories.from_codes(column.codes, levels)
    return replace(auctions, features=auctions.features.with_columns(changed))


def _find_column(auctions: TrainingSet, name: str) -> str:
    """Return the feature of that name, as the log spells it. A time offers the clock's fields in place of itself."""
    columns = auctions.features.columns
    known = [feature for feature, column in columns.items() if not is_times(column)]
    if any(map(is_times, columns.values())):
        known += CLOCK_FIELDS
    for feature in known:
        if fold(feature) == fold(name):
            return feature
    raise InputError(
        "missing-column",
        f"The field {name!r} is not among the features. {suggestion(name, known)} `floorwise audit` says why not.",
    )
