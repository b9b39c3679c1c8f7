"""What the page's work processes run. Each task calls the public functions, and returns what the page is to show.

Messages keep the command line's flags here, so that every file is the one that the command would write.
"""

from __future__ import annotations

import inspect
import json
import logging
import os
import shutil
import sys
import tempfile
from collections.abc import Callable
from contextlib import chdir, suppress
from dataclasses import asdict, dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import floorwise as fw
from floorwise import guide
from floorwise.core.callers import TERMINAL, called_by
from floorwise.core.errors import InputError, MissingLibrary, Notice
from floorwise.core.names import as_names
from floorwise.core.progress import LOGGER, step
from floorwise.core.words import plain_number
from floorwise.exports.targets import file_suffix
from floorwise.ui.uploads import free_place
from floorwise.ui.wording import Wording
from floorwise.ui.work import FILES, OUTCOME, STEP, TASK
from floorwise.ui.workspace import REPORTS, SETTINGS

Options = dict[str, Any]
Outcome = dict[str, Any]

_MOST_VALUES = 2000  # that are offered for a column when a segment is looked up


@dataclass
class _Files:
    """The files that a task offers, the commands that write the same, and what it warned of."""

    downloads: list[dict[str, str]] = field(default_factory=list)
    commands: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def offer(self, name: str, title: str) -> None:
        self.downloads.append({"name": name, "title": title})

    def warn(self, notices: list[Notice]) -> None:
        self.warnings += [notice.message for notice in notices]

    def write_settings(self, reading: Options) -> str:
        name = _free_name("settings.toml")
        Path(name).write_bytes(guide.settings_text(reading).encode())
        return name


def _free_name(wanted: str) -> str:
    """Return a name for an output that no input has, since today's floors may be last month's download."""
    return free_place(Path(), wanted).name


def preview(logs: list[str], reading: Options) -> Outcome:
    """Take a first look at the files."""
    return asdict(guide.preview(logs, **reading))


def fit(logs: list[str], reading: Options, options: Options) -> Outcome:
    """Learn floors, and write what the verdict calls for: the floors, or a live test of them."""
    sale = guide.Sale(reading["auction"], reading.get("winner", "highest"))
    options = {"target": "csv"} | options
    dialect = options.pop("dialect", None)
    if dialect and options["target"] != "sql":
        raise InputError("bad-option", "--dialect needs --for sql. Leave it empty.")

    files = _Files()
    settings = files.write_settings(reading)
    result = fw.fit(logs, settings=settings, **options)
    step("Writing the report")
    model = _free_name("model.json")
    report = _free_name("report.html")
    result.save(model)
    fw.write_report(result, report)
    outputs = {"output": model, "report": report}
    files.commands.append(guide.command_line(["fit", *logs], {"settings": settings, **options, **outputs}))

    test = None
    if result.verdict == "adopt":
        _export(model, options["target"], dialect, sale, files)
    elif result.verdict == "experiment" and not sale.is_of_lots:
        test = _plan_test(model, logs, settings, _test_options(result, options), files)
    files.offer(report, "The report")
    files.offer(settings, "The settings")
    files.offer(model, "The model")

    assert result.policy.advice is not None
    return asdict(files) | {
        "report": _embedded(result, sale),
        "verdict": result.verdict,
        "blames_the_log": result.policy.advice.blames_the_log,
        "choices": [asdict(choice) for choice in result.choices],
        "test": test,
        "model": model,
        "segments": _values_to_look_up(result.policy),
    }


def _export(model: str, target: str, dialect: str | None, sale: guide.Sale, files: _Files) -> None:
    name = _free_name(sale.words.say("new-{floors}.{suffix}", suffix=file_suffix(target)))
    before = set(Path().iterdir())
    files.warn(fw.export(model, name, target=target, dialect=dialect))
    files.commands.append(guide.command_line(["export", model], {"target": target, "dialect": dialect, "output": name}))
    files.offer(name, sale.words.say("The new {floors}"))
    _offer_steps(before | {Path(name)}, files)


def _offer_steps(known: set[Path], files: _Files) -> None:
    """Offer the instructions that some targets write beside their floors."""
    for path in sorted(set(Path().iterdir()) - known):
        files.offer(path.name, "The steps to set them up")


def _test_options(result: fw.FitResult, options: Options) -> Options:
    """Return the options of the test that follows a fit. The seller's terms need none, since the model has them."""
    from floorwise.experiments.follow_up import lift_to_plan_for, target_to_test_on  # a preview need not wait for it

    taken = inspect.signature(fw.experiment.plan).parameters
    shared = {option: value for option, value in options.items() if option in taken}
    shared["target"] = target_to_test_on(options["target"])
    if lift := lift_to_plan_for(result.choices, result.policy.side):
        shared["lift"] = lift
    return shared


def _plan_test(model: str, logs: list[str], settings: str, options: Options, files: _Files) -> Outcome | None:
    """Write the arms of a live test, and return how long it would take. If none can be planned, warn of why."""
    step("Planning a live test")
    name = _free_name(f"test-plan.{file_suffix(options['target'])}")

    before = set(Path().iterdir())
    try:
        plan = fw.experiment.plan(model, logs, name, settings=settings, **options)
    except InputError as error:
        files.warnings.append(error.message)
        return None

    files.warn(plan.warnings)
    if plan.is_out_of_reach:
        return None
    words = ["experiment", "plan", model, *logs]
    files.commands.append(guide.command_line(words, {"settings": settings, **options, "output": name}))
    files.offer(name, "The test plan")
    _offer_steps(before | {Path(name)}, files)
    reading = guide.command_line(["experiment", "read", "NEW-LOG.csv"], {"settings": settings, "plan": name})
    return {
        "days": plan.days_needed,
        "auctions": plan.auctions_needed,
        "lift": plan.lift,
        "worst_loss": plan.worst_loss,
        "reading": reading,
    }


def _values_to_look_up(policy: fw.Policy) -> dict[str, list[str] | None]:
    """Return each column that the floors go by, with the labels that their rules name, or None if it has numbers."""
    tables = policy.model.as_tables()
    values: dict[str, list[str] | None] = dict.fromkeys(policy.features)
    if tables:
        table = tables.main
        values |= {name: sorted(table.values_in(name))[:_MOST_VALUES] for name in table.used if name not in table.bands}
    return values


def _embedded(result: fw.FitResult | fw.PricedCatalogue, sale: guide.Sale) -> str:
    from floorwise.present.report.page import render_embedded  # a preview need not wait for it

    return render_embedded(result, Wording(sale).of)


def price_catalogue(catalogue: str, logs: list[str], reading: Options, options: Options) -> Outcome:
    """Price a saleroom's next catalogue."""
    # A preview need not wait for these.
    from floorwise.backtesting.sources import as_log_options, read_for_job
    from floorwise.read.reading import read_with

    files = _Files()
    settings = files.write_settings(reading)
    sheet = _free_name("priced-catalogue.csv")
    report = _free_name("sale.html")
    how = as_log_options({"settings": settings})
    log = read_for_job(read_with, logs, how, options, codes=as_names(options.get("fields")))
    result = fw.price_catalogue(catalogue, log, sheet=sheet, **options)
    fw.write_report(result, report)

    outputs = {"output": sheet, "report": report}
    files.commands.append(
        guide.command_line(["catalogue", catalogue, *logs], {"settings": settings, **options, **outputs})
    )
    files.offer(sheet, "The priced catalogue")
    files.offer(report, "The page on this sale")
    files.offer(settings, "The settings")
    return asdict(files) | {"report": _embedded(result, guide.Sale("ascending"))}


def start_job(jobs: str, name: str, logs: list[str], reading: Options, options: Options, now: str | None) -> Outcome:
    """Make a weekly job, and run it once. Only then does it join the saved ``jobs``, so a cancel leaves none behind."""
    home = Path(_free_name("plan"))
    (home / REPORTS).mkdir(parents=True)
    for log in logs:
        Path(log).rename(home / REPORTS / log)
    for option in ("min_floor", "max_floor"):
        if isinstance(options.get(option), str):  # a file of contracts
            contracts = Path(options[option])
            options[option] = contracts.rename(free_place(home, f"{option}-{contracts}")).name

    current = options.pop("against", None)
    if isinstance(current, float):  # a job starts from a file, even if today's floor is the same everywhere
        current = _write_one_floor(current)
    fw.job.init(home / REPORTS, home / SETTINGS, current=current, settings=options, **reading)
    run_job(str(home / SETTINGS), now)
    return {"job": _save_job(home, Path(jobs), name).name}


def _write_one_floor(floor: float) -> str:
    name = _free_name("todays-floor.csv")
    Path(name).write_text(f"floor\n{plain_number(floor)}\n", "utf-8")
    return name


def _save_job(home: Path, jobs: Path, name: str) -> Path:
    """Copy a job's folder to a free place among the ``jobs``, where it appears in one step."""
    jobs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".arriving-", dir=jobs) as arriving:
        copy = shutil.copytree(home, Path(arriving, home.name))
        return copy.rename(free_place(jobs, name))


def run_job(settings: str, now: str | None, settle: bool = False, resume: bool = False, nonce: str = "") -> Outcome:
    """Run a saved job. The ``nonce`` only tells one run from the next."""
    as_of = datetime.fromisoformat(now) if now else None
    with chdir(Path(settings).parent):  # so that no message names the place where the folder happens to be
        fw.job.run(Path(settings).name, settle=settle, resume=resume, as_of=as_of)
    return {}


_TASKS: dict[str, Callable[..., Outcome]] = {
    task.__name__: task for task in (preview, fit, price_catalogue, start_job, run_job)
}


def main(folder: Path) -> None:
    """Do the task that lies in a folder, as ``work.py`` describes."""
    name, arguments = json.loads((folder / TASK).read_bytes())
    LOGGER.addHandler(logging.FileHandler(folder / STEP, encoding="utf-8"))
    LOGGER.setLevel(logging.INFO)
    os.chdir(folder / FILES)
    with called_by(TERMINAL):
        try:
            outcome = _TASKS[name](**arguments)
        except InputError as error:
            outcome = {"error": error.message, "code": error.code}
        except MissingLibrary as error:
            outcome = {"error": str(error)}
        except OSError as error:
            outcome = {"error": f"{error.filename or 'A file'} could not be used: {error.strerror or error}."}
    (folder / OUTCOME).write_text(json.dumps(outcome), "utf-8")


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):  # Ctrl-C in the server's terminal reaches this process too
        main(Path(sys.argv[1]))
