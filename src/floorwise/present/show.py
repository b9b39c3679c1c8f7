"""Results as people read them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import floorwise
from floorwise.core.words import BASELINES, NEXT_STEPS, SCENARIOS, in_terms, lift_text, price, unit
from floorwise.present.terminal import print_table, say
from floorwise.read.audit import audit_facts

if TYPE_CHECKING:
    from floorwise.apps.demo import DemoRun
    from floorwise.apps.simulate.writing import Simulation
    from floorwise.evaluate.explain import Explanation
    from floorwise.evaluate.live.reading import Reading
    from floorwise.pipeline.fit import FitResult
    from floorwise.pipeline.results import Backtest
    from floorwise.read.audit import Audit


def audit(found: Audit) -> None:
    """Print an audit."""
    print_table(("", ""), audit_facts(found), numeric=False)


def _rules(result: Backtest, own: Callable[[str], str]) -> None:
    largest = sorted(result.rules, key=lambda each: -each.revenue_share)[:10]
    several = len({each.group for each in result.rules}) > 1
    print_table(
        ("rule", own("floor") + f", times {result.multiple_of}" * bool(result.multiple_of), "traffic", own("revenue")),
        (
            (
                f"{each.group}: " * several + each.rule,
                price(each.floor),
                f"{each.traffic_share:.1%}",
                f"{each.revenue_share:.1%}",
            )
            for each in largest
        ),
    )
    dead = ", ".join(result.dead_rules[:3]) + ", ..." * (len(result.dead_rules) > 3)
    more = f"These are the largest of {len(result.rules):,} rules. --json and --report list all. " * (
        len(result.rules) > 10
    )
    say(f"{more}The default takes {result.default_share:.1%} of traffic.")
    if dead:
        say(f"{len(result.dead_rules):,} rules never applied ({dead}).")
    say()


def advice(verdict: str, why: str, is_tender: bool, step: str | None = None) -> None:
    """Open a result with what to do next, and why."""
    say(f"Verdict: {verdict}. {in_terms(step or NEXT_STEPS[verdict], is_tender)}", "bold")
    say(why)
    say()


def backtest(result: Backtest, constant: str, facts: Sequence[str] = ()) -> None:
    """Print a backtest. ``constant`` says where the best constant came from, and ``facts`` what was learned."""
    base, baseline, own = (
        result.baseline_revenue,
        BASELINES[result.baseline],
        partial(in_terms, is_tender=result.winner == "lowest"),
    )
    advice(result.verdict, result.why, result.winner == "lowest")
    for each in result.scenarios:
        say(own(f"Lift over {baseline} {SCENARIOS[each.name]}: ") + lift_text(each.lift, each.lift_interval))
    if not result.scenarios:
        say(own(f"Lift over {baseline}, with its 95% interval: ") + lift_text(result.lift, result.lift_interval))
    say()
    span = (
        f", from {result.first_time[:10]} to {result.last_time[:10]}" if result.first_time and result.last_time else ""
    )
    for line in (*facts, own(f"Scored on {result.test_auctions:,} {result.auction} auctions{span}.")):
        say(line)
    say()
    single = f"{constant}: {price(result.constant_reserve)}" + f" times '{result.multiple_of}'" * bool(
        result.multiple_of
    )
    rows: list[tuple[str, float, float | None]] = [(f"baseline: {baseline}", base, result.baseline_sell_rate)]
    rows += [(f"these floors, {SCENARIOS[each.name]}", each.revenue, each.sell_rate) for each in result.scenarios] or [
        (single, result.constant_revenue, result.constant_sell_rate),
        ("these floors", result.revenue, result.sell_rate),
        ("the most possible: every top bid", result.ceiling_revenue, None),
    ]
    print_table(
        ("", own("revenue per auction") + f", in {unit(result.currency, result.price_unit)}", "lift", own("sell rate")),
        (
            (
                own(name),
                price(earned),
                f"{earned / base - 1:+.1%}" if base else "",
                "" if rate is None else f"{rate:.1%}",
            )
            for name, earned, rate in rows
        ),
    )
    say()
    if result.outcomes:
        changes = (
            (each.name.replace("_", " "), price(each.baseline_value), price(each.value)) for each in result.outcomes
        )
        print_table((own("per auction"), "baseline", own("these floors")), changes)
        say()
    if result.rules:
        _rules(result, own)
    if result.replay_check:
        say(own(f"The replay {result.replay_check}."))
    if result.buyers and result.buyers[0].share:
        shares = (f"{each.name} {each.share:.0%}" for each in result.buyers[:5] if each.share >= 0.005)
        say(f"Who pays the gain: {', '.join(shares)}.")
    if not result.scenarios and (
        gone := [
            each.name for each in result.buyers if not each.wins and each.baseline_wins * result.test_auctions >= 10
        ]
    ):
        say(f"Who no longer wins anything: {', '.join(gone)}.")
    if result.bound and result.bound.vacuous:
        say(
            f"The best bound that applies ({result.bound.name}) says nothing: there are too few auctions for --max-bid."
        )
    elif result.bound:
        say(
            f"With {1 - result.bound.delta:.0%} confidence, independent auctions like these earn at least "
            f"{price(result.bound.value)} each ({result.bound.name})."
        )


def fit(result: FitResult, found: Audit, saved: Path | None) -> None:
    """Print a fit."""
    policy = result.policy
    assert policy.training is not None and policy.advice is not None
    own = partial(in_terms, is_tender=found.winner == "lowest")
    special = {"none": "that it is best to have no floor", "rules": "a table of rules", "constant": "one floor for all"}
    learned = special.get(policy.method, f"{policy.method} floors")
    facts = [
        own(
            f"Read {found.auctions:,} auctions from {found.rows:,} rows, and learned {learned} from "
            f"{policy.training.auctions:,} of them."
        ),
        f"Features used: {', '.join(policy.features) or 'none'}.",
    ]
    backtest(result.backtest, "best constant", facts)
    lifts = {each.method: each.lift for each in result.methods}
    if lifts.get("rules") is not None and lifts.get("forest") is not None:
        say(
            f"This table gains {lifts['rules']:+.1%}. The forest, which is not limited to rules, gains "
            f"{lifts['forest']:+.1%}."
        )
    if policy.advice.refit:
        say("The model was then fitted again on every auction, so it is not quite the one that was scored.")
    if saved:
        say(f"Saved {saved}{', marked as not advised' * (policy.advice.verdict == 'keep')}.")


def explanation(found: Explanation) -> None:
    """Print an explanation."""
    if found.floor is None:
        say(f"What each feature of this {found.method} model earns, on held-out auctions:")
        print_table(("feature", "revenue lost if shuffled"), ((k, f"{v:.2%}") for k, v in found.earnings.items()))
        return
    own = partial(in_terms, is_tender=found.winner == "lowest")
    say(own(f"Floor: {price(found.floor)}"), "bold")
    if found.rule is not None:
        say(f"The rule that wins: {found.rule}")
    if found.revenue is not None:
        say(own(f"Expect {found.sell_rate:.1%} to sell, and a revenue of {price(found.revenue)} per auction."))
    if found.moves:
        say()
        rows = ((name, f"{'-' if move < 0 else '+'}{price(abs(move))}") for name, move in found.moves.items())
        print_table(("feature", f"moved it from the typical {price(found.typical_floor or 0)} by"), rows)
    if found.curve:
        say()
        if found.curve_of == "all-auctions":
            say(own("The average curve of the held-out auctions, scaled to this floor:"))
        points = ((price(each["floor"]), price(each["revenue"]), f"{each['sell_rate']:.1%}") for each in found.curve)
        print_table([*map(own, ("floor", "revenue", "sell rate"))], points)


def simulation(written: Simulation, path: Path) -> None:
    """Print what a simulation wrote."""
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
        fit(run.result, run.audit, None)
        for notice in run.result.backtest.warnings:
            say(f"Warning: {notice.message}", "yellow")
        say()
    say("To try your own log: floorwise fit bids.csv --auction second-price --report report.html")
    say(f"Open the report on these last bids: {report}", "bold")


def report(result: FitResult | Backtest | Reading, path: Path | None) -> None:
    """Write the HTML report, if one is wanted, and say so."""
    if path:
        floorwise.write_report(result, path)
        say(f"Wrote the report {path}.", stderr=True)
