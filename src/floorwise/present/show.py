"""Results as people read them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, cast

import floorwise
from floorwise.auction.sides import SIDES
from floorwise.core.errors import InputError
from floorwise.core.outputs import Output
from floorwise.core.words import Words, lift_text, period_text, price, unit
from floorwise.exports.csv_table import as_csv
from floorwise.present.seasons import season_lines
from floorwise.present.terminal import print_table, say
from floorwise.present.totals import print_result
from floorwise.read.audit import audit_facts

if TYPE_CHECKING:
    from floorwise.backtesting.explain import Explanation
    from floorwise.backtesting.results import Backtest, FitResult
    from floorwise.backtesting.verdict import Decision
    from floorwise.catalogue.pricing import PricedCatalogue
    from floorwise.cli.demo import DemoRun
    from floorwise.experiments.jobs import Reading
    from floorwise.read.audit import Audit
    from floorwise.simulate.writing import Simulation
    from floorwise.totals.result import HistoryResult


_NEXT_STEPS = {
    "adopt": "Adopt these {floors}: `floorwise export` writes them for your {auction}.",
    "keep": "Keep the {floors} that you have.",
    "experiment": "Test these {floors} live first: `floorwise experiment plan` sets that up.",
}
_LEARNED = {
    "none": "that it is best to have no {floor}",
    "rules": "a table of rules",
    "constant": "one {floor} for all",
}
_RULES_SHOWN = 10
_FEW_WINS = 10  # a buyer who won fewer auctions than this may drop out by chance


def audit(counts: Audit) -> None:
    """Print an audit."""
    print_table(("", ""), audit_facts(counts), numeric=False)


def advice(decision: Decision, words: Words, step: str | None = None) -> None:
    """Open a result with what to do next, and why."""
    say(f"Verdict: {decision.verdict}. {step or words.say(_NEXT_STEPS[decision.verdict])}", "bold")
    say(decision.why)
    say()


def backtest(result: Backtest, constant: str, facts: Sequence[str] = (), lists_segments: bool = False) -> None:
    """Print a backtest. ``constant`` says where the best constant came from, and ``facts`` what was learned."""
    words = result.detail.words
    scope = result.scope
    _lifts(result)
    for line in facts:
        say(line)
    scored = words.say("Scored on {count:,} {kind} {auctions}", count=scope.test_auctions, kind=scope.auction)
    say(f"{scored}{period_text(scope.first_time, scope.last_time)}.")
    say()
    _revenues(result, constant)
    _other_means(result)
    _rules(result)
    if lists_segments:
        _segments(result)
    for line in season_lines(result):
        say(line)
    if scope.replay_check:
        say(f"The replay {scope.replay_check.summary(words)}.")
    _campaigns(result) if result.breakdown.campaigns else _buyers(result)
    _bound(result)


def _lifts(result: Backtest) -> None:
    gain = result.gain
    advice(result.decision, result.detail.words)
    for scenario in result.headlines:
        lift = lift_text(scenario.lift, scenario.lift_interval)
        say(f"Lift over {result.baseline_in_words} {scenario.phrase}: {lift}")
    if not result.scenarios:
        say(f"Lift over {result.baseline_in_words}, with its 95% interval: {lift_text(gain.lift, gain.lift_interval)}")
    if result.aside:
        say(result.aside)
    say()


def _revenues(result: Backtest, constant: str) -> None:
    words = result.detail.words
    gain = result.gain
    yardsticks = result.yardsticks
    these = words.say("these {floors}")

    def row(
        name: str, revenue: float, sell_rate: float | None, baseline: float = gain.baseline_revenue
    ) -> tuple[str, ...]:
        lift = f"{revenue / baseline - 1:+.1%}" if baseline else ""
        return name, price(revenue), lift, "" if sell_rate is None else f"{sell_rate:.1%}"

    rows = [row(f"baseline: {result.baseline_in_words}", gain.baseline_revenue, gain.baseline_sell_rate)]
    is_replayed = result.detail.inferred is None  # or else a replay says little of any other floors
    if is_replayed:
        single = f"{constant}: {price(yardsticks.constant_reserve)}"
        if yardsticks.multiple_of:
            single += f" times '{yardsticks.multiple_of}'"
        single += _if_replayed(result)
        rows.append(row(single, yardsticks.constant_revenue, yardsticks.constant_sell_rate))
    for case in result.headlines:
        rows.append(row(f"{these}, {case.phrase}", case.revenue, case.sell_rate, case.baseline_revenue))
    if not result.scenarios:
        rows.append(row(these, gain.revenue, gain.sell_rate))
    if is_replayed:
        rows.append(row(words.say("the most possible: every {top_bid}"), yardsticks.ceiling_revenue, None))
    prices_in = unit(result.scope.currency, result.scope.price_unit)
    print_table(("", words.say("{revenue} per {auction}, in {unit}", unit=prices_in), "lift", words.sell_rate), rows)
    say()


def _if_replayed(result: Backtest) -> str:
    """Return what marks a figure as the plain replay's, where other scenarios are shown too."""
    return f", {result.detail.replayed.phrase}" if result.scenarios else ""


def _other_means(result: Backtest) -> None:
    words = result.detail.words
    means = result.breakdown.outcomes
    if means:
        rows = ((mean.name.replace("_", " "), price(mean.baseline_value), price(mean.value)) for mean in means)
        print_table((words.say("per {auction}") + _if_replayed(result), "baseline", words.say("these {floors}")), rows)
        say()


def _rules(result: Backtest) -> None:
    use = result.table_use
    if not use.rules or (len(use.rules) == 1 and use.rules[0].floor == 1):  # floors that are a column as it is
        return
    words = result.detail.words
    has_groups = len({rule.group for rule in use.rules}) > 1
    rows = (
        (
            f"{rule.group}: {rule.rule}" if has_groups else rule.rule,
            price(rule.floor),
            f"{rule.traffic_share:.1%}",
            f"{rule.revenue_share:.1%}",
        )
        for rule in sorted(use.rules, key=lambda rule: -rule.revenue_share)[:_RULES_SHOWN]
    )
    multiple_of = result.yardsticks.multiple_of
    floor = f"{words.floor}, times {multiple_of}" if multiple_of else words.floor
    print_table(("rule", floor, "traffic", words.revenue), rows)
    summary = f"The default takes {use.default_share:.1%} of traffic."
    if len(use.rules) > _RULES_SHOWN:
        summary = f"These are the largest of {len(use.rules):,} rules. --json and --report list all. {summary}"
    say(summary)
    if use.dead_rules:
        more = ", ..." if len(use.dead_rules) > 3 else ""
        say(f"{len(use.dead_rules):,} rules never applied ({', '.join(use.dead_rules[:3])}{more}).")
    say()


def _segments(result: Backtest) -> None:
    from floorwise.backtesting.figures.statement import at_each_end  # it is slow to import

    words = result.detail.words
    segments = at_each_end(result.breakdown.segments, _RULES_SHOWN // 2)
    if len(segments) < len(result.breakdown.segments):
        say("Those that gain and lose most. --statement FILE writes all.")
    rows = (
        (own.name, lift_text(own.lift, own.lift_interval), f"{own.baseline_sell_rate:.1%}", f"{own.sell_rate:.1%}")
        for own in segments
    )
    lift = f"lift (95%), {result.detail.broken_down.phrase}" if result.scenarios else "lift (95%)"
    print_table((result.breakdown.segment_column or "", lift, f"{words.sell_rate} before", "after"), rows)
    say()


def statement(result: Backtest | HistoryResult, output: Output | None) -> None:
    """Write each segment's figures as CSV, if they are wanted."""
    if output is None:
        return
    if getattr(result, "segment_column", None) is None:
        raise InputError("missing-column", "--statement needs a column to give statements for. Name it with --by.")
    rows = []
    for segment in result.breakdown.segments:
        figures = asdict(segment)
        low, high = figures.pop("lift_interval") or (None, None)
        rows.append({result.segment_column: figures.pop("name"), **figures, "lift_low": low, "lift_high": high})
    output.write(as_csv([list(rows[0]), *([*row.values()] for row in rows)]))
    say(f"Wrote the statements {output.path}.", stderr=True)


def raise_only_path(model: Path) -> Path:
    """Return where the floors that are nowhere lower than today's are saved, beside a model."""
    return model.with_stem(f"{model.stem}-raise-only")


def _campaigns(result: Backtest) -> None:
    def change(after: float, before: float) -> str:
        return f"{after / before - 1:+.0%}" if before else ""

    rows = (
        (
            campaign.name,
            campaign.strategy + " (spent)" * campaign.at_budget,
            change(campaign.spend, campaign.baseline_spend),
            change(campaign.wins, campaign.baseline_wins),
            f"{campaign.bid_change:+.0%}",
        )
        for campaign in result.breakdown.campaigns[:_RULES_SHOWN]
    )
    print_table(("campaign, once settled", "strategy", "pays", "wins", "bids"), rows)


def _buyers(result: Backtest) -> None:
    buyers = result.breakdown.buyers
    if buyers and buyers[0].share:
        shares = (f"{buyer.name} {buyer.share:.0%}" for buyer in buyers[:5] if buyer.share >= 0.005)
        say(f"Who pays the gain: {', '.join(shares)}.")
    auctions = result.scope.test_auctions
    gone = [buyer.name for buyer in buyers if not buyer.wins and buyer.baseline_wins * auctions >= _FEW_WINS]
    if gone and result.detail.inferred is None:
        say(f"Who no longer wins anything: {', '.join(gone)}.")


def _bound(result: Backtest) -> None:
    bound = result.bound
    if bound and bound.vacuous:
        say(f"The best bound that applies ({bound.name}) says nothing: there are too few auctions for --max-bid.")
    elif bound:
        say(
            f"With {1 - bound.delta:.0%} confidence, independent auctions like these earn at least "
            f"{price(bound.value)} each ({bound.name})."
        )


def fit(result: FitResult, saved: Path | None, lists_segments: bool = False) -> None:
    """Print a fit."""
    from floorwise.learn.learning import FREE_PRICES
    from floorwise.totals.result import HistoryResult  # these are slow to import

    if isinstance(result.backtest, HistoryResult):
        print_result(result.backtest, saved)
        return
    policy = result.policy
    assert policy.training is not None and policy.advice is not None
    words = result.backtest.detail.words
    counts = result.backtest.detail.audit
    learned = words.say(_LEARNED.get(policy.method, "{method} {floors}"), method=policy.method)
    facts = [
        f"Read {counts.auctions:,} {words.auction}s from {counts.rows:,} rows, and learned {learned} from "
        f"{policy.training.auctions:,} of them.",
        f"Features used: {', '.join(policy.features) or 'none'}.",
    ]
    backtest(result.backtest, "best constant", facts, lists_segments)
    lifts = {method.method: method.lift for method in result.methods}
    if lifts.get("rules") is not None and lifts.get("forest") is not None:
        say(
            f"This table gains {lifts['rules']:+.1%}. The forest, which is not limited to rules, gains "
            f"{lifts['forest']:+.1%}."
        )
    if (free := lifts.get(FREE_PRICES)) is not None:
        say(f"With free prices in place of the ladder, it would gain {free:+.1%}.")
    if policy.advice.refit:
        say("The model was then fitted again on every auction, so it is not quite the one that was scored.")
    if result.raise_only:
        other = result.raise_only.backtest
        where = f" They are in {raise_only_path(saved)}." if saved else ""
        lift = lift_text(other.lift, other.lift_interval)
        say(
            f"Floors that are nowhere lower than today's need no test: {lift}, with the verdict {other.verdict}.{where}"
        )
    if saved:
        say(f"Saved {saved}, marked as not advised." if policy.advice.verdict == "keep" else f"Saved {saved}.")


def explanation(why: Explanation) -> None:
    """Print an explanation."""
    words = SIDES[why.winner].words
    if why.floor is None:
        say(f"What each feature of this {why.method} model {words.earn}s, on held-out {words.auction}s:")
        losses = ((name, f"{loss:.2%}") for name, loss in why.earnings.items())
        print_table(("feature", words.say("{revenue} lost if shuffled")), losses)
        return
    say(words.say("{Floor}: {price}", price=price(why.floor)), "bold")
    if why.rule is not None:
        say(f"The rule that wins: {why.rule}")
    if why.revenue is not None:
        template = "Expect {rate:.1%} to {sell}, and a {revenue} of {mean} per {auction}."
        say(words.say(template, rate=why.sell_rate, mean=price(why.revenue)))
    if why.moves:
        say()
        rows = ((name, f"{'-' if move < 0 else '+'}{price(abs(move))}") for name, move in why.moves.items())
        print_table(("feature", f"moved it from the typical {price(why.typical_floor or 0)} by"), rows)
    if why.curve:
        say()
        if why.curve_of == "this-rule":
            say(words.say("The curve of the held-out {auctions} that met this rule:"))
        points = ((price(point["floor"]), price(point["revenue"]), f"{point['sell_rate']:.1%}") for point in why.curve)
        print_table((words.floor, words.revenue, words.sell_rate), points)


def simulation(written: Simulation, path: Path) -> None:
    """Print what a simulation wrote."""
    if written.settled_lift is not None:
        say(f"Once the campaigns have settled, the floors that ran earn {written.settled_lift:+.1%} over no floor.")
    say(f"Wrote {written.auctions:,} simulated auctions in {written.rows:,} rows to {path}.")
    say(
        f"No floor earns {price(written.no_reserve_revenue)} per auction, and the best floors "
        f"{price(written.best_revenue)} ({written.attainable_lift:+.1%})."
    )
    say(f"To learn from it: floorwise fit {path} {written.fit_options}")


def demo(runs: list[DemoRun], report: Path) -> None:
    """Print the demo. Warnings stay beside the run that they belong to."""
    for run in runs:
        say(run.title, "bold underline")
        say(run.about)
        say()
        if run.meaning:
            _lifts(cast("Backtest", run.result.backtest))
            say(run.meaning)
        else:
            fit(run.result, None)
            for notice in run.result.backtest.warnings:
                say(f"Warning: {notice.message}", "yellow")
        say()
    say("To try your own log: floorwise fit bids.csv --auction second-price --report report.html")
    say(f"Open the report on these last bids: {report}", "bold")


def report(result: FitResult | Backtest | Reading | PricedCatalogue, output: Output | None) -> None:
    """Write the HTML report, if one is wanted, and say so."""
    if output:
        floorwise.write_report(result, output.path, overwrite=output.overwrite)
        say(f"Wrote the report {output.path}.", stderr=True)
