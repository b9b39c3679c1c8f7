"""A night's choice among bidders who keep budgets, given each table's settled lift."""

from dataclasses import replace
from types import SimpleNamespace as Stated

import numpy as np
import pytest

from floorwise.auction.strategies import Strategy
from floorwise.core.dates import DAY
from floorwise.nightly import candidates, gathering
from floorwise.nightly import tonight as context
from floorwise.nightly.states import CampaignsSeen, Probing
from floorwise.nightly.transitions import move_with_bids
from floorwise.policy.rules import RuleTable
from tests.nightly.test_transitions import NOW, OLD, WEEK, backtest, memory_of, settings_of, week_of

LOSES = (-0.5, -0.6)
FIRST_FLOOR = 10  # the floor of table 0


@pytest.fixture
def choice(monkeypatch):
    """The learner offers the tables 0, 1, 2 and so on. ``lifts`` has each one's lift and the low end of that."""

    def choose(*lifts, unknown=0.0, is_faulty=False, current="current", may_react=True, window=WEEK, **memory):
        choose.learned_from = []

        def learn_table(train, _, settings):
            choose.learned_from.append((train, settings.max_change))
            return RuleTable.constant(FIRST_FLOOR + len(choose.learned_from) - 1)

        def backtest_table(table, test, *_):
            choose.judged_on = test
            number = round(table.floors[0] - FIRST_FLOOR)
            lift, low = lifts[number] if number < len(lifts) else LOSES
            estimate = Stated(lift=lift, interval=(low, 1.0))
            return Stated(believed=Stated(estimate=estimate)), backtest(
                "keep", "replay-mismatch" if is_faulty else "no-gain"
            )

        stated = {
            "learn_table": learn_table,
            "backtest_table": backtest_table,
            "with_allowed_features": lambda *_: window,
            "with_prices_times": lambda _, multiple: multiple,
        }
        for name, stand_in in stated.items():
            monkeypatch.setattr(candidates, name, stand_in)
        monkeypatch.setattr(context, "hides_values", lambda _: False)
        strategy = np.where(np.arange(100) < 100 * unknown, Strategy.UNKNOWN, Strategy.BUDGET)
        campaigns = Stated(strategy=strategy, may_react=may_react, at_worst=lambda: None)
        problem = replace(window, campaigns=campaigns)
        running = [OLD] if current else []
        move = move_with_bids(context.Tonight(window, problem, None, running, memory_of(**memory), settings_of()))
        table = round(move.step.tables[0].floors[0] - FIRST_FLOOR) if move.action == "publish" else current
        return Stated(table=table, why=move.step.why, memory=move.step.memory)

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
        ((0.01, 0.0), {"state": Probing(NOW + 1)}, "current"),  # a small gain does not cut a probe short
        ((0.011, 0.0), {"state": Probing(NOW + 1)}, 0),
        ((0.01, 0.0), {"state": Probing(NOW)}, 0),
    ],
)
def test_floors_change_only_for_a_settled_gain_that_risks_little(choice, lift, stated, table):
    assert choice(lift, **stated).table == table


def test_a_gain_pays_for_earlier_probes(choice):
    assert choice((0.004, 0.0), probe_cost=0.005).memory == memory_of(
        changed_at=NOW, has_gained=True, probe_cost=pytest.approx(0.003)
    )
    assert choice((0.1, 0.0), probe_cost=0.005).memory.record.probe_cost == 0


def test_a_fault_is_given_as_the_reason(choice):
    assert [choice(is_faulty=is_faulty).why == "As the backtest says." for is_faulty in (True, False)] == [True, False]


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
    memory = choice(LOSES, (lift, -0.1), unknown=1.0, probe_cost=0.001).memory
    assert memory == memory_of(Probing(NOW + 6 * DAY), changed_at=NOW, probe_cost=pytest.approx(cost))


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
    monkeypatch.setattr(gathering, "hides_values", lambda _: hides_values)
    monkeypatch.setattr(gathering, "with_new_days", lambda *_: {"old": [], "new": []})
    monkeypatch.setattr(gathering, "strategies_shown", lambda _: {"new": Strategy.BUDGET})
    monkeypatch.setattr(gathering, "with_campaigns", lambda window, _: window)
    window = Stated(campaigns=Stated(may_react=may_react))
    assert gathering.learn_strategies(window, CampaignsSeen(strategies=known))[1].strategies == learned
