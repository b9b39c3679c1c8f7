"""``--protect``: new floors only for those publishers, sites or consignors who are expected to gain by them.

The evidence is cross-fitted: floors that were learned on one half of the training auctions are scored on the other.
Each value's lift is then drawn towards that of all values, by as much as its noise warrants (empirical Bayes). A value
gets new floors if its own auctions show a gain, and its lift is very likely above 0. Any other keeps today's floors,
and so does a value that the log has not seen.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np
from sklearn.base import clone

from floorwise.backtesting.evaluation import EvaluationOptions, compare
from floorwise.backtesting.learners import Learner
from floorwise.backtesting.steps import tables_for
from floorwise.bidders.registry import scenarios_of
from floorwise.core.arrays import Floats, Mask
from floorwise.core.choices import CHOICES, ChoiceName
from floorwise.core.columns import Categories, distinct_names, fold
from floorwise.core.draws import Draw
from floorwise.core.errors import InputError, suggestion
from floorwise.core.findings import Finding
from floorwise.core.progress import step
from floorwise.learn.learning import learn_choices
from floorwise.learn.rules.estimator import RuleReserve
from floorwise.policy.policy import Policy, as_rules, within_terms
from floorwise.policy.protection import PROTECTION_Z, Protection
from floorwise.policy.rules import WILDCARD, Key, RuleTable, as_values, on_same_bands
from floorwise.read.log import AuctionLog
from floorwise.replay.campaigns import places_in
from floorwise.replay.logged_floors import logged_table
from floorwise.replay.outcomes import PairedOutcomes
from floorwise.replay.pricing import winning_rules
from floorwise.replay.problem import Problem

_FEWEST_AUCTIONS = 20  # of a value that gets new floors
_FEWEST_TO_POOL = 8  # values. With fewer, they say little of each other
_LEAST_SPREAD = 0.03  # of the values' true lifts, however alike they seem


class _Sums(NamedTuple):
    """For each value: its auctions, what they earn today, their gain, and the sum of their gains' squares."""

    auctions: Floats
    baseline: Floats
    gain: Floats
    squared_gain: Floats


@dataclass(frozen=True)
class Protector:
    """Keeps today's floors for the values of a column that are not shown to gain.

    Attributes
    ----------
    against, today
        Today's floors as the baseline that was given, if one was, and as a table.
    max_rules : int
        The most rules that a protected table may have.
    """

    column: str
    learner: Learner
    against: Policy | None
    today: RuleTable
    max_rules: int

    @classmethod
    def of(
        cls, name: str, learner: Learner, log: AuctionLog, problem: Problem, against: Policy | None, budget: int | None
    ) -> Protector:
        """Check that the column can be protected, before any work is done. ``budget`` is the user's, of rules."""
        labels = [own for own, column in problem.columns.columns.items() if isinstance(column, Categories)]
        column = next((own for own in labels if fold(own) == fold(name)), None)
        if column is None:
            raise InputError(
                "missing-column",
                f"--protect names {name!r}, which is not among the log's labels. {suggestion(name, labels)} "
                "`floorwise audit` says why not.",
            )
        estimator = learner.estimator
        is_table = isinstance(estimator, RuleReserve)
        if problem.need_mechanism().buyer_rule or getattr(estimator, "max_change", None) is not None:
            raise InputError("bad-option", "--protect cannot be combined with --per-buyer or --max-change. Give one.")

        today = _todays_table(log, problem, against)
        if is_table:
            learner.destination.check_table(distinct_names([*today.used, column]), len(today.keys))
            learner.destination.check_bands(today.bands)
            if fold(column) in map(fold, today.bands):
                raise InputError("bad-option", f"Today's floors cut {column!r} into bands. Protect another column.")
            if not _fits_in_one_table(today, problem):
                raise InputError(
                    "bad-option",
                    "With --protect, today's floors and the new ones share one table, so both must be plain prices. "
                    "Give --method linear, and no option of a table.",
                )
        return cls(column, learner, against, today, budget or learner.destination.most_rules)

    def protect(self, choices: Mapping[ChoiceName, Policy], train: Problem) -> dict[ChoiceName, Policy]:
        """Return the choices, each with today's floors where it is not shown to gain on these auctions."""
        values = as_values(train.columns.categories(self.column)).levels
        sums = self._cross_fit(train, values)
        protected: dict[int, Policy] = {}
        for name, policy in choices.items():
            if id(policy) not in protected:
                gaining = list(compress(values, _expected_to_gain(sums[name])))
                protected[id(policy)] = self._only_for(policy, gaining, train)
        return {name: protected[id(policy)] for name, policy in choices.items()}

    def remark(self, policy: Policy, train: Problem) -> Finding:
        """Return a note on how many values keep today's floors under a protected policy."""
        labels = as_values(train.columns.categories(self.column)).compacted()
        outcomes = self._outcomes(policy, train)
        sums = self._sum_by_value(outcomes, labels.levels)
        return Finding(
            "protected",
            "Of the {count:,} values of {column!r}, {kept:,} keep today's {floors}, since they were not shown to gain. "
            "So does any new one.",
            {"count": len(labels.levels), "column": self.column, "kept": int((sums.squared_gain == 0).sum())},
            is_remark=True,
        )

    def _cross_fit(self, train: Problem, values: list[str]) -> dict[ChoiceName, _Sums]:
        """Return each choice's sums, from floors that did not see the auctions that they are scored on."""
        step(f"Finding out which values of {self.column} gain")
        is_first = Draw.PROTECTION_FOLDS.of(train.auctions.keys) < 1 / 2
        totals = dict.fromkeys(CHOICES, np.zeros((len(_Sums._fields), len(values))))
        if min(is_first.sum(), (~is_first).sum()) >= _FEWEST_AUCTIONS:
            for is_learned_from in (is_first, ~is_first):
                estimator = clone(self.learner.estimator)
                choices = learn_choices(train.take(is_learned_from), estimator, self.learner.destination, self.against)
                scored = train.take(~is_learned_from)
                for name, policy in choices.items():
                    totals[name] = totals[name] + np.array(self._sum_by_value(self._outcomes(policy, scored), values))
        return {name: _Sums(*total) for name, total in totals.items()}

    def _outcomes(self, policy: Policy, problem: Problem) -> PairedOutcomes:
        """Return what each auction in memory comes to, in the scenario that floors are learned from."""
        comparison = compare(policy, problem, EvaluationOptions(against=self.against), problem.time)
        return scenarios_of(problem).guide.for_comparison(comparison).outcomes(comparison)

    def _sum_by_value(self, outcomes: PairedOutcomes, values: list[str]) -> _Sums:
        labels = as_values(outcomes.part.columns.categories(self.column))
        index = places_in(values, labels)
        gain = outcomes.ours.earned - outcomes.theirs.earned
        terms = (outcomes.weight > 0, np.abs(outcomes.theirs.earned), gain, gain**2)
        return _Sums(*(np.bincount(index, term, len(values) + 1)[:-1].astype(np.float64) for term in terms))

    def _only_for(self, policy: Policy, values: list[str], train: Problem) -> Policy:
        """Return the policy with today's floors for all other values."""
        if not policy.is_table or not _fits_in_one_table(self.today, train):
            protection = Protection(column=self.column, values=values, today=self.today)
            return policy.model_copy(update={"protection": protection})

        # A table that is cut to its budget is not quite what was scored, so each value must still be seen to gain.
        values = list(filter(self.learner.destination.can_name, values))
        outcomes = self._outcomes(policy, train)
        merged = self._merge(policy, values, outcomes)
        gains = self._sum_by_value(self._outcomes(merged, train), values).gain
        if (gains >= 0).all():
            return merged
        return self._merge(policy, list(compress(values, gains > 0)), outcomes)

    def _merge(self, policy: Policy, values: list[str], outcomes: PairedOutcomes) -> Policy:
        """Return today's table with further rules, each of which names one of these values.

        Where a new rule meets one of today's, the added rule names all that either does, and so outranks today's. If
        there is not room for all, those that matter most to the policy's ``outcomes`` are kept.
        """
        new = as_rules(policy, "--protect").main.with_catch_all()
        today = within_terms(self.today, policy.seller).with_catch_all()
        new, today = on_same_bands(new, today)
        fields = distinct_names([*today.used, self.column, *new.used])
        self.learner.destination.check_table(fields, len(today.keys))
        new_keys, old_keys = (_keys_over(table, fields) for table in (new, today))
        at = list(map(fold, fields)).index(fold(self.column))

        part = outcomes.part
        labels = as_values(part.columns.categories(self.column))
        is_wanted = Protection(column=self.column, values=values, today=today).covers(part.columns)
        meetings = np.column_stack([labels.codes, winning_rules(new, part), winning_rules(today, part)])[is_wanted]
        distinct, meeting = np.unique(meetings, axis=0, return_inverse=True)
        gains = np.bincount(meeting.ravel(), (outcomes.ours.earned - outcomes.theirs.earned)[is_wanted], len(distinct))

        worth = Counter[Key]()
        floor_of: dict[Key, float] = {}
        for index in np.argsort(np.abs(gains), kind="stable"):  # where two meetings share a key, the larger prices it
            value, new_rule, old_rule = distinct[index]
            pairs = zip(new_keys[new_rule], old_keys[old_rule], strict=True)
            key = [theirs if ours == WILDCARD else ours for ours, theirs in pairs]
            key[at] = labels.levels[value]
            worth[tuple(key)] += abs(gains[index])
            floor_of[tuple(key)] = new.floors[new_rule]

        rules = dict(zip(old_keys, today.floors, strict=True))
        for added, _ in worth.most_common():
            if added in rules or len(rules) < self.max_rules:
                rules[added] = floor_of[added]
        table = RuleTable(fields=fields, keys=list(rules), floors=list(rules.values())).with_catch_all()
        model = self.learner.destination.labelled(policy.seller.contracts.bind(table, self.max_rules))
        return policy.model_copy(update={"method": "rules", "model": model})


def _keys_over(table: RuleTable, fields: list[str]) -> list[Key]:
    """Return a table's keys over these fields, however it spells them."""
    spelled = {fold(name): name for name in fields}
    return table.changed(fields=[spelled.get(fold(name), name) for name in table.fields]).keys_over(fields)


def _todays_table(log: AuctionLog, problem: Problem, against: Policy | None) -> RuleTable:
    if against is not None:
        return tables_for(against, log, "--protect").main
    if not problem.auctions.floors.any():
        return RuleTable.constant(0.0)
    table = logged_table(problem) if problem.seller.side.winner == "highest" else None
    if table is None:
        raise InputError(
            "bad-option",
            problem.words.say(
                "--protect must know today's {floors} for {auctions} to come, and the logged ones follow no table. "
                "Give their file or their column with --against."
            ),
        )
    return table


def _fits_in_one_table(today: RuleTable, problem: Problem) -> bool:
    return today.scale is None and problem.seller.has_plain_floors


def _expected_to_gain(sums: _Sums) -> Mask:
    """Mark the values whose own auctions gain, and whose lift is very likely above 0."""
    is_known = (sums.auctions >= _FEWEST_AUCTIONS) & (sums.squared_gain > 0)
    if not is_known.any():
        return is_known
    count, baseline, gain, squared_gain = (column[is_known] for column in sums)
    size = np.maximum(baseline, np.abs(gain))  # so that a value which earns next to nothing today has a finite lift
    size = np.maximum(size, np.sqrt(squared_gain))
    lift = gain / size

    # A floor wins a little often and loses much rarely. So a value that met few losses gets the usual variance.
    own_variance = (squared_gain - gain**2 / count) / size**2
    usual_variance = np.median(own_variance * count) / count
    variance = np.maximum(own_variance, usual_variance)

    mean, error = lift, np.sqrt(variance)
    if len(lift) >= _FEWEST_TO_POOL:
        common_lift, spread = _pool(lift, variance)
        own_share = spread**2 / (spread**2 + variance)
        mean = common_lift + own_share * (lift - common_lift)
        error = np.sqrt(own_share * variance)

    is_expected = is_known.copy()
    is_expected[is_known] = (lift > 0) & (mean > PROTECTION_Z * error)
    return is_expected


def _pool(lift: Floats, variance: Floats) -> tuple[float, float]:
    """Return the mean and the standard deviation of the true lifts, by the method of moments."""
    weight = 1 / (variance + _LEAST_SPREAD**2)
    mean = float(np.average(lift, weights=weight))
    between = float(np.average((lift - mean) ** 2 - variance, weights=weight))
    return mean, float(np.sqrt(max(between, _LEAST_SPREAD**2)))
