"""Starting a job: its settings and its first live file, which are checked in full before either is written."""

from __future__ import annotations

import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from floorwise.backtesting.steps import tables_for
from floorwise.core.errors import InputError, Notice
from floorwise.core.file_kinds import FLOORS_KIND
from floorwise.core.names import as_names
from floorwise.core.outputs import Output, PathLike, check_apart
from floorwise.nightly.init import first_settings, with_settings
from floorwise.nightly.limits import destination
from floorwise.nightly.reading import check_zone, with_limits_loaded
from floorwise.nightly.settings import JOB_NAME, Settings, validate_settings, with_paths_resolved
from floorwise.policy.loading import as_policy, code_columns
from floorwise.policy.policy import as_rules
from floorwise.read.files.stores import in_store
from floorwise.read.log import AuctionLog
from floorwise.read.options import LogOptions
from floorwise.read.reading import read_input
from floorwise.read.reports.report import Report
from floorwise.read.sources.paths import local_files
from floorwise.totals.fit import TotalsOptions, build_history

#: The sites that may post events, or a function that asks for them.
Origins = Iterable[str] | str | Callable[[], Iterable[str] | str]


@dataclass(frozen=True)
class NewJob:
    """The arguments of ``job.init``."""

    logs: list[str]
    options: LogOptions
    path: Path
    target: str | None
    origins: Origins
    settings: Mapping[str, Any]


def start_job(job: NewJob, current: PathLike | None) -> list[Notice]:
    """Write the settings, and the ``current`` floors as the live file. Return any warnings."""
    files = job.options.files
    inputs = local_files(job.logs)
    settings_file = Output(job.path, files.overwrite, [*inputs, *filter(None, [current])])
    settings_file.check()
    if job.path.exists() and not files.overwrite:
        raise InputError("bad-output", f"{job.path} exists, and was left as it is. Edit it, or name another file.")
    if files.rejects:
        check_apart([settings_file, Output(files.rejects)])

    codes = [] if current is None else code_columns(as_policy(current, spelling=files.spelling))
    log = read_input(job.logs, job.options, codes) if job.logs else None
    origins = _sites(job.origins, log)
    text, notices = first_settings(log, job.logs, job.options, job.path, job.target, origins)
    text = with_settings(text, job.settings, job.path)
    settings = with_paths_resolved(validate_settings(tomllib.loads(text), ""), job.path)
    if log is not None and job.settings:
        _check_against(log, settings)
    if current is None:
        settings_file.write(text)
        return notices

    live = _live_output(settings, current, inputs)
    check_apart([settings_file, live])
    floors, on_the_floors = _as_live_file(current, log, settings)
    with settings_file.atomic() as scratch:  # the settings appear only once the floors have
        scratch.write_bytes(text.encode())
        if not _is_same_file(settings.live, current):
            live.write(floors)
    return [*notices, *on_the_floors]


def _sites(origins: Origins, log: AuctionLog | Report | None) -> list[str]:
    """Return the sites that may post events. A job on a report collects none, so nobody is asked for them."""
    if not isinstance(log, Report):
        return as_names(origins() if callable(origins) else origins)
    if not callable(origins) and as_names(origins):
        raise InputError("bad-option", f"{log.name} is a report of totals, which needs no events. Leave out --origins.")
    return []


def _check_against(log: AuctionLog | Report, settings: Settings) -> None:
    """Refuse settings that contradict each other or the log, as the first run would."""
    destination(settings).menu(settings.menu)
    _ = with_limits_loaded(settings, log.terms).seller
    if isinstance(log, Report):
        check_zone(log, settings)
        build_history(log, settings.fields, TotalsOptions(settings.floor_history, groups=settings.groups))


def _is_same_file(live: str, current: PathLike) -> bool:
    return Path(live).resolve() == Path(current).resolve()


def _live_output(settings: Settings, current: PathLike, inputs: list[Path]) -> Output:
    if in_store(settings.live):
        raise InputError("bad-option", "The live file is in an object store. Put today's floors there yourself.")
    live = Output(settings.live, settings.log.files.overwrite, inputs)
    if Path(settings.live).exists() and not _is_same_file(settings.live, current):
        raise InputError(
            "bad-output",
            f"{settings.live} exists, and was left as it is. Remove it, or start the job in another folder.",
        )
    live.check(FLOORS_KIND)
    return live


def _as_live_file(current: PathLike, log: AuctionLog | Report | None, settings: Settings) -> tuple[str, list[Notice]]:
    """Return today's floors as the job's target takes them, and any warnings."""
    policy = as_policy(current, settings.field_map, settings.log.files.spelling)
    rules = as_rules(policy, JOB_NAME) if log is None else tables_for(policy, log, JOB_NAME)
    if isinstance(log, Report):  # this refuses floors by a label that the report lacks
        rules.main.predict(build_history(log, settings.fields, TotalsOptions(groups=settings.groups)).cells)
    place = replace(destination(settings), extras=rules.extras)
    if log is not None:
        place = place.for_log(log, settings.menu)
    return place.text(rules.tables, rules.currency, rules.price_unit)
