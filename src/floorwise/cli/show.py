"""Results as people read them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import floorwise
from floorwise.cli.terminal import print_table, say
from floorwise.core.words import BASELINES, lift_text, price, unit
from floorwise.logs.audit import audit_facts

if TYPE_CHECKING:
    from floorwise.evidence.experiment.reading import Reading
    from floorwise.evidence.explain import Explanation
    from floorwise.evidence.result import Backtest
    from floorwise.jobs.demo import DemoRun
    from floorwise.jobs.fit import FitResult
    from floorwise.jobs.simulate import Simulation
    from floorwise.logs.audit import Audit


def audit(found: Audit) -> None:
    """Print an audit."""
    print_table(("", ""), audit_facts(found), numeric=False)


def _rules(result: Backtest) -> None:
    largest = sorted(result.rules, key=lambda each: -each.revenue_share)[:10]
    several = len({each.group for each in result.rules}) > 1
    print_table(
        ("rule", "floor", "traffic", "revenue"),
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
    more = f"These earn most, of {len(result.rules):,} rules; --json and --report list all. " * (len(result.rules) > 10)
    say(f"{more}The default takes {result.default_share:.1%} of traffic.")
    if dead:
        say(f"Dead rules, which won no auction: {len(result.dead_rules):,} ({dead}).")
    say()


def backtest(result: Backtest, constant: str) -> None:
    """Print a backtest. ``constant`` says where the best constant came from."""
    base, baseline = result.baseline_revenue, BASELINES[result.baseline]
    span = f", {result.first_time[:10]} to {result.last_time[:10]}" if result.first_time and result.last_time else ""
    say(f"Scored on {result.test_auctions:,} {result.auction} auctions{span}.")
    say()
    rows = [
        (f"baseline: {baseline}", base, result.baseline_sell_rate),
        (f"{constant}: {price(result.constant_reserve)}", result.constant_revenue, result.constant_sell_rate),
        ("these floors", result.revenue, result.sell_rate),
        ("ceiling: every top bid", result.ceiling_revenue, None),
    ]
    if result.revenue_if_bidders_adjust is not None:  # with bids as they were, the top bid is no ceiling
        rows[1:] = [
            ("these floors, if bidders don't react", result.revenue, result.sell_rate),
            (
                "these floors, if they fully adjust",
                result.revenue_if_bidders_adjust,
                result.sell_rate_if_bidders_adjust,
            ),
        ]
    print_table(
        ("", f"per auction, in {unit(result.currency, result.price_unit)}", "lift", "sell rate"),
        (
            (name, price(earned), f"{earned / base - 1:+.1%}" if base else "", "" if rate is None else f"{rate:.1%}")
            for name, earned, rate in rows
        ),
    )
    say()
    if result.rules:
        _rules(result)
    if result.replay_check:
        say(f"The replay {result.replay_check}.")
    if result.buyers and result.buyers[0].share:
        shares = (f"{each.name} {each.share:.0%}" for each in result.buyers[:5] if each.share >= 0.005)
        say(f"Who pays the gain: {', '.join(shares)}.")
    if result.revenue_if_bidders_adjust is not None:
        adjusted = lift_text(result.lift_if_bidders_adjust, result.lift_if_bidders_adjust_interval)
        say(f"Lift over {baseline} if bidders don't react: {lift_text(result.lift, result.lift_interval)}")
        say(f"Lift if bidders fully adjust: {adjusted}")
    else:
        say(f"Lift over {baseline}, with its 95% interval: {lift_text(result.lift, result.lift_interval)}")
    if result.bound and result.bound.vacuous:
        say(
            f"The best bound that applies ({result.bound.name}) says nothing: there are too few auctions for --max-bid."
        )
    elif result.bound:
        say(
            f"With {1 - result.bound.delta:.0%} confidence, independent auctions like these earn at least "
            f"{price(result.bound.value)} each ({result.bound.name})."
        )
    say(f"Verdict: {result.verdict}. {result.why}", "bold")


def fit(result: FitResult, found: Audit, saved: Path | None) -> None:
    """Print a fit."""
    policy = result.policy
    assert policy.training is not None and policy.advice is not None
    say(f"Read {found.auctions:,} auctions from {found.rows:,} rows.")
    special = {"none": "that no reserve does best", "rules": "a table of rules", "constant": "one floor for all"}
    learned = special.get(policy.method, f"{policy.method} floors")
    say(f"Learned {learned} from {policy.training.auctions:,} of them.")
    say(f"Features used: {', '.join(policy.features) or 'none'}")
    backtest(result.backtest, "best constant")
    lifts = {each.method: each.lift for each in result.methods}
    if lifts.get("rules") is not None and lifts.get("forest") is not None:
        say(f"The rule budget's cost: this table gains {lifts['rules']:+.1%}, and the forest {lifts['forest']:+.1%}.")
    if policy.advice.refit:
        say("The model was then fitted again on every auction, so it is not quite the one that was scored.")
    if saved:
        say(f"Saved {saved}{'' if policy.advice.advised else ', marked as not advised'}.")


def explanation(found: Explanation) -> None:
    """Print an explanation."""
    if found.floor is None:
        say(f"What each feature of this {found.method} model earns, on held-out auctions:")
        print_table(("feature", "revenue lost if shuffled"), ((k, f"{v:.2%}") for k, v in found.earnings.items()))
        return
    say(f"Floor: {price(found.floor)}", "bold")
    if found.rule is not None:
        say(f"The rule that wins: {found.rule}")
    if found.revenue is not None:
        say(f"Expect {found.sell_rate:.1%} to sell, and {price(found.revenue)} per auction.")
    if found.moves:
        say()
        rows = ((name, f"{'-' if move < 0 else '+'}{price(abs(move))}") for name, move in found.moves.items())
        print_table(("feature", f"moved it from the typical {price(found.typical_floor or 0)} by"), rows)
    if found.curve:
        say()
        if found.curve_of == "all-auctions":
            say("The average curve of the held-out auctions, scaled to this floor:")
        points = ((price(each["floor"]), price(each["revenue"]), f"{each['sell_rate']:.1%}") for each in found.curve)
        print_table(("floor", "revenue", "sell rate"), points)


def simulation(written: Simulation, path: Path) -> None:
    """Print what a simulation wrote."""
    say(f"Wrote {written.auctions:,} simulated auctions in {written.rows:,} rows to {path}.")
    say(
        f"No reserve earns {price(written.no_reserve_revenue)} per auction, and the best reserves "
        f"{price(written.best_revenue)} ({written.attainable_lift:+.1%})."
    )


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
    say("Now your own log: floorwise fit bids.csv --auction second-price -o model.json")
    say(f"Open the simulated exchange's report: {report}", "bold")


def report(result: FitResult | Backtest | Reading, path: Path | None) -> None:
    """Write the HTML report, if one is wanted, and say so."""
    if path:
        floorwise.write_report(result, path)
        say(f"Wrote the report {path}.", stderr=True)
