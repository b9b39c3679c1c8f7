"""The HTML report of a night."""

from __future__ import annotations

from dataclasses import replace

from floorwise.apps.nightly.night import Night
from floorwise.core.errors import Notice
from floorwise.core.outputs import Output
from floorwise.present.report.page import write_page
from floorwise.present.report.writing import view_of

_HEADLINES = {
    "publish": ("adopt", "New floors are live"),
    "keep": ("keep", "The floors stay as they are"),
    "start-test": ("experiment", "A live test has started"),
    "wait": ("experiment", "The live test goes on"),
    "end-test": ("keep", "The live test has ended, with no change of floors"),
}


def with_page(night: Night, output: Output) -> Night:
    """Write the night's report. The floors are already live, so a failure here is only a warning."""
    view = view_of(night.evidence) if night.evidence else {}
    verdict, advice = _HEADLINES[night.action]
    try:
        write_page(
            view
            | {
                "verdict": verdict,
                "advice": advice,
                "why": night.message,
                "note": "the nightly job",
                "ledger": night.ledger,
            },
            output,
        )
    except OSError as error:
        return replace(night, warnings=[*night.warnings, Notice("no-report", f"Cannot write {output.path}: {error}.")])
    return replace(night, report=str(output.path))
