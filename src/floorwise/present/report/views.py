"""What a report says: its words and tables, and the figures that its charts draw."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from floorwise.backtesting.figures.baselines import Method
from floorwise.backtesting.figures.breakdown import ScenarioResult
from floorwise.backtesting.figures.money import Traffic
from floorwise.backtesting.figures.segments import ALL_OTHERS
from floorwise.backtesting.figures.statement import Segment, at_each_end
from floorwise.backtesting.results import Backtest
from floorwise.core.words import Words, amount, period_text, unit
from floorwise.experiments.jobs import Reading
from floorwise.experiments.measurement import LiveTest
from floorwise.present.report.changes import backtest_changes, proposed_changes
from floorwise.present.report.choices import choices_table, trade_chart
from floorwise.present.report.winners import Party, winners_bars, winners_sentence
from floorwise.present.report.wording import gain_text, price_text, readers_words
from floorwise.present.seasons import season_lines
from floorwise.present.show import ADVICE
from floorwise.read.audit import audit_facts

View = dict[str, Any]
# How much a page shows.
_MOST_DAYS = 400
_MOST_ARMS = 8
_MOST_AUDIT_FACTS = 100
_MOST_NOTES = 50
_SEGMENTS_AT_EACH_END = 7


def backtest_view(result: Backtest, methods: Sequence[Method] = ()) -> View:
    """Describe a backtest, and the methods that its fit compared."""
    detail = result.detail
    scope = result.scope
    words = readers_words(detail.words, scope.price_unit)
    lifts = [_scenario_card(f"Gain, {case.phrase}", case, result) for case in result.headlines]
    if not lifts:
        lifts = [_scenario_card("Gain", detail.replayed, result)]
    if not methods and detail.inferred is None:
        methods = _against_best_constant(result)

    def condition(case: ScenarioResult) -> str:
        return case.phrase if result.scenarios else ""

    replayed = condition(detail.leading or detail.replayed)
    inferred = detail.inferred.phrase if detail.inferred else ""
    parties = _parties(result.breakdown.segments)
    multiple_of = result.benchmarks.multiple_of
    hidden = (words.say("{Auctions} in which a hidden bid could matter"), f"{scope.blind_share:.1%}")
    common = _common_view(result, words, [*audit_facts(detail.audit), hidden])
    return {
        **common,
        **backtest_changes(result),
        "advice": words.say(ADVICE[result.decision.verdict]),
        "today": _today_card(result),
        "lifts": lifts,
        "choices": choices_table(result.choices, result.gain.baseline_sell_rate),
        "trade_condition": condition(detail.guide),
        "floor_unit": f"multiples of '{multiple_of}'" if multiple_of else common["unit"],
        "gains_condition": condition(detail.broken_down),
        "winners": winners_sentence(parties) if parties else None,
        "has_others": any(party.name == ALL_OTHERS for party in parties),
        "rests_on": list(_rests_on(result, words)),
        "methods": methods,
        "buyers": result.breakdown.buyers,
        "campaigns": result.breakdown.campaigns,
        "replayed": replayed,
        "inferred": inferred,
        "outcomes": result.breakdown.outcomes,
        "seasons": list(season_lines(result)),
        "statements": _at_each_end(result),
        "charts": _charts(result, words, replayed, inferred)
        | {"segments": winners_bars(parties), "currency": scope.currency},
    }


def _today_card(result: Backtest) -> View:
    """Give today's revenue for a month, or else for the auctions that were scored, or else for one of them."""
    say = result.detail.words.say
    scope = result.scope
    traffic = result.detail.traffic
    revenue = (result.detail.leading or result.detail.replayed).baseline_revenue
    note = f"With {result.baseline_in_words}"
    if traffic.price_unit is None:
        each = " ".join(filter(None, [price_text(revenue), scope.currency]))
        return {"figure": say("{each} per {auction}", each=each), "note": note}
    return {"figure": _for_a_period(amount(_money(revenue, traffic), scope.currency), traffic), "note": note}


def _parties(segments: Sequence[Segment]) -> list[Party]:
    return [
        Party(own.name, own.lift, own.lift_interval, own.total_gain, own.monthly_gain)
        for own in segments
        if own.lift is not None
    ]


def _against_best_constant(result: Backtest) -> list[Method]:
    """Return the comparison to show where no fit compared methods."""
    gain = result.gain
    constant = result.benchmarks.constant_revenue
    constant_lift = constant / gain.baseline_revenue - 1 if gain.baseline_revenue else None
    return [
        Method(result.detail.words.say("the best single {floor}, with hindsight"), constant, constant_lift),
        Method(result.detail.words.say("these {floors}"), gain.revenue, gain.lift),
    ]


def _rests_on(result: Backtest, words: Words) -> Iterator[str]:
    """Yield the sentences that say what a backtest's lift rests on."""
    say = words.say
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
        before=price_text(shown.baseline_revenue),
        after=price_text(shown.revenue),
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


def _charts(result: Backtest, words: Words, replayed: str, inferred: str) -> View:
    say = words.say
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
        "trade": trade_chart(result),
        "trade_labels": [say("{Sell_rate}"), say("Gain in {revenue}")],
        "price_changes": [asdict(change) for change in result.seasons.price_changes if change.lift is not None],
    }


def _at_each_end(result: Backtest) -> list[Segment]:
    return at_each_end(
        (segment for segment in result.breakdown.segments if segment.lift is not None), _SEGMENTS_AT_EACH_END
    )


def experiment_view(result: Reading) -> View:
    """Describe a live test."""
    words = readers_words(result.words, result.price_unit)
    say = words.say
    test = result.test
    advice = {"adopt": f"Roll out {test.best}", "keep": say(ADVICE["keep"]), "experiment": "Let the test run"}
    rests_on = [
        say(
            "A live test on {count:,} {auctions}{period}, {unsold} ones included, so bidders' reactions are in it.",
            count=test.auctions,
            period=period_text(test.first_time, test.last_time),
        ),
        "The likely ranges hold all together, however often the test is read.",
    ]
    if test.price_unit:
        rests_on.append("The money is what that gain comes to on all of this traffic.")

    days = []
    for day in result.detail.days:
        arms = day["arms"][1:]
        days.append({"day": day["day"], "arms": [asdict(arm) for arm in arms[:_MOST_ARMS]]})
    segments = [{"name": name, "lift": arm.lift} for name, arm in result.best_by_segment if arm.lift is not None]
    today = _for_a_period(amount(_money(test.baseline_revenue, test.traffic), test.currency), test.traffic)
    return {
        **_common_view(result, words, audit_facts(result.audit)),
        **proposed_changes(result.detail.next_floors, result.detail.proposal),
        "today": {"figure": today, "note": f"With {test.baseline}"} if test.price_unit else None,
        "advice": advice[result.decision.verdict],
        "lifts": [
            _lift_card(f"{test.best} over {test.baseline}", test, test.baseline_revenue, test.traffic, test.currency)
        ],
        "rests_on": rests_on,
        "arms": test.arms,
        "control": test.control,
        "winners": f"{test.best} over {test.baseline}, for the largest." if segments else None,
        "floor_unit": unit(result.currency, result.price_unit),
        "changes_title": say("The {floors} to test next"),
        "charts": {"arm_days": days, "segments": segments},
    }


def _common_view(result: Backtest | Reading, words: Words, audit: list[tuple[str, Any]]) -> View:
    return {
        "words": words.terms,
        "verdict": result.decision.verdict,
        "why": result.decision.why,
        "unit": unit(result.currency, result.price_unit),
        "currency": result.currency,
        "segment_column": result.segment_column,
        "audit": audit[:_MOST_AUDIT_FACTS],
        "warnings": result.warnings,
        "notes": result.notes[:_MOST_NOTES],
    }


def _scenario_card(title: str, case: ScenarioResult, result: Backtest) -> View:
    """Describe a scenario's lift, which is over what the baseline earns in that same scenario."""
    card = _lift_card(title, case, case.baseline_revenue, result.detail.traffic, result.scope.currency)
    return card | {"sell_rates": (result.gain.baseline_sell_rate, case.sell_rate)}


def _lift_card(
    title: str, figures: ScenarioResult | LiveTest, baseline: float, traffic: Traffic, currency: str | None
) -> View:
    """Give a lift in percent, and in money if the price unit is known."""
    card = {"title": title, "lift": figures.lift, "interval": figures.lift_interval}
    if figures.lift is None or traffic.price_unit is None:
        return card
    gain = _money(figures.lift * baseline, traffic)
    return card | {"money": _for_a_period(gain_text(gain, currency), traffic)}


def _money(mean: float, traffic: Traffic) -> float:
    """Return what a mean for an auction comes to in a month, or in all if the log spans less than a day."""
    monthly = traffic.monthly(mean)
    return traffic.in_all(mean) if monthly is None else monthly


def _for_a_period(money: str, traffic: Traffic) -> str:
    return f"{money} a month" if traffic.days else f"{money} in all"
