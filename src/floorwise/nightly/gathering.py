"""From the night's auctions to ``Tonight``: bringing the memory and the ledger up to date."""

from __future__ import annotations

from dataclasses import replace

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.auction.strategies import strategy_named
from floorwise.bidders.automatic.profiles import with_campaigns
from floorwise.bidders.automatic.responses import strategies_shown, with_new_days
from floorwise.bidders.registry import hides_values
from floorwise.core.dates import DAY, microseconds
from floorwise.nightly.ad_server import RevenueReport
from floorwise.nightly.candidates import Forecaster, publishable
from floorwise.nightly.ledger import RunningTables, update_ledger
from floorwise.nightly.level import forecast_level
from floorwise.nightly.settings import Settings
from floorwise.nightly.states import CampaignsSeen, Memory
from floorwise.nightly.tonight import Tonight
from floorwise.nightly.window import last_jump, with_floors
from floorwise.policy.arms import CANDIDATE, CURRENT, as_arm, in_force
from floorwise.policy.rules import RuleTable
from floorwise.replay.logged_floors import logged_table
from floorwise.replay.problem import Problem


def gather(
    problem: Problem, running: list[RuleTable], memory: Memory, settings: Settings, report: RevenueReport | None = None
) -> Tonight:
    """Return what the night decides on, given the auctions and the live file's arms.

    Auctions from before the window only fill the ledger.
    """
    problem = with_floors(problem, in_force(running))
    unchanged = Tonight(problem, problem, None, running, memory, settings)
    if not unchanged.has_new_auctions:  # their logs or the ad server's report may still have been corrected
        ledger = update_ledger(memory.ledger, problem, report, RunningTables())
        return replace(unchanged, memory=replace(memory, ledger=ledger))

    timestamps = problem.auctions.timestamps
    window = problem.take(timestamps > timestamps[-1] - microseconds(settings.window))
    window, campaigns = learn_strategies(window, memory.campaigns)
    memory = replace(memory, campaigns=campaigns)

    if not running and not memory.releases.stack:
        running = _floors_in_the_logs(window, settings)
    if memory.logs.until is None:
        memory = replace(memory, record=replace(memory.record, replaced=in_force(running)))
    if running and memory.record.has_gained:  # that gain survived any floor that the logs lack, so these lie above it
        settings = settings.model_copy(update={"no_other_floors": True})

    jump = last_jump(window)
    since_jump = window if jump is None else window.take(window.auctions.timestamps > jump)
    forecaster = Forecaster.of(since_jump)
    tonight = Tonight(window, since_jump, jump, running, memory, settings, forecaster, has_report=report is not None)

    expected = {table.name: forecaster.expected(table) for table in running} if forecaster else {}
    tables = RunningTables(expected, tonight.over_replaced)
    ledger = update_ledger(memory.ledger, replace(problem, campaigns=window.campaigns), report, tables)
    outlook, levels = forecast_level(window, memory.levels, settings)
    return replace(tonight, memory=replace(memory, ledger=ledger, levels=levels), outlook=outlook)


def learn_strategies(window: Problem, seen: CampaignsSeen) -> tuple[Problem, CampaignsSeen]:
    """Note how each campaign of unknown strategy bid, and return the window with all that this has shown."""
    may_react = window.campaigns is not None and window.campaigns.may_react
    if not (seen.strategies or may_react) or hides_values(window):
        return window, seen
    responses = with_new_days(seen.responses, window)
    learned = {name: strategy_named(word) for name, word in seen.strategies.items() if name in responses}
    learned |= strategies_shown(responses)
    strategies = {name: strategy.word for name, strategy in learned.items()}
    return with_campaigns(window, learned), CampaignsSeen(responses, strategies)


def _floors_in_the_logs(window: Problem, settings: Settings) -> list[RuleTable]:
    """Return the table that most of the last day ran on, as the one arm. The arm of a test is no such table."""
    timestamps = window.auctions.timestamps
    last_day = window.take(timestamps > timestamps[-1] - DAY).auctions
    arms = last_day.arm.levels if last_day.arm else []
    candidates = [arm for arm in arms if arm.startswith(CANDIDATE)]
    is_in_a_test = last_day.in_arms(CONTROL, NOT_FLOORED, *candidates)
    if is_in_a_test.mean() >= 1 / 2 or not last_day.floors.any():
        return []
    fields = publishable(window, None, settings) if settings.fields is None else settings.fields
    table = logged_table(window, fields)
    return [] if table is None else [as_arm(table, CURRENT)]
