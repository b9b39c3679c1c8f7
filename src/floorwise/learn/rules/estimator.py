"""``RuleReserve``."""

from __future__ import annotations

import math
import numbers
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from floorwise.auction.training import TrainingSet
from floorwise.core.columns import Categories, Column, fold, is_times
from floorwise.core.errors import InputError, suggestion
from floorwise.core.names import as_names
from floorwise.core.prebid_fields import CLOCK_FIELDS
from floorwise.core.prices import PriceMenu
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.campaigns import CampaignPrices
from floorwise.learn.forest.estimator import ForestReserve
from floorwise.learn.rules.curves import Menu
from floorwise.learn.rules.steps import Step
from floorwise.learn.rules.table import Request, choose_fields, field_columns, fit_table
from floorwise.learn.task import Solution, Task
from floorwise.policy.destination import Destination
from floorwise.policy.loading import PolicyLike, as_policy
from floorwise.policy.policy import as_rules
from floorwise.policy.scale import Scale
from floorwise.policy.steps import Steps, plain_menu, steps_text

_MOST_FIELDS = 6
_CHOSEN_FIELDS = 3  # which is as many as Prebid Server takes


@dataclass(kw_only=True, eq=False, repr=False)
class RuleReserve(ReserveEstimator):
    """A small table of rules with wildcards, matched as Prebid matches them.

    It takes the seller's limits and the ``random_state`` that every estimator does.

    Parameters
    ----------
    fields : list of str, optional
        The columns that rules may name, in the table's order. By default, the best three or fewer.
    max_rules : int
        The budget, catch-all included.
    current, max_change : policy and float, optional
        A table in force, and the share by which any context's floor may move from it.
    price_step : float or str, optional
        Every floor is a multiple of this. Floors that follow a column may have steps that grow: ``"0:10,200:20"``.
    price_ladder : list of float, optional
        Every floor is one of these, or 0.

    Attributes
    ----------
    fields_ : list of str
    policy_ : Policy
    """

    fields: Sequence[str] | str | None = None
    max_rules: int = 100
    current: PolicyLike | None = None
    max_change: float | None = None
    price_step: float | str | None = None
    price_ladder: Sequence[float] | None = None

    tells_sizes_apart: ClassVar[bool] = False
    can_price_each_bid: ClassVar[bool] = True

    def names_features(self) -> bool:
        return bool(self.fields or self.current)

    def yardstick(self) -> ReserveEstimator:
        return ForestReserve(half_life=self.half_life, random_state=self.random_state)

    def off_the_ladder(self) -> ReserveEstimator:
        return replace(self, fields=self.fields_, price_step=None, price_ladder=None)

    def _solve(self, task: Task) -> Solution:
        moved = CampaignPrices.of(task.auctions).at_todays_prices(task.auctions)
        whole = task.auctions.whole
        task = replace(task, auctions=replace(moved(task.auctions), whole=whole and whole.then(moved)))
        destination = task.destination
        request = self._request(task)
        auctions = _nameable(destination, task.auctions)
        auctions = replace(auctions, whole=auctions.whole and auctions.whole.then(partial(_nameable, destination)))
        if self.fields is None:
            destination.check_table(request.needed, request.max_rules)
            self.fields_ = choose_fields(
                auctions, destination.visible(field_columns(auctions)), _CHOSEN_FIELDS, request
            )
        else:
            self.fields_ = self._named_fields(task, request)
        return Solution("rules", destination.labelled(fit_table(auctions, self.fields_, request)))

    def _rounding(self, task: Task) -> PriceMenu | str:
        return self._menus(task)[1]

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

    def _request(self, task: Task) -> Request:
        """Return the arguments, checked."""
        auctions = task.auctions
        if auctions.features.sparse is not None:
            raise InputError("bad-feature", "Rules do not take sparse input. Give them the raw categories.")
        if not isinstance(self.max_rules, numbers.Integral) or self.max_rules < 1:
            raise InputError("bad-option", f"--max-rules is {self.max_rules!r}. Give a whole number, at least 1.")
        amounts = [
            ("max-change", self.max_change),
            ("price-step", None if isinstance(self.price_step, str) else self.price_step),
        ]
        for option, value in [*amounts, *(("price-ladder", rung) for rung in self.price_ladder or ())]:
            if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
                raise InputError("bad-option", f"--{option} has {value!r}. It must be a number, at least 0.")
        if self.price_step and self.price_ladder:
            raise InputError("bad-option", "Give --price-step or --price-ladder, but not both.")
        step = None
        if self.max_change is not None:
            if not (task.seller.scale or Scale()).is_plain:
                raise InputError(
                    "bad-option", "--max-change works only on plain floors, not on multiples or ceilings. Leave it out."
                )
            if self.current is None:
                raise InputError("bad-option", "--max-change needs the current floors. Name them with --against.")
            table = as_rules(as_policy(self.current), "--max-change").main
            names = [_column(auctions, field) if field in table.used else field for field in table.fields]
            step = Step(table.changed(fields=names), self.max_change)
        menu = Menu.of(task.limits, *self._menus(task)[0], auctions.price_unit())
        needed = tuple(
            dict.fromkeys([*(_column(auctions, name) for name in task.seller.contracts.fields), *task.needed])
        )
        blind_under = None if step else task.blind_under  # a step starts from today's floors, which may be lower
        return Request(menu, int(self.max_rules), step, needed, task.seller.contracts, blind_under)

    def _named_fields(self, task: Task, request: Request) -> list[str]:
        """The current table's fields come first, in their order, since that order decides which of its rules win."""
        names = as_names(self.fields)
        needed = [name for name in request.needed if fold(name) not in map(fold, names)]
        names = list(
            {
                fold(name): name for name in (*(request.step.current.used if request.step else ()), *needed, *names)
            }.values()
        )
        task.destination.check_table(names, int(self.max_rules))
        if len(names) > _MOST_FIELDS:
            raise InputError("bad-option", f"--fields names {len(names)} columns. Name at most {_MOST_FIELDS}.")
        return [_column(task.auctions, name) for name in names]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags


def _nameable(destination: Destination, auctions: TrainingSet) -> TrainingSet:
    """Count as missing the labels that no rule there can name."""
    columns: dict[str, Column] = {
        name: Categories.from_codes(
            column.codes, (text if destination.can_name(text) else None for text in column.levels)
        )
        for name, column in auctions.features.columns.items()
        if isinstance(column, Categories) and not all(map(destination.can_name, column.levels))
    }
    return replace(auctions, features=auctions.features.with_columns(columns))


def _column(auctions: TrainingSet, name: str) -> str:
    """Return the feature of that name."""
    names = [values for values, column in auctions.features.columns.items() if not is_times(column)]
    names += CLOCK_FIELDS if len(names) < len(auctions.features.columns) else ()
    for wanted in names:
        if fold(wanted) == fold(name):
            return wanted
    raise InputError(
        "missing-column",
        f"The field {name!r} is not among the features. {suggestion(name, names)} `floorwise audit` says why not.",
    )
