"""What a report says: its words and tables, and the figures that its charts draw."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from floorwise.core.words import BASELINES, SCENARIOS, amount, in_terms, price, unit
from floorwise.evaluate.breakdown import Method
from floorwise.evaluate.live.reading import Reading
from floorwise.pipeline.results import Backtest
from floorwise.policy.changes import Change
from floorwise.read.audit import audit_facts

View = dict[str, Any]
_ADVICE = {
    "adopt": "Adopt these floors",
    "keep": "Keep the floors that you have",
    "experiment": "Test these floors live first",
}
_MOST_DAYS = 400


def backtest_view(result: Backtest, methods: Sequence[Method] = ()) -> View:
    """Describe a backtest, and the methods that its fit compared."""
    detail, baseline, scenarios = result._detail, BASELINES[result.baseline], [each.name for each in result.scenarios]
    assert detail is not None
    lifts = [
        _lift(SCENARIOS[each.name].capitalize(), each.lift, each.lift_interval, result) for each in result.scenarios
    ]
    lifts = lifts or [_lift(f"Lift over {baseline}", result.lift, result.lift_interval, result)]
    is_open = "model" in scenarios
    replayed, inferred = (
        SCENARIOS[each] if scenarios else ""
        for each in (("worst-case", "model") if is_open else ("bidders-ignore", "bidders-adjust"))
    )
    rests_on = [
        f"A replay of {result.test_auctions:,} {result.auction} auctions{_period(result)}, against {baseline}.",
        "Winners' maximum bids are estimated, not seen, so only a live test can confirm a gain."
        if is_open
        else "Two scenarios, which are not bounds: only a live test shows how bidders react."
        if scenarios
        else "It supposes that bidders keep bidding as they did.",
    ]
    shown = result.scenarios[0] if scenarios else result
    rests_on.append(
        f"Revenue per auction goes from {price(result.baseline_revenue)} to {price(shown.revenue)}, in "
        f"{unit(result.currency, result.price_unit)}, and the share sold from {result.baseline_sell_rate:.1%} to "
        f"{shown.sell_rate:.1%}{f', {SCENARIOS[scenarios[0]]}' if scenarios else ''}."
    )
    if result.replay_check:
        rests_on.append(f"Under the logged floors, the replay {result.replay_check}.")
    if not methods and not scenarios:
        methods = [
            Method("best constant, with hindsight", result.constant_revenue, _over(result.constant_revenue, result)),
            Method("these floors", result.revenue, result.lift),
        ]
    moved = {each.rule: each for each in detail.changes}
    rules = [
        asdict(each) | _change(moved.get(each.rule))
        for each in sorted(result.rules, key=lambda each: -each.revenue_share)
    ]
    rules += [
        {"rule": each.rule, "floor": each.after} | _change(each) for each in detail.changes if each.change == "removed"
    ]
    ranked = [each for each in result.segments if each.lift is not None]
    ranked.sort(key=lambda each: (each.revenue - each.baseline_revenue) * each.auctions)
    audit = [*audit_facts(detail.audit), ("Scored auctions that are blind", f"{result.blind_share:.1%}")]
    return _common(result, _ADVICE[result.verdict], lifts, rests_on, audit) | {
        "methods": methods,
        "buyers": result.buyers,
        "segments_note": f"The large segments that gain most and least money{f', {replayed}' * bool(scenarios)}.",
        "replayed": replayed,
        "inferred": inferred,
        "outcomes": result.outcomes,
        "multiple_of": result.multiple_of,
        "rules": rules,
        "rules_title": "The rules",
        "charts": {
            "labels": [
                in_terms(each, result.winner == "lowest")
                for each in (
                    f"Floor, as a multiple of '{result.multiple_of}'"
                    if result.multiple_of
                    else f"Floor, in {unit(result.currency, result.price_unit)}",
                    "Revenue per auction",
                    "Sell rate",
                    replayed.capitalize() or "One floor for all",
                    inferred.capitalize(),
                )
            ],
            "curves": [asdict(each) for each in detail.curves],
            "days": [asdict(each) for each in result.days[-_MOST_DAYS:]],
            "segments": [asdict(each) for each in (ranked if len(ranked) <= 14 else [*ranked[:7], *ranked[-7:]])],
        },
    }


def experiment_view(result: Reading) -> View:
    """Describe a live test."""
    advice = {"adopt": f"Roll out {result.best}", "keep": _ADVICE["keep"], "experiment": "Let the test run"}[
        result.verdict
    ]
    rests_on = [
        f"A live test on {result.auctions:,} auctions{_period(result)}, unsold ones included, so bidders' reactions "
        f"are in it.",
        "The intervals hold for all arms together, however often the test is read.",
        "The money is what that lift comes to on all of this traffic.",
    ]
    lifts = [_lift(f"{result.best} over {result.baseline}", result.lift, result.lift_interval, result)]
    assert result.audit is not None
    best = [(each["segment"], next(arm for arm in each["arms"] if arm.name == result.best)) for each in result.segments]
    return _common(result, advice, lifts, rests_on, audit_facts(result.audit)) | {
        "arms": result.arms,
        "control": result.control,
        "segments_note": f"{result.best} over the control, in the largest segments.",
        "rules": [{"rule": each.rule, "floor": each.after} | _change(each) for each in result.next_floors],
        "rules_title": "The floors to test next",
        "charts": {
            "arm_days": [
                {"day": each["day"], "arms": [asdict(arm) for arm in each["arms"][1:9]]} for each in result.days
            ],
            "segments": [asdict(arm) | {"name": name} for name, arm in best if arm.lift is not None],
        },
    }


def _common(result: Backtest | Reading, advice: str, lifts: list[View], rests_on: list[str], audit: list[Any]) -> View:
    is_tender = result.is_tender if isinstance(result, Reading) else result.winner == "lowest"
    return {
        "is_tender": is_tender,
        "verdict": result.verdict,
        "advice": in_terms(advice, is_tender),
        "why": result.why,
        "lifts": lifts,
        "rests_on": rests_on,
        "unit": unit(result.currency, result.price_unit),
        "segment_column": result.segment_column,
        "audit": [
            (name if name.startswith("  not ") else in_terms(name, is_tender), value) for name, value in audit[:100]
        ],
        "warnings": result.warnings[:50],
    }


def _lift(title: str, lift: float | None, interval: tuple[float, float] | None, result: Backtest | Reading) -> View:
    """Give a lift in percent and in money: a day's, if the log has a day or more."""
    if lift is None:
        return {"title": title, "lift": None}
    first, last = (np.datetime64((each or "1970Z")[:-1]) for each in (result.first_time, result.last_time))
    days = float((last - first).astype("m8[s]").astype(float)) / 86_400

    def money(share: float) -> str:
        gain = share * result.baseline_money / (days if days > 0.9 else 1)
        return "+" * (gain >= 0) + amount(gain, result.currency)

    return {
        "title": title,
        "lift": lift,
        "interval": interval,
        "money": f"{money(lift)} {'a day' if days > 0.9 else 'in all'}",
        "money_interval": interval and f"{money(interval[0])} to {money(interval[1])}",
        "unit_note": result.price_unit is None
        and not (isinstance(result, Backtest) and (result.outcomes or len(result.scenarios) > 2)),
    }


def _period(result: Backtest | Reading) -> str:
    return (
        f", from {result.first_time[:10]} to {result.last_time[:10]}" if result.first_time and result.last_time else ""
    )


def _over(revenue: float, result: Backtest) -> float | None:
    return revenue / result.baseline_revenue - 1 if result.baseline_revenue else None


def _change(change: Change | None) -> View:
    return {} if change is None else {"before": change.before, "change": change.change}
