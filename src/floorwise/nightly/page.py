"""The HTML report of a night."""

from __future__ import annotations

from dataclasses import replace

from floorwise.core.errors import Notice
from floorwise.core.outputs import Output
from floorwise.nightly.night import Night
from floorwise.present.report.page import view_of, write_page

_HEADLINES = {
    "publish": ("adopt", "New floors are live"),
    "keep": ("keep", "The floors stay as they are"),
    "start-test": ("experiment", "A live test has started"),
    "wait": ("experiment", "The live test goes on"),
    "end-test": ("keep", "The live test has ended, with no change of floors"),
}
#: In their place, while a person has yet to act.
_WAITING = {"publish": "New floors are ready for you to set", "start-test": "A live test is ready for you to set up"}


def with_page(night: Night, output: Output) -> Night:
    """Write the night's report. The live file is already in place, so a failure here is only a warning."""
    view = view_of(night.evidence) if night.evidence else {}
    verdict, advice = _HEADLINES[night.action]
    to_do = _left_to_do(night)
    try:
        write_page(
            view
            | {
                "verdict": verdict,
                "advice": _WAITING.get(night.action, advice) if to_do else advice,
                "why": " ".join([night.message, *to_do]),
                "note": "the nightly job",
                "ledger": night.ledger,
            },
            output,
        )
    except OSError as error:
        return replace(night, warnings=[*night.warnings, Notice("no-report", f"Cannot write {output.path}: {error}.")])
    return replace(night, report=str(output.path))


def _left_to_do(night: Night) -> list[str]:
    """Return a sentence for each thing that a person must do before the live file has any effect."""
    steps = [warning.message for warning in night.warnings if warning.code == "setup-needed"]
    if night.checklist:
        steps.append(f"They run once you have made the changes that {night.checklist} lists.")
    return steps
