"""The folder of fetched reports: a CSV file for each day, and a hidden note of the days that are final.

A day that is fetched again replaces its own file. So no two files share a day, however much the vendor revised it.
"""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from floorwise.core.errors import InputError
from floorwise.core.outputs import Output
from floorwise.nightly.pull.settings import PullSettings
from floorwise.nightly.pull.vendor import NAMED_LABELS, Row

_PROGRESS_FILE = ".pulled.json"
_DAY_FILE = re.compile(r"\d{4}-\d\d-\d\d\.csv")
_HIDDEN = (".", "_")  # the reader passes over a name that starts so


class Progress(BaseModel):
    """How far fetching has come.

    Attributes
    ----------
    query : dict
        The settings that decide what a day's file holds.
    time_zone : str or None
        The zone of the days, such as ``America/New_York``.
    first_day : date or None
        The day from which the folder should have no gap.
    final : dict
        The number of rows of each day that need not be fetched again. A day without rows has no file.
    """

    query: dict[str, Any]
    time_zone: str | None = None
    first_day: date | None = None
    final: dict[date, int] = {}


@dataclass(frozen=True)
class DayFolder:
    """The folder that holds what one table ``[pull]`` fetches."""

    path: Path
    settings: PullSettings

    def file_of(self, day: date) -> Path:
        """Return the path of a day's file, which may not exist."""
        return self.path / f"{day}.csv"

    def read_progress(self) -> Progress:
        """Return how far fetching has come. Refuse a folder whose files would not make one report with new ones."""
        self._check_has_only_days()
        query = self.settings.model_dump(exclude={"first_days"})
        query["filters"] = {label: sorted(set(values)) for label, values in self.settings.filters.items()}

        note = self.path / _PROGRESS_FILE
        if not note.exists():
            return Progress(query=query)
        try:
            progress = Progress.model_validate_json(note.read_bytes())
        except ValidationError:
            raise InputError("bad-file", f"{note} is damaged. Remove it, and the days are fetched again.") from None

        changed = [name for name in query if progress.query.get(name) != query[name]]
        if changed:
            raise InputError(
                "bad-option",
                f"{self.path} holds days that were fetched with [pull] {changed[0]} as "
                f"{progress.query.get(changed[0])!r}. Set that again, or move the folder away to begin anew.",
            )
        return progress

    def _check_has_only_days(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise InputError("bad-output", f"{self.path} is a file. Name a folder for the fetched reports.")
        names = sorted(path.name for path in self.path.glob("*"))
        others = [name for name in names if not name.startswith(_HIDDEN) and not _DAY_FILE.fullmatch(name)]
        if others:
            raise InputError(
                "bad-output",
                f"{self.path} also holds {others[0]}, so a day could be counted twice. Give the fetched reports a "
                "folder of their own.",
            )

    def write(self, days: Mapping[date, list[Row]], currency: str, progress: Progress) -> list[Path]:
        """Write each day's file atomically, and return their paths.

        The progress comes last, so that a run which is cut short fetches the same days again.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        for day in sorted(days):
            Output(self.file_of(day)).write(self._render(days[day], currency))
        Output(self.path / _PROGRESS_FILE, overwrite=True).write(progress.model_dump_json(indent=1))
        return [self.file_of(day) for day in sorted(days)]

    def _render(self, rows: list[Row], currency: str) -> str:
        """Return a day's CSV. The reader takes no label from a heading that ends in ``.displayLabel``."""
        labels = self.settings.labels
        named = [label for label in labels if label in NAMED_LABELS]
        name_headings = [f"{label}.displayLabel" for label in named]

        text = io.StringIO()
        writer = csv.writer(text)
        writer.writerow(["date", *labels, *name_headings, "requests", "impressions", "revenue_micros", "currency"])
        for row in sorted(rows, key=lambda row: list(row.labels.values())):
            cell = [row.labels[label] for label in labels]
            names = [row.names[label] for label in named]
            writer.writerow([row.day, *cell, *names, row.requests, row.impressions, row.revenue_micros, currency])
        return text.getvalue()
