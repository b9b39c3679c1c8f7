"""The nightly job: ``init`` sets it up, ``run`` runs it, ``status`` says where it stands, ``tick_off`` answers it."""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from floorwise.core.dates import timestamps_of
from floorwise.core.errors import InputError, Notice
from floorwise.core.outputs import Output, PathLike
from floorwise.nightly.checklist import CHECKLIST_FILE, checklist_text
from floorwise.nightly.result import Night, Run
from floorwise.nightly.running import run_night
from floorwise.nightly.settings import read_settings
from floorwise.nightly.starting import NewJob, Origins, start_job
from floorwise.nightly.status import Status, read_status
from floorwise.nightly.store import Store
from floorwise.read import options

__all__ = ["Night", "Status", "init", "run", "status", "tick_off"]


def init(
    logs: PathLike | Sequence[PathLike] | None,
    path: PathLike = "floorwise.toml",
    *,
    target: str | None = None,
    origins: Origins = (),
    current: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    **log_options: Any,
) -> list[Notice]:
    """Write a commented settings file for the job, from a look at the logs. If anything is refused, nothing is written.

    Parameters
    ----------
    logs : path, list of paths, or None
        Files, folders or patterns, of bids or of a daily report. With none, the job is for a page's events.
    path : path
        Where to write the settings. A file that is there already is replaced only with ``overwrite=True``.
    target : {"prebid-js", "prebid-server", "gam", "csv"}, optional
        The kind of live file. The default is the logs' own format if that is one of these, and otherwise ``csv``.
    origins : list of str, or function
        For logs of bids: the sites that may post events to ``floorwise serve``. A report refuses them. A function
        that returns them is called only if they are needed.
    current : path, optional
        A file of today's floors, which become the first live file.
    settings : dict, optional
        Further keys of the settings file, such as ``min_floor`` or ``max_changes``. One that is None is passed over.
        A file's name is relative to the settings file if it is text, and to the working folder if it is a ``Path``.
    **log_options
        Those of ``read_log``, which are kept under ``[log]``.

    Returns
    -------
    list of Notice
        Warnings, each with a ``code`` and a ``message``.

    Examples
    --------
    >>> import floorwise as fw
    >>> import pandas as pd
    >>> days = pd.date_range("2026-03-01", periods=7)
    >>> totals = pd.DataFrame({"date": days, "country": "US", "requests": 9000, "impressions": 8000, "revenue": 9.5})
    >>> totals.to_csv("report.csv", index=False)
    >>> warnings = fw.job.init("report.csv", "job.toml", settings={"max_floor": 5}, currency="USD", overwrite=True)
    >>> "max_floor = 5" in open("job.toml").read()
    True
    """
    names = [logs] if isinstance(logs, str | os.PathLike) else logs or []
    job = NewJob(
        logs=[os.fspath(name) for name in names],
        options=options.log_options(log_options),
        path=Path(path),
        target=target,
        origins=origins,
        settings={name: value for name, value in (settings or {}).items() if value is not None},
    )
    return start_job(job, current)


def run(
    path: PathLike,
    *,
    dry_run: bool = False,
    rollback: bool = False,
    resume: bool = False,
    as_of: datetime | None = None,
    rebuild: bool = False,
    settle: bool = False,
) -> Night:
    """Run the job once: read recent logs, check them, and change the live floors only on evidence.

    Parameters
    ----------
    path : path
        The job's settings file.
    dry_run : bool
        Whether only to say what would be done, and write nothing.
    rollback : bool
        Whether to restore the live file before this one, and hold it.
    resume : bool
        Whether to lift a rollback or ``settle``, and accept the live file and the logs as they are.
    as_of : datetime, optional
        Run as if it were this time. One with no zone is in UTC.
    rebuild : bool
        Whether to work the ledger out again, from every log.
    settle : bool
        With a report: whether to stop varying the floors, and give the best ones.

    Returns
    -------
    Night
        The ``action``, its ``message``, whether it ``changed`` the live file, the ``ledger`` and the ``warnings``.

    Examples
    --------
    >>> import floorwise as fw
    >>> import pandas as pd
    >>> days = pd.date_range("2026-03-01", periods=7)
    >>> totals = pd.DataFrame({"date": days, "country": "US", "requests": 9000, "impressions": 8000, "revenue": 9.5})
    >>> totals.to_csv("report.csv", index=False)
    >>> warnings = fw.job.init("report.csv", "job.toml", currency="USD", overwrite=True)
    >>> print(fw.job.run("job.toml", as_of=pd.Timestamp("2026-03-08"), dry_run=True).action)
    publish
    """
    asked = Run(
        now=round(1e6 * time.time()) if as_of is None else timestamps_of(as_of),
        is_replay=as_of is not None,
        dry_run=dry_run,
        rollback=rollback,
        resume=resume,
        rebuild=rebuild,
        settle=settle,
        folder=Path(path).parent,
    )
    return run_night(Path(path), asked)


def status(path: PathLike) -> Status:
    """Say where the job stands. This runs nothing, and reads no log.

    Parameters
    ----------
    path : path
        The job's settings file.

    Returns
    -------
    Status
        The last run's ``message``, the ``checklist``, what has been ``earned``, and the day of the ``next_change``.

    Examples
    --------
    >>> import floorwise as fw
    >>> warnings = fw.job.init(None, "page.toml", settings={"state": "page-state"}, overwrite=True)
    >>> status = fw.job.status("page.toml")
    >>> status.message, status.checklist
    (None, [])
    """
    return read_status(read_settings(Path(path)))


def tick_off(path: PathLike, made: Collection[int]) -> None:
    """Record which changes of the checklist were made. Call it again to correct that, until a run gives a new list.

    A cell whose change was not made is credited with its earlier floor, and is listed again.

    Parameters
    ----------
    path : path
        The job's settings file.
    made : collection of int
        The positions in ``status(path).checklist`` of the changes that were made. All others were not.

    Returns
    -------
    None
        The ticks are in the column ``made`` of the checklist's file, where the next run reads them.

    Examples
    --------
    >>> import floorwise as fw
    >>> import pandas as pd
    >>> days = pd.date_range("2026-03-01", periods=7)
    >>> totals = pd.DataFrame({"date": days, "country": "US", "requests": 9000, "impressions": 8000, "revenue": 9.5})
    >>> totals.to_csv("report.csv", index=False)
    >>> warnings = fw.job.init("report.csv", "job.toml", settings={"min_floor": 0.2}, currency="USD", overwrite=True)
    >>> night = fw.job.run("job.toml", as_of=pd.Timestamp("2026-03-08"))
    >>> fw.job.tick_off("job.toml", [0])
    >>> [row.made for row in fw.job.status("job.toml").checklist]
    [True]
    """
    settings = read_settings(Path(path))
    with Store.opened(settings.live, Path(settings.state), lock=True) as store:
        listed = store.memory().checklist
        positions = range(len(listed.changes) if listed else 0)
        unknown = [position for position in made if isinstance(position, bool) or position not in positions]
        if unknown:
            raise InputError(
                "bad-option",
                f"The checklist has no row at the position {unknown[0]!r}. Its {len(positions)} rows count from 0.",
            )
        if listed is not None:
            ticked = listed.ticked([position in made for position in positions])
            Output(store.folder / CHECKLIST_FILE, overwrite=True).write(checklist_text(ticked))
