"""What the page keeps: studies and their work in a scratch folder, and weekly jobs in a lasting one."""

from __future__ import annotations

import hashlib
import json
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from starlette.exceptions import HTTPException

from floorwise.ui.study import Study
from floorwise.ui.work import Work

#: What a job's folder holds: its settings, and the exports that it reads.
SETTINGS, REPORTS = "floorwise.toml", "reports"
_ID_BYTES = 8


@dataclass
class Workspace:
    """Everything that the page knows. It lives in the server, so that every tab sees the same.

    Attributes
    ----------
    works : dict
        Each task that was started, by a digest of what it was given. The same answers thus find the same result.
    job_runs : dict
        The latest run of each job, by the job's name.
    """

    scratch: Path
    jobs: Path
    clock: Callable[[], datetime | None]
    studies: dict[str, Study] = field(default_factory=dict)
    works: dict[str, Work] = field(default_factory=dict)
    job_runs: dict[str, Work] = field(default_factory=dict)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for work in self.works.values():
            work.cancel()

    @staticmethod
    def new_id() -> str:
        """Return an id for a study or a task that is unlike any other."""
        return secrets.token_hex(_ID_BYTES)

    def study(self, study_id: str) -> Study:
        """Return a study, which is begun if this is the first that is heard of it."""
        if not re.fullmatch(f"[0-9a-f]{{{2 * _ID_BYTES}}}", study_id):
            raise HTTPException(404)
        if study_id not in self.studies:
            folder = self.scratch / study_id
            folder.mkdir()
            self.studies[study_id] = Study(study_id, folder)
        return self.studies[study_id]

    def work(self, task: str, arguments: dict[str, Any], inputs: Sequence[Path], shown_at: str) -> Work:
        """Return the work of a task on these files. It may be new, and not yet started."""
        versions = [(str(path), path.stat().st_mtime_ns) for path in inputs]
        given = json.dumps([task, arguments, versions], sort_keys=True)
        digest = hashlib.sha256(given.encode()).hexdigest()[: 2 * _ID_BYTES]
        if digest not in self.works:
            self.works[digest] = Work(digest, self.scratch / f"work-{digest}", task, arguments, inputs, shown_at)
        self.works[digest].shown_at = shown_at
        return self.works[digest]

    def job_names(self) -> list[str]:
        """Return the names of the saved jobs."""
        return sorted(settings.parent.name for settings in self.jobs.glob(f"*/{SETTINGS}"))

    def job_folder(self, name: str) -> Path:
        """Return a saved job's folder. The name is looked up, and never joined to a path as it came."""
        if name not in self.job_names():
            raise HTTPException(404)
        return self.jobs / name
