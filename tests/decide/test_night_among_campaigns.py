"""A night's choice among bidders who keep budgets, given each table's settled lift."""

from dataclasses import replace
from types import SimpleNamespace as Stated

import numpy as np
import pytest

from floorwise.auction.strategies import Strategy
from floorwise.core.dates import DAY
from floorwise.nightly import reacting
from floorwise.nightly.store import Memory
from tests.decide.test_night import NOW, WEEK, settings_of, week_of

LOSES = (-0.5, -0.6)


@pytest.fixture
def choice(monkeypatch):
    """The learner offers the tables 0, 1, 2 and so on. ``lifts`` has each one's lift and the low end of that."""

    def choose(*lifts, unknown=0.0, is_faulty=False, current="current", may_react=True, window=WEEK, **memory):
        choose.learned_from = []

        def learn_table(train, _, settings):
            choose.learned_from.append((train, settings.max_change))
            return len(choose.learned_from) - 1

        def backtest_table(table, test, *_):
            choose.judged_on = test
            lift, low = lifts[table] if table < len(lifts) else LOSES
            estimate = Stated(lift=lift, interval=(low, 1.0))
            return Stated(believed=Stated(estimate=estimate)), Stated(why="The log has a fault.")

        stated = {
            "learn_table": learn_table,
            "backtest_table": backtest_table,
            "advice_of": lambda _: Stated(is_for_a_fault=is_faulty),
            "with_allowed_features": lambda *_: window,
            "with_prices_times": lambda _, multiple: multiple,
        }
        for name, stand_in in stated.items():
            monkeypatch.setattr(reacting, name, stand_in)
        strategy = np.where(np.arange(100) < 100 * unknown, Strategy.UNKNOWN, Strategy.BUDGET)
        campaigns = Stated(strategy=strategy, may_react=may_react, at_worst=lambda: None)
        return reacting.choose_floors(replace(window, campaigns=campaigns), current, Memory(**memory), settings_of())

    return choose


@pytest.mark.parametrize(
    ("lift", "stated", "table"),
    [
        ((0.0021, -0.0099), {}, 0),
        ((0.002, 0.001), {}, "current"),
        ((0.2, -0.01), {}, "current"),  # it may lose half of max_loss
        ((0.2, 0.1), {"is_faulty": True}, "current"),
        ((None, 0.1), {}, "current"),
        ((0.2, 0.1), {"window": week_of(400)}, "current"),
        ((0.01, 0.0), {"rest_until": NOW + 1}, "current"),  # a small gain does not cut a probe short
        ((0.011, 0.0), {"rest_until": NOW + 1}, 0),
        ((0.01, 0.0), {"rest_until": NOW}, 0),
    ],
)
def test_floors_change_only_for_a_settled_gain_that_risks_little(choice, lift, stated, table):
    assert choice(lift, **stated).table == table


def test_a_gain_pays_for_earlier_probes(choice):
    assert choice((0.004, 0.0), probe_cost=0.005).notes == {"changed_at": NOW, "probe_cost": pytest.approx(0.003)}
    assert choice((0.1, 0.0), probe_cost=0.005).notes["probe_cost"] == 0


def test_a_fault_is_given_as_the_reason(choice):
    assert [choice(is_faulty=is_faulty).why == "The log has a fault." for is_faulty in (True, False)] == [True, False]


@pytest.mark.parametrize(
    ("stated", "table"),
    [
        ({}, 1),
        ({"unknown": 0.25}, "current"),
        ({"may_react": False}, "current"),
        ({"changed_at": NOW - 6 * DAY}, 1),
        ({"changed_at": NOW - 6 * DAY + 1}, "current"),
        ({"probe_cost": 0.002}, 2),
        ({"probe_cost": 0.0045}, "current"),
        ({"is_faulty": True}, "current"),
        ({"probe_cost": 0.002, "current": None}, 2),
    ],
)
def test_a_probe_is_the_longest_step_that_its_allowance_covers(choice, stated, table):
    assert choice(LOSES, (-0.004, -0.1), (-0.001, -0.1), **{"unknown": 0.26} | stated).table == table


@pytest.mark.parametrize(("lift", "cost"), [(-0.003, 0.004), (0.003, 0.001)])
def test_a_probe_is_charged_what_it_may_lose(choice, lift, cost):
    notes = choice(LOSES, (lift, -0.1), unknown=1.0, probe_cost=0.001).notes
    assert notes == {"changed_at": NOW, "rest_until": NOW + 6 * DAY, "probe_cost": pytest.approx(cost)}


@pytest.mark.parametrize(("days", "judged"), [(7, 72), (4, 48)])
def test_floors_are_judged_on_the_last_three_days_or_the_later_half(choice, days, judged):
    week = week_of(1681)  # ten auctions an hour
    window = week.take(week.auctions.timestamps >= NOW - days * DAY)
    choice(window=window)
    assert choice.judged_on.auctions.timestamps.tolist() == window.auctions.timestamps[-10 * judged :].tolist()
    assert choice.learned_from[0][0].auctions.timestamps.tolist() == window.auctions.timestamps[: -10 * judged].tolist()


def test_probes_get_ever_shorter(choice):
    choice(unknown=1.0)
    assert [max_change for _, max_change in choice.learned_from[1:]] == [0.2, 0.1]
    choice(unknown=1.0, current=None)
    assert [multiple for multiple, _ in choice.learned_from[1:]] == [0.5, 0.4, 0.3, 0.2]


@pytest.mark.parametrize(
    ("may_react", "known", "hides_values", "learned"),
    [
        (True, {}, False, {"new": "budget"}),
        (False, {"old": "fixed", "gone": "fixed"}, False, {"old": "fixed", "new": "budget"}),
        (False, {}, False, {}),
        (True, {}, True, {}),
    ],
)
def test_strategies_are_learned_only_where_bids_show_them(monkeypatch, may_react, known, hides_values, learned):
    monkeypatch.setattr(reacting, "hides_values", lambda _: hides_values)
    monkeypatch.setattr(reacting, "with_new_days", lambda *_: {"old": [], "new": []})
    monkeypatch.setattr(reacting, "strategies_shown", lambda _: {"new": Strategy.BUDGET})
    monkeypatch.setattr(reacting, "with_campaigns", lambda window, _: window)
    window = Stated(campaigns=Stated(may_react=may_react))
    assert reacting.with_learned_strategies(window, Memory(strategies=known))[1].strategies == learned
