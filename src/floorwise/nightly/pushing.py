"""Having the user's own program set the floors, as ``[push]`` asks."""

from __future__ import annotations

import json
import shutil
import subprocess
import time
from pathlib import Path

from floorwise.core.columns import fold
from floorwise.core.dates import seconds
from floorwise.core.errors import CheckFailed
from floorwise.nightly.limits import NO_FLOORS
from floorwise.nightly.result import Run
from floorwise.nightly.settings import PushSettings, Settings
from floorwise.nightly.states import Memory
from floorwise.nightly.store import Store
from floorwise.policy.loading import as_policy
from floorwise.policy.policy import as_rules
from floorwise.policy.rules import RuleTable, on_same_bands

_STANDARD_ERROR = 2  # where the program's output goes, so that the job's own JSON stays whole


def push_floors(push: PushSettings, old: RuleTable, new: RuleTable, currency: str | None, run: Run) -> int:
    """Run the program, and return the time from which the floors count as set.

    It gets every floor, and not only the changes. So it can put right whatever a run that failed has left half done.
    """
    request = json.dumps(_request(old, new) | {"currency": currency, "price_unit": "cpm"})
    program = push.command[0]  # the arguments are never shown, since they may hold a key
    try:
        status = subprocess.run(
            [_find_program(program, run.folder), *push.command[1:]],
            input=request.encode(),
            stdout=_STANDARD_ERROR,
            cwd=run.folder,
            timeout=seconds(push.timeout, "timeout"),
            check=False,
        ).returncode
    except OSError as error:
        raise _failure(f"Cannot start {program}: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        raise _failure(f"{program} was stopped after {push.timeout}") from None
    if status:
        raise _failure(f"{program} ended with the status {status}")
    return run.now if run.is_replay else round(1e6 * time.time())


def _find_program(program: str, folder: Path) -> str:
    """Return a program's path. By itself, Windows would neither start from the job's folder nor find a ``.cmd``."""
    is_bare_name = Path(program).name == program
    place = program if is_bare_name else str(folder.absolute() / program)
    return shutil.which(place) or place


def read_last_set(store: Store, memory: Memory, settings: Settings) -> RuleTable:
    """Return the floors that were set last, whatever has become of the live file since."""
    stack = memory.releases.stack
    if not stack or not stack[-1]:
        return memory.record.replaced or NO_FLOORS
    return as_rules(as_policy(store.kept(stack[-1]), settings.field_map), "[push]").main


def _failure(cause: str) -> CheckFailed:
    return CheckFailed("push-failed", f"{cause}. The floors count as unchanged. Mend [push] command, and run again.")


def _request(old: RuleTable, new: RuleTable) -> dict[str, object]:
    """List the rules of both tables. A cell that only the old one names must still be told its new floor."""
    # A file of the user's may spell the fields otherwise than the job's, which has a rule for every cell.
    jobs_own = max(new, old, key=lambda table: len(table.keys))
    spelled = {fold(name): name for name in jobs_own.fields}
    old, new = (own.changed(fields=[spelled.get(fold(name), name) for name in own.fields]) for own in (old, new))
    old, new = on_same_bands(old, new)
    fields = list(dict.fromkeys([*old.used, *new.fields]))
    keys = list(dict.fromkeys([*new.with_catch_all().keys_over(fields), *old.keys_over(fields)]))
    contexts = RuleTable(fields=fields, keys=keys, floors=[0.0] * len(keys)).own_contexts

    floors = [
        {"labels": dict(zip(fields, key, strict=True)), "before": before, "floor": floor}
        for key, before, floor in zip(keys, old.predict(contexts).tolist(), new.predict(contexts).tolist(), strict=True)
    ]
    return {"changes": [entry for entry in floors if entry["floor"] != entry["before"]], "floors": floors}
