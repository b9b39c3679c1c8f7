"""``learn``: from a problem to a policy. A fit and the nightly job both learn this way."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from sklearn.base import clone

from floorwise.auction.curve_check import check_curves
from floorwise.bidders.registry import scenarios_of
from floorwise.core.errors import InputError
from floorwise.core.prices import PriceMenu
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.buyers import learn_for_buyers
from floorwise.learn.constant import single_floor
from floorwise.learn.segment_limits import above_hidden_bids, caps_for_sales, floors_that_hide_bids
from floorwise.learn.sell_margin import limits_with_margin
from floorwise.learn.task import Learned, Task
from floorwise.learn.training import to_learn_from
from floorwise.policy.contracts import Contracts
from floorwise.policy.destination import Destination
from floorwise.policy.policy import Policy
from floorwise.replay.paired import MIN_AUCTIONS
from floorwise.replay.problem import Problem

#: The method whose result shows what a ladder of prices costs.
FREE_PRICES = "rules at free prices"


class Lesson(NamedTuple):
    """A policy; the best single floor for the same auctions; and every method to compare with, that floor first."""

    policy: Policy
    constant: Policy
    rivals: list[Policy]


def learn(problem: Problem, estimator: ReserveEstimator, destination: Destination) -> Lesson:
    """Learn floors, and the rivals that show what they are worth."""
    policy, tried, task = _with_sell_margin(problem, estimator, destination, 1.0)
    constant = single_floor(task.auctions, replace(task.seller, contracts=Contracts()))
    return Lesson(policy, constant, [constant, *tried, *_yardsticks(task, problem, estimator)])


def learn_policy(
    problem: Problem, estimator: ReserveEstimator, destination: Destination, reaction: float = 1.0
) -> Policy:
    """Learn floors alone. ``reaction`` is the share of auctions in which bidders act as the guiding scenario says."""
    return _with_sell_margin(problem, estimator, destination, reaction)[0]


def _with_sell_margin(
    problem: Problem, estimator: ReserveEstimator, destination: Destination, reaction: float
) -> tuple[Policy, Sequence[Policy], Task]:
    """Learn; and if a dip of prices would break a limit on sales, aim higher and learn again."""
    first = _within_segments(problem, estimator, destination, reaction)
    stricter = limits_with_margin(first[0], problem)
    if stricter is None:
        return first
    aiming_higher = replace(problem, seller=replace(problem.seller, limits=stricter))
    try:
        policy, tried, task = _within_segments(aiming_higher, estimator, destination, reaction)
    except InputError as error:
        if error.code != "limits-conflict":
            raise
        return first  # the other limits leave no room for a margin
    as_stated = replace(policy.seller, limits=problem.seller.limits)
    return policy.model_copy(update={"seller": as_stated}), tried, task


def _within_segments(
    problem: Problem, estimator: ReserveEstimator, destination: Destination, reaction: float
) -> tuple[Policy, Sequence[Policy], Task]:
    """Learn; and while some segments sell too seldom, cap their floors and learn again."""
    taught = _stand_in(problem, estimator, destination)
    blind_under = floors_that_hide_bids(problem)
    for is_final in (False, True, True):
        task = replace(_task(taught, estimator, destination, reaction), blind_under=blind_under)
        policy, tried = _solved(task, taught, estimator)
        caps = caps_for_sales(policy, problem, is_final) if problem.seller.limits.sell_rate_by else None
        if caps is None:
            break
        seller = taught.seller
        taught = replace(taught, seller=replace(seller, contracts=seller.contracts.with_max_floors(caps)))
    return above_hidden_bids(policy, task), tried, task


def _stand_in(problem: Problem, estimator: ReserveEstimator, destination: Destination) -> Problem:
    def pilot(part: Problem) -> Policy:
        return _solved(_task(part, estimator, destination), part, clone(estimator)).policy

    check_curves(problem.need_mechanism(), problem.auctions)
    return scenarios_of(problem).guide.stand_in(pilot)


def _task(problem: Problem, estimator: ReserveEstimator, destination: Destination, reaction: float = 1.0) -> Task:
    mechanism = problem.need_mechanism()
    if problem.seller.limits.min_click_share:
        problem = replace(problem, mechanism=mechanism.counting_clicks(problem.auctions))
    if mechanism.buyer_rule:  # each bid then has a curve of its own, and only those in memory are learned from
        problem = problem.take(slice(None))
    bid_columns = destination.bid_columns(problem) if estimator.can_price_each_bid else []
    return Task(to_learn_from(problem, bid_columns, reaction), problem.seller, destination)


def _solved(task: Task, problem: Problem, estimator: ReserveEstimator) -> Learned:
    rule = problem.need_mechanism().buyer_rule
    return estimator.learn(task) if rule is None else learn_for_buyers(task, estimator, problem.auctions.demand, rule)


def _yardsticks(task: Task, problem: Problem, estimator: ReserveEstimator) -> Iterator[Policy]:
    """Yield the floors of a freer method, for which the auctions in memory and their own columns will do."""
    if task.destination.menu(PriceMenu()).ladder and (free := estimator.off_the_ladder()):
        policy = free.learn(replace(task, destination=Destination(task.destination.field_map))).policy
        yield policy.model_copy(update={"method": FREE_PRICES})
    yardstick = estimator.yardstick()
    if yardstick is not None and len(problem) >= MIN_AUCTIONS:
        features = task.auctions.features
        features = features.only(name for name in features.columns if name in problem.columns.columns)
        yield yardstick.learn(Task(replace(task.auctions, features=features, whole=None), task.seller)).policy
