"""``backtest`` and ``what_if``: scoring floors on a log."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from floorwise.auction.auctions import Auctions
from floorwise.backtesting.evaluation import EvaluationOptions, evaluate
from floorwise.backtesting.figures.guarantee import revenue_bound
from floorwise.backtesting.foresight import check_foresight
from floorwise.backtesting.matching import seen_before
from floorwise.backtesting.own_floors import OWN, column_policy, resolve_baseline, resolve_policy, with_column
from floorwise.backtesting.price_files import seller_of
from floorwise.backtesting.results import Backtest
from floorwise.backtesting.sources import as_log, split_options
from floorwise.backtesting.steps import check_usable, judge, problem_for, problem_of
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.names import FieldMap, as_names
from floorwise.policy.policy import Policy
from floorwise.replay.pricing import stated_prices
from floorwise.replay.problem import Problem
from floorwise.replay.replay import largest
from floorwise.replay.shocks import unseen_shock
from floorwise.replay.what_if import WhatIf

#: The column that ``what_if`` adds to the log.
_CHANGED = "the changed floors"


def backtest(
    policy: Any,
    log: Any,
    *,
    against: Any = None,
    field_map: FieldMap = None,
    max_bid: float | None = None,
    prices: float = 1.0,
    by: str | None = None,
    held_out: bool = False,
    **options: Any,
) -> Backtest:
    """Score a policy on a log, and say whether to adopt it.

    Parameters
    ----------
    policy : Policy, path of a model or floors file, one floor for all, or your own floors
        Those may be the name of a column of the log; an array with a floor for each auction or each row; a dataframe
        of rules, or of auction ids, with a column ``floor``; or a function from a dataframe of features to floors.
    log : AuctionLog, or anything that ``read_log`` takes
        Auctions that the policy was not fitted on. If it was, the verdict cannot be ``adopt``.
    against : as ``policy``, optional
        What runs today. The default is the logged floors if there are any, else no reserve.
    field_map : dict, optional
        Which column holds each field of a floors file, such as ``{"site": "domain"}``.
    max_bid : float, optional
        A limit that no bid can pass, known beforehand. With it, the result has a ``bound``.
    prices : float
        What every bid and logged floor is multiplied by first, such as 0.7 for a fall of 30%.
    by : str, optional
        The column each of whose values gets an entry in ``segments``.
    held_out : bool
        Your word that your own floors were not fitted on these auctions, where they look as if they had been.
    **options
        The seller's terms, as in ``fit``, which take the place of those that the policy was fitted under. For a file
        or a dataframe, also the options of ``read_log``.

    Returns
    -------
    Backtest
        The ``verdict``, the ``lift`` with its interval, and the breakdowns.

    Examples
    --------
    >>> import floorwise as fw
    >>> log = fw.read_log(fw.datasets.make_bids(), auction="second-price")
    >>> fw.backtest(0.5, log).verdict
    'adopt'
    >>> fw.backtest(50, log, against=0.5).verdict
    'keep'
    """
    reading, terms = split_options(options, backtest)
    log = as_log(log, reading, terms, policy=policy, against=against, field_map=field_map, codes=as_names(by))
    check_usable(log)
    chosen, log = resolve_policy(policy, log, field_map, "your floors")
    baseline, log = resolve_baseline(against, log, field_map)

    problem = problem_for(chosen, log, seller_of(terms, log.terms))
    problem = problem.noting(seen_before(chosen, log))
    if chosen.method == OWN:  # such floors have no record of what they were trained on
        problem = problem.noting(check_foresight(chosen, problem, held_out))
    chosen = chosen.under(problem.seller)
    if prices != 1:
        problem = _with_prices_times(problem, prices)

    bound = None if max_bid is None else revenue_bound(chosen, problem, max_bid)
    if isinstance(bound, Finding):  # the reason why no bound applies
        problem = problem.noting([bound])
        bound = None

    shock = unseen_shock(scored=problem.auctions, known=problem.auctions)
    evaluation = evaluate(chosen, problem, EvaluationOptions(against=baseline, shock=shock, by=by))
    return replace(judge(evaluation), bound=bound)


def _with_prices_times(problem: Problem, multiple: float) -> Problem:
    """Return the problem with every bid and logged floor multiplied."""
    if not 0 < multiple < math.inf or problem.seller.side.capabilities.reserve_is_ceiling:
        raise InputError("bad-option", f"--prices is {multiple}. It takes a number above 0, and a seller's log.")
    return replace(problem, dataset=problem.dataset.then(lambda part: part.with_prices_times(multiple)))


def what_if(
    log: Any,
    times: float,
    *,
    only: Mapping[str, Any] | None = None,
    against: Any = None,
    field_map: FieldMap = None,
    by: str | None = None,
    **options: Any,
) -> Backtest:
    """Score today's floors multiplied by a number, against today's floors as they are.

    Parameters
    ----------
    log : AuctionLog, or anything that ``read_log`` takes
    times : float
        Such as 1.1 for floors that are 10% higher.
    only : dict, optional
        Where floors change, such as ``{"device": "phone"}``. A list stands for any of its values. The lift is still
        that of all the auctions, and ``segments`` has that of each value.
    against, field_map, by, **options
        As in ``backtest``. Today's floors are ``against``, or else those in the log. Limits such as
        ``min_floor`` hold for the floors that change, and what they earn or cost is part of the lift.

    Returns
    -------
    Backtest
        Its ``lift`` is that of the changed floors over today's.

    Examples
    --------
    >>> import floorwise as fw
    >>> log = fw.read_log(fw.datasets.make_bids(), auction="second-price")
    >>> fw.what_if(log, 2, only={"device": "phone"}, against=0.2).lift > 0
    True
    """
    reading, terms = split_options(options, what_if)
    log = as_log(log, reading, terms, against=against, field_map=field_map, codes=[*(only or ()), *as_names(by)])
    check_usable(log)
    baseline, log = resolve_baseline(against, log, field_map)
    if baseline is None and not log.auctions.had_reserve.any():
        raise InputError(
            "missing-against", f"{log.name} has no floors to change. Name today's with --against or --floor."
        )
    change = WhatIf.of(times, only or {}, log.columns)
    seller = seller_of(terms, log.terms)
    problem = problem_of(log, seller) if baseline is None else problem_for(baseline, log, seller)
    problem = _with_changed_floors(problem, baseline, change)

    if not by and only:
        by = next(iter(only))
    shock = unseen_shock(scored=problem.auctions, known=problem.auctions)
    setup = EvaluationOptions(against=baseline, shock=shock, by=by or None, change=change)
    policy = column_policy(_CHANGED, problem.seller.side)
    return judge(evaluate(policy, problem, setup))


def _with_changed_floors(problem: Problem, baseline: Policy | None, change: WhatIf) -> Problem:
    """Return the problem with a column that holds each auction's floor after the change."""
    empty = problem.emptied()  # the function below may be sent to another process, so it must hold no auctions

    def add_column(part: Auctions) -> Auctions:
        posed = empty.with_auctions(part)
        today = part.stated_floors if baseline is None else largest(list(stated_prices(baseline, posed))).floors
        return with_column(_CHANGED, change.prices(today, part.columns, posed.seller), part)

    return replace(problem, dataset=problem.dataset.then(add_column))
