"""A night as people read it: in the terminal, and on a page."""

from __future__ import annotations

from typing import Any

from floorwise.core.words import amount, counted, lift_text
from floorwise.experiments.jobs import Reading
from floorwise.nightly.machine import Action
from floorwise.nightly.result import Night
from floorwise.present.report.page import render, view_of
from floorwise.present.show_live import print_rule_changes
from floorwise.present.terminal import print_table, say
from floorwise.present.totals import checklist_as_text, print_changes
from floorwise.totals.result import HistoryResult

_DAYS_SHOWN = 3
#: The warnings that ask for a step in the routine of someone who has a report.
_ASKING = ("setup-needed", "floors-not-set", "change-not-made", "nothing-to-try", "time-to-settle", "floors-stale")
#: For each action: the verdict whose colour the page takes, and its headline.
_HEADLINES = {
    Action.PUBLISH: ("adopt", "New floors are live"),
    Action.KEEP: ("keep", "The floors stay as they are"),
    Action.START_TEST: ("experiment", "A live test has started"),
    Action.WAIT: ("experiment", "The live test goes on"),
    Action.END_TEST: ("keep", "The live test has ended, with no change of floors"),
}
#: In their place, while a person has yet to act.
_WAITING = {
    Action.PUBLISH: "New floors are ready for you to set",
    Action.START_TEST: "A live test is ready for you to set up",
}


def render_page(night: Night) -> str:
    """Return the night's HTML report."""
    view = view_of(night.evidence) if night.evidence else {}
    verdict, headline = _HEADLINES[night.action]
    if _changes_no_cell(night):
        verdict, headline = _HEADLINES[Action.KEEP]
    to_do = _left_to_do(night)
    if to_do or night.checklist:
        headline = _WAITING.get(night.action, headline)
    own: dict[str, Any] = {
        "verdict": verdict,
        "advice": headline,
        "why": " ".join([night.message, *to_do]),
        "note": "the nightly job",
        "ledger": night.ledger,
        "warnings": night.warnings,
    }
    if isinstance(night.evidence, HistoryResult):
        own |= _lead_of_a_report(night, night.evidence, headline)
    return render(view | own)


def _lead_of_a_report(night: Night, result: HistoryResult, headline: str) -> dict[str, Any]:
    """Return the top of the page: the money so far, and then what to do now.

    The lift of one night's random changes is near 0 by design, and is not shown.
    """
    steps = [warning.message for warning in night.warnings if warning.code in _ASKING]
    if result.verdict == "keep" and any(warning.code == result.reason for warning in night.warnings):
        steps.append("Mend the report, and run the job again.")
    if night.checklist:
        steps.append(
            f"Make these changes in your ad network now.{_on_losses(result)} They are also in {night.checklist}."
        )
    lead: dict[str, Any] = {
        "is_routine": True,
        "why": night.message,
        "to_do": steps or ["Nothing needs doing until the next report."],
        "checklist": checklist_as_text(result) if night.checklist else None,
    }
    if not (night.ledger and night.ledger["days"]):
        return lead

    total = night.ledger["total"]
    currency = night.ledger["currency"]
    low, high = (amount(end, currency) for end in total["gain_interval"])
    did = "earned" if total["gain"] >= 0 else "cost"
    days = counted(len(night.ledger["days"]), "day")
    return lead | {
        "advice": f"The floors have {did} {amount(abs(total['gain']), currency)} so far",
        "why": f"That is over those that you had before, in {days}. The gain is likely to be from {low} to {high}.",
        "to_do": [f"{headline}. {night.message}", *lead["to_do"]],
    }


def _changes_no_cell(night: Night) -> bool:
    return isinstance(night.evidence, HistoryResult) and not night.evidence.projection.changes


def _on_losses(result: HistoryResult) -> str:
    """Return a sentence to add, if the checklist shows a change that loses."""
    if result.lift is None or all(cell.monthly_gain >= 0 for cell in result.projection.changes):
        return ""
    return " Make even those that show a loss, since the job learns from them or your limits need them."


def _left_to_do(night: Night) -> list[str]:
    """Return a sentence for each thing that a person must do before the live file has any effect."""
    return [warning.message for warning in night.warnings if warning.code == "setup-needed"]


def print_night(night: Night) -> None:
    """Print what a night did."""
    say(f"{night.action}: {night.message}", "bold")
    say()
    if night.ledger and night.ledger["days"]:
        _print_ledger(night.ledger)
    if night.reaction:
        say("Bidders go {likely:.0%} of the way to fully adjusting ({low:.0%} to {high:.0%}).".format(**night.reaction))

    evidence = night.evidence
    if night.checklist and isinstance(evidence, HistoryResult):
        print_changes(evidence)
        say(f"Make these changes in your ad network now, since the job counts them from now.{_on_losses(evidence)}")
        say(f"Checklist: {night.checklist}. If you leave a change out, write no in its column made.")
    elif not _changes_no_cell(night):
        print_rule_changes(night.changes, "Floors that change", "before")
    if evidence and not isinstance(evidence, HistoryResult):
        name = evidence.best if isinstance(evidence, Reading) else "the candidate"
        say(f"Lift of {name}: {lift_text(evidence.lift, evidence.lift_interval)}")
    if night.arms and "" not in night.arms:  # a report's one table has no name, and no control beside it
        say("Traffic: " + ", ".join(f"{name} {share:.1%}" for name, share in night.arms.items()))

    if night.dry_run:
        say(f"A dry run: nothing was written. The live file would {'change' if night.changed else 'stay as it is'}.")
    else:
        diff = f" Diff: {night.diff}" if night.diff else ""
        say(f"The live file {'was replaced' if night.changed else 'is unchanged'}.{diff}")
    if night.report:
        say(f"Report: {night.report}")


def _print_ledger(ledger: dict[str, Any]) -> None:
    def money(total: float) -> str:
        return amount(total, ledger["currency"]) if ledger["price_unit"] else "needs price_unit"

    days = ledger["days"]
    total = ledger["total"]
    lines = {line["day"]: line for line in days[-_DAYS_SHOWN:]}
    lines[f"{counted(len(days), 'day')} in all"] = total
    rows = [
        (name, money(line["gain"]), lift_text(line["lift"], line["lift_interval"]), money(line["exploring_cost"]))
        for name, line in lines.items()
    ]
    baseline = "the floors before" if days[-1]["source"] == "report" else "the control"
    print_table(("", f"earned over {baseline}", "lift (95%)", "exploring cost"), rows)

    over_replaced = total["over_replaced"]
    if over_replaced:
        lift = lift_text(over_replaced["lift"], over_replaced["lift_interval"])
        say(f"Over the floors that the job replaced: {lift}")
    left_out = ledger["left_out"]
    if left_out:
        say(f"{counted(len(left_out), 'day')} left out, of which the last is {left_out[-1]['day']}.")
    if total["rests_on_model"]:
        say("These figures rest on a model of how bidders answer to floors.")
    say()
