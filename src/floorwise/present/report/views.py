"""What a report says: its words and tables, and the figures that its charts draw."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from floorwise.backtesting.figures.baselines import Method
from floorwise.backtesting.figures.breakdown import ScenarioResult
from floorwise.backtesting.figures.money import Traffic
from floorwise.backtesting.figures.statement import Segment, at_each_end
from floorwise.backtesting.results import Backtest
from floorwise.core.words import Words, amount, period_text, price, unit
from floorwise.experiments.jobs import Reading
from floorwise.experiments.measurement import LiveTest
from floorwise.policy.changes import Change
from floorwise.present.seasons import season_lines
from floorwise.read.audit import audit_facts

View = dict[str, Any]
_ADVICE = {
    "adopt": "Adopt these {floors}",
    "keep": "Keep the {floors} that you have",
    "experiment": "Test these {floors} live first",
}

# How much a page shows.
_MOST_DAYS = 400
_MOST_ARMS = 8
_MOST_AUDIT_FACTS = 100
_MOST_NOTICES = 50
_SEGMENTS_AT_EACH_END = 7


def backtest_view(result: Backtest, methods: Sequence[Method] = ()) -> View:
    """Describe a backtest, and the methods that its fit compared."""
    detail = result.detail
    words = detail.words
    lifts = [_scenario_card(case.phrase.capitalize(), case, result) for case in result.headlines]
    if not lifts:
        lifts = [_scenario_card(f"Lift over {result.baseline_in_words}", detail.replayed, result)]
    if not methods and detail.inferred is None:
        methods = _against_best_constant(result)

    replayed = (detail.leading or detail.replayed).phrase if result.scenarios else ""
    condition = f", {detail.broken_down.phrase}" if result.scenarios else ""
    inferred = detail.inferred.phrase if detail.inferred else ""
    blind = (words.say("Scored {auctions} that are blind"), f"{result.scope.blind_share:.1%}")
    return _common_view(result, words, [*audit_facts(detail.audit), blind]) | {
        "advice": words.say(_ADVICE[result.decision.verdict]),
        "lifts": lifts,
        "rests_on": list(_rests_on(result)),
        "methods": methods,
        "buyers": result.breakdown.buyers,
        "campaigns": result.breakdown.campaigns,
        "segments_note": f"The large segments that gain most and least money{condition}.",
        "replayed": replayed,
        "inferred": inferred,
        "outcomes": result.breakdown.outcomes,
        "seasons": list(season_lines(result)),
        "statements": _at_each_end(result),
        "currency": result.scope.currency,
        "multiple_of": result.benchmarks.multiple_of,
        "rules": _rules(result),
        "rules_title": "The rules",
        "charts": _charts(result, replayed, inferred),
    }


def _against_best_constant(result: Backtest) -> list[Method]:
    """Return the comparison to show where no fit compared methods."""
    gain = result.gain
    constant = result.benchmarks.constant_revenue
    constant_lift = constant / gain.baseline_revenue - 1 if gain.baseline_revenue else None
    return [
        Method("best constant, with hindsight", constant, constant_lift),
        Method(result.detail.words.say("these {floors}"), gain.revenue, gain.lift),
    ]


def _rests_on(result: Backtest) -> Iterator[str]:
    """Yield the sentences that say what a backtest's lift rests on."""
    say = result.detail.words.say
    scope = result.scope
    gain = result.gain
    shown = result.scenarios[0] if result.scenarios else result.detail.replayed
    yield say(
        "A replay of {count:,} {kind} {auctions}{period}, against {baseline}.",
        count=scope.test_auctions,
        kind=scope.auction,
        period=period_text(scope.first_time, scope.last_time),
        baseline=result.baseline_in_words,
    )
    others = [case for case in result.scenarios if case.name != result.detail.replayed.name]
    yield from dict.fromkeys(case.basis for case in others or [shown])
    yield say(
        "{Revenue} per {auction} goes from {before} to {after}, in {unit}, and the share {sold} from {old_rate:.1%} to "
        "{new_rate:.1%}{condition}.",
        before=price(shown.baseline_revenue),
        after=price(shown.revenue),
        unit=unit(scope.currency, scope.price_unit),
        old_rate=gain.baseline_sell_rate,
        new_rate=shown.sell_rate,
        condition=f", {shown.phrase}" if result.scenarios else "",
    )
    if result.aside:
        yield result.aside
    if scope.replay_check:
        yield say(
            "Under the logged {floors}, the replay {agrees}.", agrees=scope.replay_check.summary(result.detail.words)
        )


def _rules(result: Backtest) -> list[View]:
    """List the rules that earn most first, and at the end those of the current table that are gone."""
    moved = {change.rule: change for change in result.detail.changes}
    used = sorted(result.table_use.rules, key=lambda use: -use.revenue_share)
    removed = [change for change in result.detail.changes if change.change == "removed"]
    return [*(asdict(use) | _change(moved.get(use.rule)) for use in used), *map(_changed_rule, removed)]


def _charts(result: Backtest, replayed: str, inferred: str) -> View:
    say = result.detail.words.say
    multiple_of = result.benchmarks.multiple_of
    if multiple_of:
        axis = say("{Floor}, as a multiple of '{column}'", column=multiple_of)
    else:
        axis = say("{Floor}, in {unit}", unit=unit(result.scope.currency, result.scope.price_unit))
    line = replayed.capitalize() or say("One {floor} for all")
    return {
        "labels": [axis, say("{Revenue} per {auction}"), say("{Sell_rate}"), line, inferred.capitalize()],
        "curves": [asdict(curve) for curve in result.detail.curves],
        "days": [] if result.detail.leading else [asdict(day) for day in result.breakdown.days[-_MOST_DAYS:]],
        "segments": [asdict(segment) for segment in _at_each_end(result)],
        "price_changes": [asdict(change) for change in result.seasons.price_changes if change.lift is not None],
    }


def _at_each_end(result: Backtest) -> list[Segment]:
    return at_each_end(
        (segment for segment in result.breakdown.segments if segment.lift is not None), _SEGMENTS_AT_EACH_END
    )


def experiment_view(result: Reading) -> View:
    """Describe a live test."""
    say = result.words.say
    test = result.test
    advice = {"adopt": f"Roll out {test.best}", "keep": say(_ADVICE["keep"]), "experiment": "Let the test run"}
    rests_on = [
        say(
            "A live test on {count:,} {auctions}{period}, {unsold} ones included, so bidders' reactions are in it.",
            count=test.auctions,
            period=period_text(test.first_time, test.last_time),
        ),
        "The intervals hold for all arms together, however often the test is read.",
    ]
    if test.price_unit:
        rests_on.append("The money is what that lift comes to on all of this traffic.")

    days = []
    for day in result.detail.days:
        arms = day["arms"][1:]
        days.append({"day": day["day"], "arms": [asdict(arm) for arm in arms[:_MOST_ARMS]]})
    segments = [asdict(arm) | {"name": name} for name, arm in result.best_by_segment if arm.lift is not None]
    return _common_view(result, result.words, audit_facts(result.audit)) | {
        "advice": advice[result.decision.verdict],
        "lifts": [
            _lift_card(f"{test.best} over {test.baseline}", test, test.baseline_revenue, test.traffic, test.currency)
        ],
        "rests_on": rests_on,
        "arms": test.arms,
        "control": test.control,
        "segments_note": f"{test.best} over {test.baseline}, in the largest segments.",
        "rules": [_changed_rule(change) for change in result.detail.next_floors],
        "rules_title": say("The {floors} to test next"),
        "charts": {"arm_days": days, "segments": segments},
    }


def _common_view(result: Backtest | Reading, words: Words, audit: list[tuple[str, Any]]) -> View:
    return {
        "words": words.terms,
        "verdict": result.decision.verdict,
        "why": result.decision.why,
        "unit": unit(result.currency, result.price_unit),
        "segment_column": result.segment_column,
        "audit": audit[:_MOST_AUDIT_FACTS],
        "warnings": result.warnings[:_MOST_NOTICES],
        "notes": result.notes[:_MOST_NOTICES],
    }


def _scenario_card(title: str, case: ScenarioResult, result: Backtest) -> View:
    """Describe a scenario's lift, which is over what the baseline earns in that same scenario."""
    return _lift_card(title, case, case.baseline_revenue, result.detail.traffic, result.scope.currency)


def _lift_card(
    title: str, figures: ScenarioResult | LiveTest, baseline: float, traffic: Traffic, currency: str | None
) -> View:
    """Give a lift in percent and in money: a day's, if the log has a day or more. Money needs a known unit."""
    lift = figures.lift
    interval = figures.lift_interval
    if lift is None or traffic.price_unit is None:
        return {"title": title, "lift": lift, "interval": interval}

    def money(share: float) -> str:
        gain = traffic.in_all(share * baseline) / (traffic.days or 1)
        return f"{'+' if gain >= 0 else ''}{amount(gain, currency)}"

    return {
        "title": title,
        "lift": lift,
        "interval": interval,
        "money": f"{money(lift)} {'a day' if traffic.days else 'in all'}",
        "money_interval": interval and f"{money(interval[0])} to {money(interval[1])}",
    }


def _changed_rule(change: Change) -> View:
    return {"rule": change.rule, "floor": change.after} | _change(change)


def _change(change: Change | None) -> View:
    return {} if change is None else {"before": change.before, "change": change.change}
