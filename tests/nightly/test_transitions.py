"""A night's decisions. Learning and measuring are replaced by stated results, so that each rule is tested alone."""

import math
from dataclasses import replace
from types import SimpleNamespace as Stated

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from benchmarks.report_markets import ReportMarket
from floorwise.backtesting.steps import problem_of
from floorwise.backtesting.verdict import UNDECIDED, Decision
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.nightly import gathering, live_test, new_floors, upkeep
from floorwise.nightly import tonight as context
from floorwise.nightly.candidates import Candidate, SettledCandidate
from floorwise.nightly.commands import Command
from floorwise.nightly.estimates import Reaction
from floorwise.nightly.ledger import ExpectedLift
from floorwise.nightly.level import LevelOutlook
from floorwise.nightly.machine import Action, walk
from floorwise.nightly.report_night import ReportNight
from floorwise.nightly.result import Run
from floorwise.nightly.settings import Settings
from floorwise.nightly.states import (
    Held,
    LogsSeen,
    Memory,
    PriceLevels,
    Probing,
    Resting,
    Settled,
    Steady,
    TrackRecord,
    Varying,
)
from floorwise.nightly.states import Testing as InTest
from floorwise.nightly.tonight import Tonight
from floorwise.nightly.transitions import BEFORE_READING, TRANSITIONS, move_with_a_report, move_with_bids
from floorwise.policy.arms import CANDIDATE, CURRENT, as_arm
from floorwise.policy.rules import RuleTable
from floorwise.policy.seller import Seller
from floorwise.read.options import log_options
from floorwise.totals.history import History

OLD = as_arm(RuleTable.constant(1.0), CURRENT).changed(share=0.8)
NEW = RuleTable.constant(1.2)
TRIAL = as_arm(NEW, CANDIDATE).changed(share=0.1)
TESTING = [TRIAL, OLD.changed(share=0.7)]
UNMEASURED = Reaction(0.0, 1.0, 1.0)
HOUR = DAY // 24


def settings_of(**changes):
    plain = {"logs": "logs", "live": "live.csv", "target": "csv", "explore": 0.2, "log": log_options({})}
    return Settings.model_validate(plain | changes)


def week_of(count=3500, **columns):
    """A week of auctions that ends at midnight, each with two bids."""
    rng = np.random.default_rng(0)
    second, top = np.sort(rng.lognormal(0, 0.5, (count, 2)), axis=1).T
    time = pd.date_range("2026-01-01", "2026-01-08", periods=count)
    rows = pd.DataFrame({"time": time, "top_bid": top, "second_bid": second, **columns})
    return problem_of(fw.read_log(rows, auction="second-price", top="top_bid", second="second_bid"), Seller())


ARMS = np.resize([TRIAL.name, "(control)"], 3500)
WEEK = week_of(arm=ARMS, floor=np.resize([0.01, 0.0], 3500))
NOW = int(WEEK.auctions.timestamps[-1])


class Forecaster:
    """States each table's lift if bidders ignore its floor, and if they fully adjust."""

    def __init__(self, new, old=(0.0, 0.0)):
        self.lifts = {1.2: new, 1.0: old, 0.0: (0.0, 0.0)}

    def expected(self, table):
        ignore, adjust = self.lifts[table.floors[0] if table else 0.0]
        return ExpectedLift(ignore=ignore, adjust=adjust, error=0.0)


def memory_of(state=None, floors_level=None, seen_until=None, **record):
    return Memory(
        state or Steady(),
        logs=LogsSeen(seen_until),
        record=TrackRecord(**record),
        levels=PriceLevels(of_floors=floors_level),
    )


def backtest(verdict, reason="no-gain"):
    why = "As the backtest says."
    detail = Stated(findings=[Finding(reason, why, allows="keep")])
    return Stated(
        verdict=verdict,
        reason=reason,
        why=why,
        decision=Decision(verdict, reason, why),
        lift=None,
        lift_interval=None,
        detail=detail,
    )


@pytest.fixture
def stand_in(monkeypatch):
    """Replace functions that the transitions call. ``asked`` keeps the arguments that each was last given."""

    def install(**functions):
        for name, function in functions.items():

            def noting(*arguments, name=name, function=function, **options):
                install.asked[name] = (*arguments, *options.values())
                return function(*arguments, **options)

            for module in (context, gathering, live_test, new_floors, upkeep):
                if hasattr(module, name):
                    monkeypatch.setattr(module, name, noting)

    install.asked = {}
    return install


@pytest.fixture
def tonight(stand_in):
    """Return the move that follows from what is stated. Whatever is not stated is as on a quiet night."""

    def move(
        running=(OLD,),
        *,
        verdict="keep",
        hoped=None,
        candidate=True,
        by_goal=False,
        trial_lift=(-math.inf, math.inf),
        floors_lift=(-1.0, 1.0),
        reaction=UNMEASURED,
        forecaster=None,
        fault=None,
        needed=1000,
        level=None,
        jump=None,
        has_report=False,
        window=WEEK,
        recent=None,
        level_moves=False,
        settings=None,
        **memory,
    ):
        def plan_test(table, current, recent, design):
            if needed is None:
                raise InputError("bad-option", "It would lose too much.")
            arms = [Stated(share=share) for share in (0.1, 0.7, 0.2)]
            return Stated(tables=TESTING, arms=arms, lift=design.lift, auctions_needed=needed)

        result = backtest(verdict)
        stated = {
            "learn_candidate": lambda *_: Candidate(NEW, result, hoped, by_goal) if candidate else None,
            "read_test": lambda *_, **__: Stated(reason=fault, why="As the reading says."),
            "advice_of": lambda reading: Stated(blames_the_log=reading.reason is not None),
            "lift_between": lambda *_: Stated(interval=trial_lift),
            "lift_of_floors": lambda *_: Stated(interval=floors_lift),
            "reaction_of": lambda *_: reaction,
            "scenarios_of": lambda _: Stated(guide=Stated(if_gain_is_only_here=UNDECIDED)),
            "plan_test": plan_test,
        }
        stand_in(**stated)
        settings = settings_of(**(settings or {}))
        recent = recent or window

        def taken_out(recent, level, _):
            stand_in.asked["taken_out"] = level
            return recent

        levels = Stated(moves=level_moves, taken_out=taken_out)
        outlook = None if level is None else LevelOutlook(levels, 0, math.log(level))
        memory = memory_of(**memory)
        night = Tonight(window, recent, jump, [*running], memory, settings, forecaster, outlook, has_report)
        move = move_with_bids(night)
        return Stated(action=move.action, taken=move.taken, **vars(move.step))

    return move


@pytest.fixture
def in_a_test(tonight):
    def move(running=TESTING, test_since=NOW - 2 * DAY, test_resized=False, **stated):
        return tonight(running, state=InTest(test_since, test_resized), **stated)

    return move


def served(move):
    return move.action, [(table.floors[0], round(table.share, 6)) for table in move.tables]


KEPT = ("keep", [(1.0, 0.8)])
PUBLISHED = ("publish", [(1.2, 0.8)])
WAITING = ("wait", [(1.2, 0.1), (1.0, 0.7)])
STARTED = ("start-test", WAITING[1])
ENDED = ("end-test", [(1.0, 0.8)])


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({"verdict": "adopt"}, PUBLISHED),
        ({"by_goal": True, "verdict": "adopt"}, PUBLISHED),
        ({"verdict": "adopt", "candidate": False}, KEPT),
        ({"verdict": "keep"}, KEPT),
        ({"verdict": "experiment", "hoped": 0.0049}, KEPT),
        ({"verdict": "experiment", "hoped": 0.005}, STARTED),
        ({"verdict": "experiment", "hoped": 0.05, "state": Resting(NOW + 1)}, KEPT),
        ({"verdict": "experiment", "hoped": 0.05, "state": Resting(NOW)}, STARTED),
        ({"verdict": "experiment", "hoped": 0.05, "needed": None}, KEPT),
        ({"verdict": "experiment", "hoped": 0.05, "needed": 3510}, KEPT),
        ({"verdict": "experiment", "hoped": 0.05, "needed": 3490}, STARTED),
        ({"verdict": "adopt", "changed_at": NOW - 20 * HOUR + 1}, KEPT),
        ({"verdict": "adopt", "changed_at": NOW - 20 * HOUR}, PUBLISHED),
    ],
)
def test_new_floors_are_published_tested_or_passed_over(tonight, stated, expected):
    assert served(tonight(**stated)) == expected


def test_what_is_remembered_of_a_step_and_of_a_tests_start(tonight):
    assert tonight(verdict="adopt").memory == memory_of(changed_at=NOW, has_gained=True)
    assert tonight(verdict="keep").memory == Memory()
    started = tonight(verdict="experiment", hoped=0.05)
    assert (started.memory, started.why) == (Memory(InTest(NOW)), "As the backtest says.")
    assert tonight(verdict="keep", hoped=0.05).why != started.why


def test_floors_get_no_more_traffic_without_evidence(tonight):
    assert served(tonight([OLD.changed(share=0.6)])) == ("keep", [(1.0, 0.6)])
    assert served(tonight([OLD.changed(share=0.6)], verdict="adopt")) == PUBLISHED
    assert served(tonight([])) == ("keep", [])


@pytest.mark.parametrize(("daily", "control"), [(500, 0.05), (80_000, 0.03), (10**6, 0.01)])
def test_the_control_shrinks_as_traffic_grows(daily, control):
    window = Stated(auctions=WEEK.auctions, sample_share=500 / daily)
    window = type("Window", (), {"__len__": lambda _: 3500, **vars(window)})()
    night = Tonight(window, window, None, [], Memory(), settings_of(explore=None))
    assert night.control_share == control


@pytest.mark.parametrize(
    ("new", "old", "hoped", "expected"),
    [
        ((0.02, 0.1), (0.0, 0.0), 0.1, "publish"),
        ((-0.2, 0.1), (0.0, 0.0), 0.1, "start-test"),  # it loses at the lowest reaction
        ((-0.3, 0.1), (0.0, 0.0), 0.1, "keep"),  # and gains nothing at the likely one
        ((0.08, 0.14), (0.12, 0.1), 0.04, "publish"),  # it may trail today's floors, but by less than max_loss
        ((0.05, 0.17), (0.14, 0.1), 0.07, "start-test"),  # by more than that
        ((-0.035, 0.06), (0.0, 0.0), 0.06, "start-test"),  # by little, but it may lose to no floors at all
        ((-0.06, -0.02), (-0.1, -0.06), 0.04, "publish"),  # it beats today's floors at every reaction
        ((0.02, 0.02), (0.0, 0.0), 0.0009, "keep"),  # the forecast gains, and the held-out auctions do not
    ],
)
def test_a_measured_reaction_may_stand_in_for_a_test(tonight, new, old, hoped, expected):
    stated = {"verdict": "experiment", "hoped": hoped, "forecaster": Forecaster(new, old), "needed": 10}
    assert tonight(**stated, reaction=Reaction(0.25, 0.75, 1.0)).action == expected
    assert tonight(**stated).action != "publish"


@pytest.mark.parametrize(("ignore", "expected"), [(-0.03, "publish"), (-0.04, "start-test")])
def test_first_floors_must_gain_at_the_lowest_reaction(tonight, ignore, expected):
    stated = {"verdict": "experiment", "hoped": 0.1, "forecaster": Forecaster((ignore, 0.1))}
    assert tonight([], **stated, reaction=Reaction(0.25, 0.75, 1.0)).action == expected


@pytest.mark.parametrize(("needed", "expected"), [(99_000, STARTED), (103_000, KEPT)])
def test_a_test_may_be_shorter_if_all_its_arms_show_the_reaction(tonight, needed, expected):
    # An auction teaches 0.05² / (1/0.1 + 1/0.7) directly, and 29 times that from all arms: 0.2² / (1/0.8 + 1/0.2).
    stated = {"verdict": "experiment", "hoped": 0.05, "forecaster": Forecaster((0.0, 0.2), (0.0, 0.15))}
    assert served(tonight(**stated, needed=needed)) == expected
    assert served(tonight(**stated | {"forecaster": Forecaster((0.0, 0.01))}, needed=3490)) == STARTED


@pytest.mark.parametrize(
    ("trial_lift", "expected"),
    [
        ((0.001, 0.1), PUBLISHED),
        ((-0.19, 0.3), WAITING),
        ((-0.19, 0.0), WAITING),
        ((-0.5, -0.001), ENDED),
        ((-0.1545, 0.3), ("wait", [(1.2, 0.12), (1.0, 0.68)])),  # 12% of the traffic can lose under max_loss, 2%
        ((-0.01, 0.3), ("wait", [(1.2, 0.4), (1.0, 0.4)])),
        ((0.0, 0.3), ("wait", [(1.2, 0.4), (1.0, 0.4)])),
    ],
)
def test_a_running_test_is_won_lost_or_given_the_traffic_that_max_loss_allows(in_a_test, trial_lift, expected):
    move = in_a_test(trial_lift=trial_lift)
    assert served(move) == expected
    is_resized = expected != WAITING
    assert (move.memory.state == InTest(NOW - 2 * DAY, is_resized)) == (expected[0] == "wait")


def test_a_test_of_first_floors_grows_to_half_of_the_traffic(in_a_test):
    assert served(in_a_test([TRIAL], trial_lift=(-0.01, 0.3))) == ("wait", [(1.2, 0.5)])


@pytest.mark.parametrize(("lost", "days"), [(0, 7), (1, 14), (2, 28), (3, 56), (9, 56)])
def test_each_lost_test_doubles_the_wait_for_the_next(in_a_test, lost, days):
    assert in_a_test(trial_lift=(-0.5, -0.1), lost_tests=lost).memory == memory_of(
        Resting(NOW + days * DAY), lost_tests=lost + 1
    )
    assert in_a_test(trial_lift=(0.1, 0.5), lost_tests=lost).memory.record.lost_tests == 0


def test_a_test_ends_with_its_window(in_a_test):
    assert served(in_a_test(test_since=NOW - 156 * HOUR)) == ENDED
    assert served(in_a_test(test_since=NOW - 155 * HOUR)) == WAITING


def test_a_test_with_too_few_auctions_is_never_won(in_a_test):
    won = {"trial_lift": (0.1, 0.5)}
    assert served(in_a_test(**won, test_since=int(WEEK.auctions.timestamps[-400]))) == WAITING
    assert served(in_a_test(**won, test_since=int(WEEK.auctions.timestamps[-401]))) == PUBLISHED
    unserved = week_of(arm="(control)")
    assert served(in_a_test(**won, window=unserved, test_since=NOW - 7 * DAY)) == ENDED


def test_a_faulty_test_is_never_won(in_a_test):
    won = {"trial_lift": (0.1, 0.5)}
    ended = in_a_test(**won, fault="split-mismatch")
    assert (served(ended), ended.memory.state) == (ENDED, Resting(NOW + DAY))
    assert served(in_a_test(**won, fault="floors-not-enforced", test_resized=True)) == ENDED
    assert served(in_a_test(**won, fault="split-mismatch", test_resized=True)) == PUBLISHED  # the job moved the split


def test_tests_need_the_arms_column(tonight, in_a_test):
    for run, stated in ((in_a_test, {}), (tonight, {"verdict": "experiment", "hoped": 0.05})):
        with pytest.raises(InputError, match="arm"):
            run(window=week_of(), **stated)
    assert tonight([], window=week_of(), verdict="experiment", hoped=0.05).action == "start-test"


@pytest.mark.parametrize(
    ("new", "reaction", "trial_lift", "expected"),
    [
        ((0.01, 0.1), Reaction(0.2, 0.5, 0.9), (-0.19, 0.3), PUBLISHED),
        ((0.01, 0.1), UNMEASURED, (-0.19, 0.3), WAITING),
        ((0.01, 0.1), Reaction(0.2, 0.5, 0.9), (-0.19, -0.01), ENDED),  # what was measured outranks the model
        ((-0.3, -0.2), Reaction(0.2, 0.5, 0.9), (-0.19, 0.3), ENDED),
        ((-0.3, -0.2), Reaction(0.2, 0.5, 0.9), (0.0, 0.3), ENDED),
        ((-0.3, -0.2), Reaction(0.2, 0.5, 0.9), (0.01, 0.3), PUBLISHED),
        ((-0.3, -0.2), Reaction(0.2, 0.9, 1.0), (-0.19, 0.3), WAITING),  # bidders may react more than any model's
    ],
)
def test_a_measured_reaction_narrows_a_test(in_a_test, new, reaction, trial_lift, expected):
    assert served(in_a_test(forecaster=Forecaster(new), reaction=reaction, trial_lift=trial_lift)) == expected


def test_a_jump_in_prices_ends_a_test(in_a_test):
    won = {"trial_lift": (0.1, 0.5)}
    assert served(in_a_test(**won, jump=NOW - 60 * HOUR + 1)) == ENDED
    assert served(in_a_test(**won, jump=NOW - 60 * HOUR)) == PUBLISHED
    assert served(in_a_test(jump=NOW - DAY, verdict="adopt")) == PUBLISHED


def test_floors_that_earn_less_than_the_control_step_down(tonight):
    losing = {"floors_lift": (-0.1, -0.001), "has_report": True}
    move = tonight(**losing, verdict="adopt")
    assert served(move) == ("publish", [(0.8, 0.8)])
    assert move.memory == memory_of(Resting(NOW + DAY), stepped_down=NOW // DAY, changed_at=NOW)
    assert served(tonight(**losing | {"floors_lift": (-0.1, 0.0)})) == KEPT
    assert served(tonight(**losing | {"has_report": False})) == KEPT  # the bids then say more than the control does
    assert served(tonight(**losing, settings={"min_floor": 1.0})) == KEPT
    assert served(tonight([], **losing)) == ("keep", [])


@pytest.mark.parametrize(
    ("level", "stated", "floor"),
    [
        (1.1, {}, 1.1),
        (2.0, {}, 1.2),
        (0.5, {}, 0.5),
        (1.04, {}, 1.0),
        (1.1, {"changed_at": NOW - HOUR}, 1.0),
        (0.5, {"changed_at": NOW - HOUR}, 0.5),
        (1.1, {"verdict": "adopt"}, 1.1),
        (0.5, {"verdict": "adopt"}, 1.2),  # after a fall, floors that gain on the new prices come at once
        (0.5, {"verdict": "adopt", "changed_at": NOW - HOUR}, 0.5),
        (1.0, {"floors_level": math.log(2)}, 0.5),
    ],
)
def test_floors_follow_a_fall_in_prices_at_once_and_a_rise_by_steps(tonight, level, stated, floor):
    assert served(tonight(level=level, **stated))[1] == [(pytest.approx(floor, abs=0.011), 0.8)]


def test_only_a_rise_with_prices_uses_up_the_days_step(tonight):
    for level, changed_at in ((1.1, NOW), (0.5, None)):
        memory = tonight(level=level).memory
        assert (memory.record.changed_at, memory.levels.of_floors) == (changed_at, pytest.approx(math.log(level)))


def test_a_test_outlasts_a_drift_of_prices_but_not_a_fall_or_new_limits(in_a_test):
    assert served(in_a_test(level=0.9)) == served(in_a_test(level=1.1)) == WAITING
    assert served(in_a_test(level=0.5)) == ("publish", [(0.5, 0.8)])
    assert served(in_a_test(settings={"max_floor": 1.1})) == ENDED
    assert served(in_a_test([TRIAL], settings={"max_floor": 1.1})) == ("end-test", [])


def test_a_minimum_is_met_at_once_and_a_maximum_by_steps(tonight):
    assert served(tonight(settings={"min_floor": 2.0}, changed_at=NOW - HOUR)) == ("publish", [(2.0, 0.8)])
    lowered = tonight(settings={"max_floor": 0.5})
    assert (served(lowered), lowered.memory.record.changed_at) == (("publish", [(0.8, 0.8)]), NOW)
    assert served(tonight(settings={"max_floor": 0.5}, changed_at=NOW - HOUR)) == KEPT


def test_new_floors_are_learned_at_the_level_that_they_will_meet(tonight, stand_in):
    tonight(level=1.0)
    assert "taken_out" not in stand_in.asked
    tonight(level=1.0, level_moves=True)
    assert stand_in.asked["taken_out"] == 0
    tonight(level=0.5)
    assert stand_in.asked["taken_out"] == math.log(0.5)


def test_the_learner_is_told_of_a_measured_reaction_and_of_a_fall(tonight, stand_in):
    def told(*running, **stated):
        tonight(*running, **stated)
        return stand_in.asked["learn_candidate"][-2:]

    cheap = WEEK.take(WEEK.top < 1)
    assert told() == told(recent=WEEK.take(WEEK.top > 1)) == told([], recent=cheap) == (None, False)
    assert told(recent=cheap, reaction=Reaction(0.2, 0.5, 0.9)) == (0.5, True)


def test_a_day_of_evidence_counts_half_after_two_windows(in_a_test, stand_in):
    today = NOW // DAY
    in_a_test(has_report=True, forecaster=Forecaster((0.0, 0.0)), stepped_down=today - 3)
    assert stand_in.asked["reaction_of"] == ([], today, 14)
    assert stand_in.asked["lift_between"] == ([], (TRIAL.name, OLD.name), today, 14)
    assert stand_in.asked["lift_of_floors"] == ([], today - 3, today, 14)


def test_a_test_is_read_against_its_plan_unless_the_logged_floors_must_stand_in(in_a_test, stand_in):
    def read_with(**stated):
        in_a_test(**stated)
        _, naming, in_detail = stand_in.asked["read_test"]
        return naming.plan, in_detail

    assert read_with() == read_with(test_resized=True, window=week_of(arm=ARMS)) == (TESTING, False)
    assert read_with(test_resized=True, settings={"report": "night.html"}) == (None, True)


def test_a_candidate_that_the_job_did_not_start_is_no_test_of_its_own(tonight):
    assert served(tonight(TESTING, trial_lift=(0.1, 0.5))) == KEPT


def test_the_traffic_that_a_test_needs_is_stated(tonight):
    assert "about 1,000 auctions a day" in tonight(verdict="experiment", hoped=0.05, needed=7000).why


@pytest.fixture
def among_campaigns(tonight, stand_in):
    """Return the move, given the settled lift of the best floors and of a probe, each with its low end."""

    def move(best=(-0.5, -0.6), probe=(-0.5, -0.6), **stated):
        best, probe = (SettledCandidate(NEW, backtest("keep"), *lifts) for lifts in (best, probe))
        search = Stated(best=best, probes=lambda: [probe], unknown_share=1.0)
        stand_in(SettledSearch=lambda *_: search, hides_values=lambda _: False)
        return tonight(recent=replace(WEEK, campaigns=Stated()), **stated)

    return move


def test_among_campaigns_the_settled_replay_decides(among_campaigns):
    assert served(among_campaigns((0.05, 0.01), verdict="keep")) == PUBLISHED
    assert served(among_campaigns(verdict="adopt")) == KEPT
    assert served(among_campaigns(running=TESTING, state=InTest(NOW - DAY), trial_lift=(0.1, 0.5))) == ENDED


def test_the_gain_over_the_replaced_table_is_replayed_or_forecast(stand_in):
    week = week_of()

    def gain(replaced=OLD, forecaster=None, has_report=False, day=week):
        running = [NEW.changed(name="current", share=1.0 if forecaster is None else 0.5)]
        memory = memory_of(replaced=replaced)
        night = Tonight(week, week, None, running, memory, settings_of(), forecaster, has_report=has_report)
        return night.over_replaced(day)

    new, old = ((week.top >= floor) * np.maximum(week.second, floor) for floor in (1.2, 1.0))
    assert gain() == pytest.approx((1 - old.sum() / new.sum(), np.std(new - old) * math.sqrt(len(new)) / new.sum()))
    assert gain(None) is gain(has_report=True) is gain(day=replace(week, campaigns=Stated())) is None

    stand_in(reaction_of=lambda *_: Reaction(0.0, 0.5, 1.0))
    low, likely, high = 1 - 1.05 / 1.1, 1 - 1.05 / 1.15, 1 - 1.05 / 1.2
    assert gain(forecaster=Forecaster((0.2, 0.4), (0.05, 0.05))) == pytest.approx((likely, (high - low) / 2))


@pytest.fixture
def night_of(stand_in):
    """Return all that is gathered for a night's decision."""

    def gathered(problem, running=(), jump=None, settings=None, **memory):
        stand_in(update_ledger=lambda ledger, *_: ledger, last_jump=lambda _: jump)
        night = gathering.gather(problem, [*running], memory_of(**memory), settings_of(**(settings or {})))
        assert not (night.reaction.is_measured or night.has_report)
        return night

    return gathered


def test_a_night_looks_at_its_window_and_learns_from_what_followed_a_jump(night_of):
    night = night_of(week_of(169), jump=NOW - DAY, settings={"window": "2d"})  # an auction each hour
    assert (len(night.window), len(night.since_jump)) == (48, 24)


@pytest.mark.parametrize(("running", "has_gained"), [([OLD], True), ([OLD], False), ([], True)])
def test_only_floors_that_have_gained_rule_out_others_above_them(night_of, running, has_gained):
    night = night_of(week_of(), running, has_gained=has_gained)
    assert night.settings.no_other_floors == (bool(running) and has_gained)


@pytest.mark.parametrize(("tested_hours", "is_taken_over"), [(0, True), (11, True), (12, False)])
def test_the_first_night_takes_over_the_logs_floors_unless_they_are_a_tests(night_of, tested_hours, is_taken_over):
    arm = np.where(np.arange(169) >= 169 - tested_hours, TRIAL.name, "ours")
    night = night_of(week_of(169, floor=0.5, arm=arm))
    assert [table.floors[0] for table in night.running] == ([0.5] if is_taken_over else [])
    assert night.memory.record.replaced == (night.running[0] if is_taken_over else None)


def test_the_logs_floors_are_taken_over_by_the_fields_that_the_job_may_use(night_of):
    week = week_of(floor=np.resize([0.3, 0.5], 3500), shelf=np.resize(["low", "high"], 3500))
    assert night_of(week, settings={"fields": "shelf"}).running[0].used == ["shelf"]


def test_a_night_with_nothing_new_changes_no_floor():
    move = move_with_bids(gathering.gather(week_of(), [OLD], memory_of(seen_until=NOW), settings_of()))
    assert (move.action, move.step.tables) == ("nothing-new", [OLD])


@pytest.fixture
def command():
    def move(state, **asked):
        found, _ = walk(BEFORE_READING, Command(Memory(state), **asked))
        return Stated(action=found.action, taken=found.taken, memory=found.step.memory)

    return move


def report_of(days, spread):
    """Return a report that ends at NOW, whose floors vary at random up to ``spread`` times the best."""
    market = ReportMarket("second price", 0, count=8)
    market.sizes[:] = 20_000
    rng = np.random.default_rng(0)
    best = market.best_floors * market.scale
    rows = pd.concat(market.trade(np.round(best * rng.uniform(0, spread, 8), 2))[0] for _ in range(days))
    rows["date"] -= pd.Timedelta(days=days - 7)
    return fw.read_log(rows, requests="requests"), best


UNFLOORED, _ = report_of(7, 0.0)
VARIED, BEST = report_of(28, 1.5)
NO_FLOOR = RuleTable.constant(0.0)


@pytest.fixture
def with_a_report():
    """Return the move on a report. The live floors are ``live`` times the best, and there were none before the job."""

    def move(report=UNFLOORED, state=None, live=None, findings=(), settings=None, asked=None, **memory):
        report = replace(report, findings=list(findings))
        history = History.of(report)
        table = None if live is None else history.table(np.round(live * BEST, 2))
        memory = memory_of(state or Varying(), **{"replaced": NO_FLOOR} | memory)
        night = ReportNight(
            report, history, {}, table, memory, settings_of(**(settings or {})), Run(NOW, **(asked or {}))
        )
        found = move_with_a_report(night)
        step = found.step
        return Stated(
            action=found.action,
            taken=found.taken,
            memory=step.memory,
            floors=step.tables[0].predict(history.cells) if step.tables else None,
            live=night.live_floors,
            codes=[notice.code for notice in step.evidence.warnings] if step.evidence else [],
        )

    return move


SETTLE = {"asked": {"settle": True}}
SETTLED = {"report": VARIED, "state": Settled(NOW - DAY), "live": 1.0, "changed_at": NOW - DAY}
FAULTY = {"findings": [Finding("cut", "", allows="keep")]}


def test_settling_gives_floors_near_the_best(with_a_report):
    move = with_a_report(VARIED, live=0.3, **SETTLE)
    assert np.median(move.floors / BEST) == pytest.approx(1, abs=0.25)
    assert move.memory.record.changed_at == NOW


def test_settling_without_evidence_brings_back_the_old_floors_within_the_limits(with_a_report):
    assert not with_a_report(live=0.3, **SETTLE).floors.any()
    assert set(with_a_report(live=0.3, settings={"min_floor": 0.05}, **SETTLE).floors) == {0.05}


def test_a_faulty_report_is_never_settled_on(with_a_report):
    move = with_a_report(VARIED, live=0.3, **SETTLE, **FAULTY)
    assert (move.action, move.memory.state, list(move.floors)) == ("keep", Varying(), list(move.live))


def test_settled_floors_move_only_to_meet_a_limit(with_a_report):
    kept = with_a_report(**SETTLED)
    assert list(kept.floors) == list(kept.live)
    limit = round(float(np.median(kept.live)), 2)
    capped = with_a_report(**SETTLED, settings={"max_floor": limit}, seen_until=NOW)
    assert list(capped.floors) == list(np.minimum(kept.live, limit))


@pytest.mark.parametrize(("days", "live", "is_stale"), [(90, 1.0, False), (91, 1.0, True), (1, 0.4, True)])
def test_settled_floors_go_stale_with_age_or_once_others_would_earn_more(with_a_report, days, live, is_stale):
    move = with_a_report(**SETTLED | {"state": Settled(NOW - days * DAY), "live": live})
    assert (move.action, "floors-stale" in move.codes) == ("keep", is_stale)


def test_exploring_resumes_at_once_and_from_the_settled_floors(with_a_report):
    move = with_a_report(**SETTLED, seen_until=NOW, settings={"cadence": "7d"}, asked={"resume": True})
    assert (move.taken, move.action) == (("explore_again", "vary_floors"), "publish")
    guess = move.memory.state.guess.predict(History.of(VARIED).cells)
    assert np.median(guess / move.live) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize(("days", "action"), [(6, "keep"), (7, "publish")])
def test_varied_floors_change_only_as_often_as_the_cadence_allows(with_a_report, days, action):
    assert with_a_report(settings={"cadence": "7d"}, changed_at=NOW - days * DAY).action == action


WORTH_A_TEST = {"verdict": "experiment", "hoped": 0.05}
MEASURED = {"forecaster": Forecaster((0.02, 0.1)), "reaction": Reaction(0.25, 0.75, 1.0)}
#: For each row of the table: a night on which it applies, what that night reports, and the state that follows.
ROWS = {
    "roll_back": ("command", {"state": Resting(5), "rollback": True}, "rollback", Held(Resting(5))),
    "hold": ("command", {"state": Held()}, "held", Held()),
    "resume": ("command", {"state": Held(Probing(5)), "resume": True}, None, Probing(5)),
    "abandon_test": ("command", {"state": InTest(5), "is_edited": True}, None, Steady()),
    "turn_to_a_report": ("command", {"state": Steady(), "reads_a_report": True}, None, Varying()),
    "turn_to_bids": ("command", {"state": Varying()}, None, Steady()),
    "find_nothing_new": ("tonight", {"seen_until": NOW, "verdict": "adopt"}, "nothing-new", Steady()),
    "end_pause": ("tonight", {"state": Probing(NOW)}, "keep", Steady()),
    "end_outdated_test": ("in_a_test", {"settings": {"max_floor": 1.1}}, "end-test", Steady()),
    "follow_a_fall": ("tonight", {"level": 0.5}, "publish", Steady()),
    "follow_prices": ("tonight", {"level": 1.1}, "publish", Steady()),
    "meet_limits": ("tonight", {"settings": {"min_floor": 2.0}}, "publish", Steady()),
    "wait_a_day": ("tonight", {"changed_at": NOW, "verdict": "adopt"}, "keep", Steady()),
    "publish_settled_gain": ("among_campaigns", {"best": (0.05, 0.01)}, "publish", Steady()),
    "start_probe": ("among_campaigns", {"probe": (-0.001, -0.1)}, "publish", Probing(NOW + 6 * DAY)),
    "keep_floors_among_campaigns": ("among_campaigns", {}, "keep", Steady()),
    "step_down": ("in_a_test", {"floors_lift": (-0.1, -0.01), "has_report": True}, "publish", Resting(NOW + DAY)),
    "end_unserved_test": ("in_a_test", {"window": week_of(arm="x"), "test_since": 0}, "end-test", Steady()),
    "wait_for_auctions": ("in_a_test", {"test_since": NOW - HOUR}, "wait", InTest(NOW - HOUR)),
    "end_faulty_test": ("in_a_test", {"fault": "split-mismatch"}, "end-test", Resting(NOW + DAY)),
    "end_lost_test": ("in_a_test", {"trial_lift": (-0.5, -0.1)}, "end-test", Resting(NOW + 7 * DAY)),
    "publish_winner": ("in_a_test", {"trial_lift": (0.1, 0.5)}, "publish", Steady()),
    "end_undecided_test": ("in_a_test", {"test_since": NOW - 7 * DAY}, "end-test", Steady()),
    "grow_arm": ("in_a_test", {"trial_lift": (-0.01, 0.3)}, "wait", InTest(NOW - 2 * DAY, is_resized=True)),
    "wait_for_a_winner": ("in_a_test", {}, "wait", InTest(NOW - 2 * DAY)),
    "publish_gain": ("tonight", {"verdict": "adopt", "state": Resting(NOW + 1)}, "publish", Resting(NOW + 1)),
    "publish_gain_given_reaction": ("tonight", WORTH_A_TEST | MEASURED, "publish", Steady()),
    "start_test": ("tonight", WORTH_A_TEST, "start-test", InTest(NOW)),
    "keep_floors": ("tonight", {}, "keep", Steady()),
    "explore_again": (
        "with_a_report",
        SETTLED | FAULTY | {"asked": {"resume": True}},
        "keep",
        Varying(History.of(VARIED).table(np.round(BEST, 2)), resumed_at=NOW),
    ),
    "keep_floors_of_a_faulty_report": ("with_a_report", FAULTY, "keep", Varying()),
    "settle_on_the_best": ("with_a_report", SETTLE | {"report": VARIED, "live": 0.3}, "publish", Settled(NOW)),
    "settle_on_the_old": ("with_a_report", SETTLE, "publish", Settled(NOW)),
    "meet_new_limits": ("with_a_report", SETTLED | {"settings": {"max_floor": 0.5}}, "publish", Settled(NOW - DAY)),
    "find_no_new_day": ("with_a_report", {"seen_until": NOW, "changed_at": NOW - 3 * DAY}, "nothing-new", Varying()),
    "keep_settled_floors": ("with_a_report", SETTLED, "keep", Settled(NOW - DAY)),
    "wait_until_due": ("with_a_report", {"changed_at": NOW}, "keep", Varying()),
    "vary_floors": ("with_a_report", {}, "publish", Varying()),
}


@pytest.mark.parametrize("row", [transition.propose.__name__ for transition in TRANSITIONS])
def test_each_row_of_the_table(request, row):
    kind_of_night, stated, action, state = ROWS[row]
    move = request.getfixturevalue(kind_of_night)(**stated)
    assert row in move.taken
    assert (move.action, move.memory.state) == (action, state)


def test_only_the_upkeep_of_old_floors_is_published_without_a_verdict():
    unjudged = [row.propose.__name__ for row in TRANSITIONS if row.action is Action.PUBLISH and not row.verdicts]
    assert unjudged == ["follow_a_fall", "follow_prices", "meet_limits", "settle_on_the_old", "meet_new_limits"]
    assert not [row for row in TRANSITIONS if "keep" in row.verdicts]
