"""A night's decisions. Learning and measuring are replaced by stated results, so that each rule is tested alone."""

import math
from dataclasses import replace
from types import SimpleNamespace as Stated

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from floorwise.backtesting.steps import problem_of
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.nightly import deciding
from floorwise.nightly.belief import Reaction
from floorwise.nightly.candidates import Candidate
from floorwise.nightly.ledger import ExpectedLift
from floorwise.nightly.level import LevelOutlook
from floorwise.nightly.settings import Settings
from floorwise.nightly.store import Memory
from floorwise.policy.arms import CANDIDATE, CURRENT, as_arm
from floorwise.policy.rules import RuleTable
from floorwise.policy.seller import Seller
from floorwise.read.options import log_options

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


@pytest.fixture
def stand_in(monkeypatch):
    """Replace functions that ``deciding`` calls. ``asked`` keeps the arguments that each was last given."""

    def install(**functions):
        for name, function in functions.items():

            def noting(*arguments, name=name, function=function, **options):
                install.asked[name] = (*arguments, *options.values())
                return function(*arguments, **options)

            monkeypatch.setattr(deciding, name, noting)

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

        result = Stated(verdict=verdict, why="As the backtest says.")
        stated = {
            "learn_candidate": lambda *_: Candidate(NEW, result, hoped, by_goal) if candidate else None,
            "read_test": lambda *_, **__: Stated(reason=fault, why="As the reading says."),
            "advice_of": lambda reading: Stated(is_for_a_fault=reading.reason is not None),
            "lift_between": lambda *_: Stated(interval=trial_lift),
            "lift_of_floors": lambda *_: Stated(interval=floors_lift),
            "reaction_of": lambda *_: reaction,
            "scenarios_of": lambda _: Stated(guide=Stated(if_gain_is_only_here=deciding.UNDECIDED)),
            "plan_test": plan_test,
        }
        stand_in(**stated)
        settings = settings_of(**(settings or {}))
        recent = recent or window
        night = deciding._Night(window, recent, jump, [*running], Memory(**memory), settings, forecaster, has_report)

        def taken_out(recent, level, _):
            stand_in.asked["taken_out"] = level
            return recent

        levels = Stated(moves=level_moves, taken_out=taken_out)
        return night.move(None if level is None else LevelOutlook(levels, 0, math.log(level)))

    return move


@pytest.fixture
def in_a_test(tonight):
    def move(running=TESTING, **stated):
        return tonight(running, **{"test_since": NOW - 2 * DAY} | stated)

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
        ({"by_goal": True}, PUBLISHED),
        ({"verdict": "adopt", "candidate": False}, KEPT),
        ({"verdict": "keep"}, KEPT),
        ({"verdict": "experiment", "hoped": 0.0049}, KEPT),
        ({"verdict": "experiment", "hoped": 0.005}, STARTED),
        ({"verdict": "experiment", "hoped": 0.05, "rest_until": NOW + 1}, KEPT),
        ({"verdict": "experiment", "hoped": 0.05, "rest_until": NOW}, STARTED),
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
    assert tonight(verdict="adopt").memory == Memory(changed_at=NOW, has_gained=True)
    assert tonight(verdict="keep").memory == Memory()
    started = tonight(verdict="experiment", hoped=0.05, test_resized=True)
    assert (started.memory, started.why) == (Memory(test_since=NOW), "As the backtest says.")
    assert tonight(verdict="keep", hoped=0.05).why != started.why


def test_floors_get_no_more_traffic_without_evidence(tonight):
    assert served(tonight([OLD.changed(share=0.6)])) == ("keep", [(1.0, 0.6)])
    assert served(tonight([OLD.changed(share=0.6)], verdict="adopt")) == PUBLISHED
    assert served(tonight([])) == ("keep", [])


@pytest.mark.parametrize(("daily", "control"), [(500, 0.05), (80_000, 0.03), (10**6, 0.01)])
def test_the_control_shrinks_as_traffic_grows(daily, control):
    window = Stated(auctions=WEEK.auctions, sample_share=500 / daily)
    window = type("Window", (), {"__len__": lambda _: 3500, **vars(window)})()
    night = deciding._Night(window, window, None, [], Memory(), settings_of(explore=None), None, False)
    assert night.explore == control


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
    assert move.memory.test_resized == (expected[0] == "wait" and expected != WAITING)
    assert (move.memory.test_since is None) == (expected[0] != "wait")


def test_a_test_of_first_floors_grows_to_half_of_the_traffic(in_a_test):
    assert served(in_a_test([TRIAL], trial_lift=(-0.01, 0.3))) == ("wait", [(1.2, 0.5)])


@pytest.mark.parametrize(("lost", "days"), [(0, 7), (1, 14), (2, 28), (3, 56), (9, 56)])
def test_each_lost_test_doubles_the_wait_for_the_next(in_a_test, lost, days):
    assert in_a_test(trial_lift=(-0.5, -0.1), lost_tests=lost).memory == Memory(
        lost_tests=lost + 1, rest_until=NOW + days * DAY
    )
    assert in_a_test(trial_lift=(0.1, 0.5), lost_tests=lost).memory.lost_tests == 0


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
    assert (served(ended), ended.memory.rest_until) == (ENDED, NOW + DAY)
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
    assert move.memory == Memory(rest_until=NOW + DAY, stepped_down=NOW // DAY, changed_at=NOW)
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
        assert (memory.changed_at, memory.floors_level) == (changed_at, pytest.approx(math.log(level)))


def test_a_test_outlasts_a_drift_of_prices_but_not_a_fall_or_new_limits(in_a_test):
    assert served(in_a_test(level=0.9)) == served(in_a_test(level=1.1)) == WAITING
    assert served(in_a_test(level=0.5)) == ("publish", [(0.5, 0.8)])
    assert served(in_a_test(settings={"max_floor": 1.1})) == KEPT
    assert served(in_a_test([TRIAL], settings={"max_floor": 1.1})) == ("end-test", [])


def test_a_minimum_is_met_at_once_and_a_maximum_by_steps(tonight):
    assert served(tonight(settings={"min_floor": 2.0}, changed_at=NOW - HOUR)) == ("publish", [(2.0, 0.8)])
    lowered = tonight(settings={"max_floor": 0.5})
    assert (served(lowered), lowered.memory.changed_at) == (("publish", [(0.8, 0.8)]), NOW)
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


@pytest.mark.parametrize(("is_new", "expected"), [(True, PUBLISHED), (False, KEPT)])
def test_among_campaigns_the_settled_replay_decides(tonight, stand_in, is_new, expected):
    stand_in(
        choose_floors=lambda _, current, *__: (NEW if is_new else current, "", None, {}), hides_values=lambda _: False
    )
    verdict = "keep" if is_new else "adopt"
    assert served(tonight(recent=replace(WEEK, campaigns=Stated()), verdict=verdict)) == expected


def test_the_gain_over_the_replaced_table_is_replayed_or_forecast(stand_in):
    week = week_of()

    def gain(replaced=OLD, forecaster=None, has_report=False, day=week):
        running = [NEW.changed(name="current", share=1.0 if forecaster is None else 0.5)]
        memory = Memory(replaced=replaced)
        return deciding._Night(week, week, None, running, memory, settings_of(), forecaster, has_report).over_replaced(
            day
        )

    new, old = ((week.top >= floor) * np.maximum(week.second, floor) for floor in (1.2, 1.0))
    assert gain() == pytest.approx((1 - old.sum() / new.sum(), np.std(new - old) * math.sqrt(len(new)) / new.sum()))
    assert gain(None) is gain(has_report=True) is gain(day=replace(week, campaigns=Stated())) is None

    stand_in(reaction_of=lambda *_: Reaction(0.0, 0.5, 1.0))
    low, likely, high = 1 - 1.05 / 1.1, 1 - 1.05 / 1.15, 1 - 1.05 / 1.2
    assert gain(forecaster=Forecaster((0.2, 0.4), (0.05, 0.05))) == pytest.approx((likely, (high - low) / 2))


@pytest.fixture
def night_of(monkeypatch, stand_in):
    """Return all that ``next_move`` gathers for its decision."""

    def gathered(problem, running=(), jump=None, settings=None, **memory):
        monkeypatch.setattr(deciding._Night, "move", lambda night, _: deciding.Move("", "", [], night.memory, night))
        stand_in(updated=lambda ledger, *_: ledger, last_jump=lambda _: jump)
        move = deciding.next_move(problem, [*running], Memory(**memory), settings_of(**(settings or {})))
        assert (move.reaction, move.evidence.has_report) == (None, False)
        return move.evidence

    return gathered


def test_a_night_looks_at_its_window_and_learns_from_what_followed_a_jump(night_of):
    night = night_of(week_of(169), jump=NOW - DAY, settings={"window": "2d"})  # an auction each hour
    assert (len(night.window), len(night.recent)) == (48, 24)


@pytest.mark.parametrize(("running", "has_gained"), [([OLD], True), ([OLD], False), ([], True)])
def test_only_floors_that_have_gained_rule_out_others_above_them(night_of, running, has_gained):
    night = night_of(week_of(), running, has_gained=has_gained)
    assert night.settings.no_other_floors == (bool(running) and has_gained)


@pytest.mark.parametrize(("tested_hours", "is_taken_over"), [(0, True), (11, True), (12, False)])
def test_the_first_night_takes_over_the_logs_floors_unless_they_are_a_tests(night_of, tested_hours, is_taken_over):
    arm = np.where(np.arange(169) >= 169 - tested_hours, TRIAL.name, "ours")
    night = night_of(week_of(169, floor=0.5, arm=arm))
    assert [table.floors[0] for table in night.running] == ([0.5] if is_taken_over else [])
    assert night.memory.replaced == (night.running[0] if is_taken_over else None)


def test_the_logs_floors_are_taken_over_by_the_fields_that_the_job_may_use(night_of):
    week = week_of(floor=np.resize([0.3, 0.5], 3500), shelf=np.resize(["low", "high"], 3500))
    assert night_of(week, settings={"fields": "shelf"}).running[0].used == ["shelf"]


def test_a_night_with_nothing_new_changes_no_floor():
    move = deciding.nothing_new(week_of(), [OLD], Memory(), None)
    assert (move.action, move.tables) == ("nothing-new", [OLD])
