"""An audit, a backtest, a fit and an explanation, as the terminal shows them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from floorwise.auction.sides import SIDES
from floorwise.core.words import Words, counted, lift_text, period_text, price, unit
from floorwise.present.seasons import season_lines
from floorwise.present.terminal import print_table, say
from floorwise.present.totals import print_history_result
from floorwise.read.audit import audit_facts

if TYPE_CHECKING:
    from floorwise.backtesting.explain import Explanation
    from floorwise.backtesting.results import Backtest
    from floorwise.backtesting.verdict import Decision
    from floorwise.fitting import FitResult
    from floorwise.read.audit import Audit


ADVICE = {
    "adopt": "Adopt these {floors}",
    "keep": "Keep the {floors} that you have",
    "experiment": "Test these {floors} live first",
}
_NEXT_STEPS = {
    "adopt": ADVICE["adopt"] + ": `floorwise export` writes them for your {auction}.",
    "keep": ADVICE["keep"] + ".",
    "experiment": ADVICE["experiment"] + ": `floorwise experiment plan` sets that up.",
}
_LEARNED = {
    "none": "that it is best to have no {floor}",
    "rules": "a table of rules",
    "constant": "one {floor} for all",
}
_ROWS_SHOWN = 10  # of a table of rules, segments or campaigns
_DEAD_RULES_SHOWN = 3
_BUYERS_SHOWN = 5
_MIN_BUYER_SHARE = 0.005  # a smaller one would print as 0%
_FEW_WINS = 10  # a buyer who won fewer auctions than this may drop out by chance


def print_audit(counts: Audit) -> None:
    """Print an audit."""
    print_table(("", ""), audit_facts(counts), numeric=False)


def print_advice(decision: Decision, words: Words, step: str | None = None) -> None:
    """Open a result with what to do next, and why."""
    say(f"Verdict: {decision.verdict}. {step or words.say(_NEXT_STEPS[decision.verdict])}", "bold")
    say(decision.why)
    say()


def print_backtest(result: Backtest, lists_segments: bool = False) -> None:
    """Print a backtest."""
    print_advice(result.decision, result.detail.words)
    _print_figures(result, "best constant, with hindsight", (), lists_segments)


def _print_figures(result: Backtest, constant: str, facts: Sequence[str], lists_segments: bool) -> None:
    """Print every figure. ``constant`` says where the best constant came from, and ``facts`` what was learned."""
    words = result.detail.words
    scope = result.scope
    print_lifts(result)
    for line in facts:
        say(line)
    scored = words.say("Scored on {count:,} {kind} {auctions}", count=scope.test_auctions, kind=scope.auction)
    say(f"{scored}{period_text(scope.first_time, scope.last_time)}.")
    say()

    _print_revenues(result, constant)
    _print_outcomes(result)
    _print_rules(result)
    if lists_segments:
        _print_segments(result)

    for line in season_lines(result):
        say(line)
    if scope.replay_check:
        say(f"The replay {scope.replay_check.summary(words)}.")
    if result.breakdown.campaigns:
        _print_campaigns(result)
    else:
        _print_buyers(result)
    _print_bound(result)


def lift_lines(result: Backtest) -> list[str]:
    """Return the lift in each scenario that the verdict rests on."""
    over = f"Lift over {result.baseline_in_words}"
    if not result.scenarios:
        return [f"{over}, with its 95% interval: {lift_text(result.gain.lift, result.gain.lift_interval)}"]
    return [f"{over} {case.phrase}: {lift_text(case.lift, case.lift_interval)}" for case in result.headlines]


def print_lifts(result: Backtest) -> None:
    """Print those lifts, and what the log shows by itself."""
    for line in lift_lines(result):
        say(line)
    if result.aside:
        say(result.aside)
    say()


def _print_revenues(result: Backtest, constant: str) -> None:
    """Print the revenue of these floors, beside the baseline, the best constant and the most possible."""
    words = result.detail.words
    gain = result.gain
    benchmarks = result.benchmarks
    these = words.say("these {floors}")

    def row(
        name: str, revenue: float, sell_rate: float | None, baseline: float = gain.baseline_revenue
    ) -> tuple[str, ...]:
        lift = f"{revenue / baseline - 1:+.1%}" if baseline else ""
        return name, price(revenue), lift, "" if sell_rate is None else f"{sell_rate:.1%}"

    rows = [row(f"baseline: {result.baseline_in_words}", gain.baseline_revenue, gain.baseline_sell_rate)]
    is_replayed = result.detail.inferred is None  # or else a replay says little of any other floors
    if is_replayed:
        single = f"{constant}: {price(benchmarks.constant_reserve)}"
        if benchmarks.multiple_of:
            single += f" times '{benchmarks.multiple_of}'"
        single += _if_replayed(result)
        rows.append(row(single, benchmarks.constant_revenue, benchmarks.constant_sell_rate))
    for case in result.headlines:
        rows.append(row(f"{these}, {case.phrase}", case.revenue, case.sell_rate, case.baseline_revenue))
    if not result.scenarios:
        rows.append(row(these, gain.revenue, gain.sell_rate))
    if is_replayed:
        rows.append(row(words.say("the most possible: every {top_bid}"), benchmarks.ceiling_revenue, None))

    prices_in = unit(result.scope.currency, result.scope.price_unit)
    print_table(("", words.say("{revenue} per {auction}, in {unit}", unit=prices_in), "lift", words.sell_rate), rows)
    say()


def _if_replayed(result: Backtest) -> str:
    """Return what marks a figure as the plain replay's, where other scenarios are shown too."""
    return f", {result.detail.replayed.phrase}" if result.scenarios else ""


def _print_outcomes(result: Backtest) -> None:
    words = result.detail.words
    means = result.breakdown.outcomes
    if means:
        rows = ((mean.name.replace("_", " "), price(mean.baseline_value), price(mean.value)) for mean in means)
        print_table((words.say("per {auction}") + _if_replayed(result), "baseline", words.say("these {floors}")), rows)
        say()


def _print_rules(result: Backtest) -> None:
    use = result.table_use
    only_copies_a_column = len(use.rules) == 1 and use.rules[0].floor == 1
    if not use.rules or only_copies_a_column:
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
        for rule in sorted(use.rules, key=lambda rule: -rule.revenue_share)[:_ROWS_SHOWN]
    )
    multiple_of = result.benchmarks.multiple_of
    floor = f"{words.floor}, times {multiple_of}" if multiple_of else words.floor
    print_table(("rule", floor, "traffic", words.revenue), rows)

    summary = f"The default takes {use.default_share:.1%} of traffic."
    if len(use.rules) > _ROWS_SHOWN:
        summary = f"These are the largest of {len(use.rules):,} rules. --json and --report list all. {summary}"
    say(summary)
    if use.dead_rules:
        more = ", ..." if len(use.dead_rules) > _DEAD_RULES_SHOWN else ""
        say(f"{len(use.dead_rules):,} rules never applied ({', '.join(use.dead_rules[:_DEAD_RULES_SHOWN])}{more}).")
    say()


def _print_segments(result: Backtest) -> None:
    from floorwise.backtesting.figures.statement import at_each_end  # it is slow to import

    words = result.detail.words
    segments = at_each_end(result.breakdown.segments, _ROWS_SHOWN // 2)
    if len(segments) < len(result.breakdown.segments):
        say("Those that gain and lose most. --statement FILE writes all.")
    rows = []
    for segment in segments:
        lift = lift_text(segment.lift, segment.lift_interval)
        rows.append((segment.name, lift, f"{segment.baseline_sell_rate:.1%}", f"{segment.sell_rate:.1%}"))
    title = f"lift (95%), {result.detail.broken_down.phrase}" if result.scenarios else "lift (95%)"
    print_table((result.breakdown.segment_column or "", title, f"{words.sell_rate} before", "after"), rows)
    say()


def raise_only_path(model: Path) -> Path:
    """Return where the floors that are nowhere lower than today's are saved, beside a model."""
    return model.with_stem(f"{model.stem}-raise-only")


def _print_campaigns(result: Backtest) -> None:
    def change(after: float, before: float) -> str:
        return f"{after / before - 1:+.0%}" if before else ""

    rows = (
        (
            campaign.name,
            f"{campaign.strategy} (spent)" if campaign.at_budget else campaign.strategy,
            change(campaign.spend, campaign.baseline_spend),
            change(campaign.wins, campaign.baseline_wins),
            f"{campaign.bid_change:+.0%}",
        )
        for campaign in result.breakdown.campaigns[:_ROWS_SHOWN]
    )
    print_table(("campaign, once settled", "strategy", "pays", "wins", "bids"), rows)


def _print_buyers(result: Backtest) -> None:
    buyers = result.breakdown.buyers
    if buyers and buyers[0].share:
        shares = (
            f"{buyer.name} {buyer.share:.0%}" for buyer in buyers[:_BUYERS_SHOWN] if buyer.share >= _MIN_BUYER_SHARE
        )
        say(f"Who pays the gain: {', '.join(shares)}.")
    auctions = result.scope.test_auctions
    gone = [buyer.name for buyer in buyers if not buyer.wins and buyer.baseline_wins * auctions >= _FEW_WINS]
    if gone and result.detail.inferred is None:
        say(f"Who no longer wins anything: {', '.join(gone)}.")


def _print_bound(result: Backtest) -> None:
    bound = result.bound
    if bound and bound.vacuous:
        say(f"The best bound that applies ({bound.name}) says nothing: there are too few auctions for --max-bid.")
    elif bound:
        say(
            f"With {1 - bound.delta:.0%} confidence, independent auctions like these earn at least "
            f"{price(bound.value)} each ({bound.name})."
        )


def print_fit_in_full(result: FitResult, saved: Path | None, lists_segments: bool) -> None:
    """Print every figure of a fit."""
    from floorwise.totals.result import HistoryResult  # it is slow to import

    if isinstance(result.backtest, HistoryResult):
        print_history_result(result.backtest)
        return

    policy = result.policy
    assert policy.training is not None
    words = result.backtest.detail.words
    counts = result.backtest.detail.audit
    facts = [
        f"Read {counts.auctions:,} {words.auction}s from {counts.rows:,} rows, and learned {learned_in_words(result)} "
        f"from {policy.training.auctions:,} of them.",
        f"Features used: {', '.join(policy.features) or 'none'}.",
    ]
    _print_figures(result.backtest, "best constant", facts, lists_segments)

    lines = [table_sizes_line(result), _free_prices_line(result), refit_line(result), raise_only_line(result, saved)]
    for line in filter(None, lines):
        say(line)


def learned_in_words(result: FitResult) -> str:
    """Return what a fit on a log learned, such as ``a table of rules``."""
    method = result.policy.method
    words = cast("Backtest", result.backtest).detail.words
    return words.say(_LEARNED.get(method, "{method} {floors}"), method=method)


def refit_line(result: FitResult) -> str | None:
    """Return the caveat on a model that was fitted again after it was scored."""
    if result.policy.advice and result.policy.advice.refit:
        return "The model was then fitted again on every auction, so it is not quite the one that was scored."
    return None


def raise_only_line(result: FitResult, saved: Path | None) -> str | None:
    """Return what floors that are nowhere lower than today's come to. Only their own verdict can recommend them."""
    if result.raise_only is None:
        return None
    other = result.raise_only.backtest
    where = f" They are in {raise_only_path(saved)}." if saved else ""
    lift = lift_text(other.lift, other.lift_interval)
    advice = "need no test" if other.verdict == "adopt" else "are not shown to be safe either"
    return f"Floors that are nowhere lower than today's {advice}: {lift}, with the verdict {other.verdict}.{where}"


def table_sizes_line(result: FitResult) -> str | None:
    """Return what a table gains, beside tables of other sizes and the forest."""
    lifts = {method.method: method.lift for method in result.methods if method.lift is not None}
    tables = result.policy.model.as_tables()
    if tables is None or "rules" not in lifts or "forest" not in lifts:
        return None
    training = result.policy.training
    if training and training.rules and training.rules.buyer_rule:  # the forest has one floor for all buyers
        return None
    sizes = [f"{method} {lift:+.1%}" for method, lift in lifts.items() if method.endswith(" rules")]
    others = ", ".join([*sizes, f"the forest with no table {lifts['forest']:+.1%}"])
    own = counted(len(tables.main.keys), "rule")
    return f"Lift of this table's {own}: {lifts['rules']:+.1%}. For comparison: {others}."


def _free_prices_line(result: FitResult) -> str | None:
    """Return what a table would gain if it did not keep to a ladder of prices."""
    from floorwise.learn.learning import FREE_PRICES  # it is slow to import

    lift = next((method.lift for method in result.methods if method.method == FREE_PRICES), None)
    return None if lift is None else f"With free prices in place of the ladder, it would gain {lift:+.1%}."


def print_explanation(why: Explanation) -> None:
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
