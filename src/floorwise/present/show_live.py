"""Live tests and nights, as people read them."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from floorwise.core.words import amount, in_terms, lift_text, price
from floorwise.present.show import advice
from floorwise.present.terminal import print_table, say

if TYPE_CHECKING:
    from floorwise.apps.nightly.running import Night
    from floorwise.evaluate.live.plan import Plan
    from floorwise.evaluate.live.reading import Reading
    from floorwise.policy.changes import Change


def plan(found: Plan, path: Path) -> None:
    """Print a plan."""
    rows = ((each.name, f"{each.share:.1%}", f"{each.worst_loss:.1%}") for each in found.arms)
    print_table(("arm", "traffic", "may lose, if nobody reacts"), rows)
    say()
    days = f", or {found.days_needed:,} day{'s' * (found.days_needed > 1)} like the log's" if found.days_needed else ""
    say(f"To see a lift of {found.lift:.1%} takes about {found.auctions_needed:,} auctions in all{days}.")
    say(
        f"Worst likely cost: {found.worst_loss:.2%} of revenue, or {amount(found.worst_cost, found.currency)} over "
        f"the test."
    )
    say(f"Wrote {path}. Serve it, then: floorwise experiment read LOG... --plan {path}")


def reading(found: Reading) -> None:
    """Print a live test so far."""
    own = partial(in_terms, is_tender=found.is_tender)
    steps = {"adopt": f"Roll out the arm '{found.best}'.", "experiment": "Let the test run."}
    advice(found.verdict, found.why, found.is_tender, steps.get(found.verdict))
    say(f"{found.best} over {found.baseline}: {lift_text(found.lift, found.lift_interval)}")
    say(own(f"Read {found.auctions:,} auctions. The features removed {found.variance_removed:.0%} of the variance."))
    say()
    rows = (
        (
            a.name,
            f"{a.auctions:,}",
            price(a.revenue),
            f"{a.sell_rate:.1%}",
            "" if a.name == found.control else lift_text(a.lift, a.lift_interval),
        )
        for a in found.arms
    )
    print_table([*map(own, ("arm", "auctions", "revenue each", "sell rate", "lift over the control (95%)"))], rows)
    if found.segments:
        say()
        best = ((each["segment"], next(a for a in each["arms"] if a.name == found.best)) for each in found.segments)
        lifts = ((name, lift_text(arm.lift, arm.lift_interval)) for name, arm in best)
        print_table((found.segment_column or "", f"{found.best} over the control"), lifts)
    say()
    _changes(found.next_floors, own("The measured response points to these next floors"), "candidate")


def _changes(changes: list[Change], title: str, before: str) -> None:
    moved = [each for each in changes if each.change != "same"]
    if moved:
        say(f"{title} ({len(moved):,} rule{'s' * (len(moved) > 1)}{', of which the first 10' * (len(moved) > 10)}):")
        print_table(
            ("rule", before, "new"), ((each.rule, price(each.before), price(each.after)) for each in moved[:10])
        )
        say()


def night(found: Night) -> None:
    """Print what a night did."""
    say(f"{found.action}: {found.message}", "bold")
    say()
    if found.ledger and found.ledger["days"]:
        ledger, currency = found.ledger, found.ledger["currency"]
        lines = [
            *((each["day"], each) for each in ledger["days"][-3:]),
            (f"all {len(ledger['days'])} days", ledger["total"]),
        ]
        print_table(
            ("", "earned over the control", "lift (95%)", "exploring cost"),
            (
                (
                    name,
                    amount(each["gain"], currency),
                    lift_text(each["lift"], each["lift_interval"]),
                    amount(each["exploring_cost"], currency),
                )
                for name, each in lines
            ),
        )
        say()
    if found.reaction:
        say("Bidders go {likely:.0%} of the way to fully adjusting ({low:.0%} to {high:.0%}).".format(**found.reaction))
    _changes(found.changes, "Floors that change", "before")
    if found.evidence:
        say(
            f"Lift of {getattr(found.evidence, 'best', 'the candidate')}: "
            f"{lift_text(found.evidence.lift, found.evidence.lift_interval)}"
        )
    if found.arms:
        say("Traffic: " + ", ".join(f"{name} {share:.1%}" for name, share in found.arms.items()))
    if found.dry_run:
        say(f"A dry run: nothing was written. The live file would {'change' if found.changed else 'stay as it is'}.")
    else:
        say(
            f"The live file {'was replaced' if found.changed else 'is unchanged'}."
            + f" Diff: {found.diff}" * bool(found.diff)
        )
    if found.report:
        say(f"Report: {found.report}")
