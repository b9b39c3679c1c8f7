"""Live tests, as people read them."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from floorwise.core.shell import shell_word
from floorwise.core.words import amount, counted, lift_text, price
from floorwise.present.show import print_advice
from floorwise.present.terminal import print_table, say

if TYPE_CHECKING:
    from floorwise.experiments.jobs import Reading
    from floorwise.experiments.plan import Plan
    from floorwise.policy.changes import Change


_CHANGES_SHOWN = 10


def print_plan(test: Plan, path: Path, schedule: Path | None = None) -> None:
    """Print a plan."""
    if test.is_out_of_reach:
        say(
            f"This test cannot be done: it would never end. The warning below says what can. {path} has its arms.",
            "bold",
        )
        return
    rows = ((arm.name, f"{arm.share:.1%}", f"{arm.worst_loss:.1%}") for arm in test.arms)
    print_table(("arm", "traffic", "may lose" if schedule else "may lose, if nobody reacts"), rows)
    say()

    days = f", or {counted(test.days_needed, 'day')} like the log's" if test.days_needed else ""
    if test.auctions_needed:
        say(f"To see a lift of {test.lift:.1%} takes about {test.auctions_needed:,} auctions in all{days}.")
    else:
        say(f"This test cannot be counted on to see a lift of {test.lift:.1%}, however long it runs.")
    in_money = f", or {amount(test.worst_cost, test.currency)} over the test" if test.price_unit else ""
    say(f"Worst likely cost: {test.worst_loss:.2%} of revenue{in_money}.")

    reading = f"floorwise experiment read LOG... --plan {shell_word(str(path))}"
    if schedule:
        say(f"Wrote the arms to {path}. Run them as {schedule} says.")
        unit = f" --unit {shell_word(str(test.schedule[0][0]))}" if test.design == "cluster" else ""
        say(f"Then: {reading} --design {test.design}{unit}")
    else:
        say(f"Wrote {path}. Serve it, then: {reading}")


def print_reading(result: Reading) -> None:
    """Print a live test so far."""
    words = result.words
    test = result.test
    steps = {"adopt": f"Roll out the arm '{test.best}'.", "experiment": "Let the test run."}
    print_advice(result.decision, words, steps.get(result.decision.verdict))
    say(f"{test.best} over {test.baseline}: {lift_text(test.lift, test.lift_interval)}")
    say(f"Read {test.auctions:,} {words.auction}s. The features removed {test.variance_removed:.0%} of the variance.")
    if test.units < test.auctions:
        say(f"Each {test.unit} drew its arm, so the interval counts those: {test.units:,}.")
    say()

    rows = (
        (
            arm.name,
            f"{arm.auctions:,}",
            price(arm.revenue),
            "" if arm.sell_rate is None else f"{arm.sell_rate:.1%}",
            "" if arm.name == test.control else lift_text(arm.lift, arm.lift_interval),
        )
        for arm in test.arms
    )
    titles = ("arm", "{auctions}", "{revenue} each", "{sell_rate}", "lift over the control (95%)")
    print_table([words.say(title) for title in titles], rows)

    if result.detail.segments:
        say()
        lifts = ((name, lift_text(arm.lift, arm.lift_interval)) for name, arm in result.best_by_segment)
        print_table((result.detail.segment_column or "", f"{test.best} over {test.baseline}"), lifts)
    say()
    title = words.say("The measured response points to these next {floors}")
    print_rule_changes(result.detail.next_floors, title, before="candidate")


def print_rule_changes(changes: list[Change], title: str, before: str) -> None:
    """Print the first rules that change, under a title. ``before`` heads the column of the old floors."""
    moved = [change for change in changes if change.change != "same"]
    if moved:
        cut = f", of which the first {_CHANGES_SHOWN}" if len(moved) > _CHANGES_SHOWN else ""
        say(f"{title} ({counted(len(moved), 'rule')}{cut}):")
        rows = ((change.rule, price(change.before), price(change.after)) for change in moved[:_CHANGES_SHOWN])
        print_table(("rule", before, "new"), rows)
        say()
