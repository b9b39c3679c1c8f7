"""``learn``: from a problem to a policy. A fit and the nightly job both learn this way.

One call of an estimator is wrapped in two loops, each of which may tighten the limits and call it again. The inner one
caps the floors of segments that sell too seldom. The outer one adds a margin to the least sell rate.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sklearn.base import clone

from floorwise.auction.curve_check import check_curves
from floorwise.bidders.registry import scenarios_of
from floorwise.core.choices import ChoiceName
from floorwise.core.errors import InputError
from floorwise.core.prices import PriceMenu
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.buyers import learn_for_buyers
from floorwise.learn.constant import single_floor
from floorwise.learn.easing import make_choices
from floorwise.learn.segment_limits import above_hidden_bids, caps_for_sales, floors_that_hide_bids
from floorwise.learn.sell_margin import limits_with_margin
from floorwise.learn.task import Easing, Learned, Task
from floorwise.learn.training import to_learn_from
from floorwise.policy.contracts import Contracts
from floorwise.policy.destination import Destination
from floorwise.policy.policy import Policy
from floorwise.replay.paired import MIN_AUCTIONS
from floorwise.replay.problem import Problem

#: The method whose result shows what a ladder of prices costs.
FREE_PRICES = "rules at free prices"
#: The most fits that a sell rate for each segment may take.
_MAX_SEGMENT_FITS = 3


class LearningResult(NamedTuple):
    """Each choice's floors; the best single floor; and every baseline to compare with, that floor first."""

    choices: dict[ChoiceName, Policy]
    constant: Policy
    baselines: list[Policy]


class _Fit(NamedTuple):
    """A policy, what eases it, the other methods that its estimator tried, and the task that it was last given."""

    policy: Policy
    eased: Easing
    baselines: Sequence[Policy]
    task: Task


def learn(
    problem: Problem, estimator: ReserveEstimator, destination: Destination, against: Policy | None = None
) -> LearningResult:
    """Learn floors, and the baselines that show what they are worth. Today's are ``against``, or the logged ones."""
    fit = _fit_with_sell_margin(problem, estimator, destination, reaction=1.0)
    constant = single_floor(fit.task.auctions, replace(fit.task.seller, contracts=Contracts()))
    baselines = [constant, *fit.baselines, *_fit_benchmarks(fit.task, problem, estimator)]
    return LearningResult(make_choices(fit.policy, fit.eased, problem, against), constant, baselines)


def learn_policy(
    problem: Problem,
    estimator: ReserveEstimator,
    destination: Destination,
    reaction: float = 1.0,
    *,
    choose: ChoiceName = "most",
    against: Policy | None = None,
) -> Policy:
    """Learn floors alone. ``reaction`` is the share of auctions in which bidders act as the guiding scenario says."""
    fit = _fit_with_sell_margin(problem, estimator, destination, reaction)
    if choose == "most":
        return fit.policy
    return make_choices(fit.policy, fit.eased, problem, against)[choose]


def learn_choices(
    problem: Problem, estimator: ReserveEstimator, destination: Destination, against: Policy | None
) -> dict[ChoiceName, Policy]:
    """Learn each choice's floors, and no baselines."""
    fit = _fit_with_sell_margin(problem, estimator, destination, reaction=1.0)
    return make_choices(fit.policy, fit.eased, problem, against)


def _fit_with_sell_margin(
    problem: Problem, estimator: ReserveEstimator, destination: Destination, reaction: float
) -> _Fit:
    """Learn; and if a dip of prices would break a limit on sales, aim higher and learn again."""
    first = _fit_with_segment_caps(problem, estimator, destination, reaction)
    stricter = limits_with_margin(first.policy, problem)
    if stricter is None:
        return first

    aiming_higher = replace(problem, seller=replace(problem.seller, limits=stricter))
    try:
        second = _fit_with_segment_caps(aiming_higher, estimator, destination, reaction)
    except InputError as error:
        if error.code != "limits-conflict":
            raise
        return first  # the other limits leave no room for a margin

    # The policy records the limits that the seller stated. The margin was only a way to meet them.
    as_stated = replace(second.policy.seller, limits=problem.seller.limits)
    return second._replace(policy=second.policy.model_copy(update={"seller": as_stated}))


def _fit_with_segment_caps(
    problem: Problem, estimator: ReserveEstimator, destination: Destination, reaction: float
) -> _Fit:
    """Learn; and while some segments sell too seldom, cap their floors and learn again."""
    training_problem = _problem_to_train_on(problem, estimator, destination)
    censoring_floors = floors_that_hide_bids(problem)

    for attempt in range(_MAX_SEGMENT_FITS):
        task = replace(
            _make_task(training_problem, estimator, destination, reaction), censoring_floors=censoring_floors
        )
        policy, eased, baselines = _run_estimator(task, training_problem, estimator)
        if not problem.seller.limits.sell_rate_by:
            break
        # The first caps are as mild as these floors allow. If a refit still falls short, the next suit any floors.
        caps = caps_for_sales(policy, problem, for_any_floors=attempt > 0)
        if caps is None:
            break
        seller = training_problem.seller
        capped = replace(seller, contracts=seller.contracts.with_max_floors(caps))
        training_problem = replace(training_problem, seller=capped)
    return _Fit(above_hidden_bids(policy, task), eased, baselines, task)


def _problem_to_train_on(problem: Problem, estimator: ReserveEstimator, destination: Destination) -> Problem:
    """Return the problem as the guiding scenario poses it, for which that scenario may ask for pilot fits."""

    def fit_pilot(part: Problem) -> Policy:
        return _run_estimator(_make_task(part, estimator, destination), part, clone(estimator)).policy

    check_curves(problem.need_mechanism(), problem.auctions)
    return scenarios_of(problem).guide.stand_in(fit_pilot)


def _make_task(problem: Problem, estimator: ReserveEstimator, destination: Destination, reaction: float = 1.0) -> Task:
    mechanism = problem.need_mechanism()
    if problem.seller.limits.min_click_share:
        problem = replace(problem, mechanism=mechanism.counting_clicks(problem.auctions))
    if mechanism.buyer_rule:  # each bid then has a curve of its own, and only those in memory are learned from
        problem = problem.take(slice(None))
    bid_columns = destination.bid_columns(problem) if estimator.can_price_each_bid else []
    return Task(to_learn_from(problem, bid_columns, reaction), problem.seller, destination)


def _run_estimator(task: Task, problem: Problem, estimator: ReserveEstimator) -> Learned:
    rule = problem.need_mechanism().buyer_rule
    if rule is None:
        return estimator.learn(task)
    return learn_for_buyers(task, estimator, problem.auctions.demand, rule)


def _fit_benchmarks(task: Task, problem: Problem, estimator: ReserveEstimator) -> Iterator[Policy]:
    """Yield the floors of less restricted methods, which show what the estimator's restrictions cost."""
    has_ladder = task.destination.menu(PriceMenu()).ladder
    at_free_prices = estimator.at_free_prices() if has_ladder else None
    if at_free_prices is not None:
        policy = at_free_prices.learn(replace(task, destination=Destination(task.destination.field_map))).policy
        yield policy.model_copy(update={"method": FREE_PRICES})

    benchmark = estimator.benchmark()
    if benchmark is not None and len(problem) >= MIN_AUCTIONS:
        # For a comparison, the auctions in memory and their own columns will do.
        features = task.auctions.features
        features = features.only(name for name in features.columns if name in problem.columns.columns)
        yield benchmark.learn(Task(replace(task.auctions, features=features, whole=None), task.seller)).policy
