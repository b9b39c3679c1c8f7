"""Having the user's own program set the floors, as ``[push]`` asks."""

from __future__ import annotations

import json
import subprocess
import time

from floorwise.core.dates import seconds
from floorwise.core.errors import CheckFailed
from floorwise.nightly.result import Run
from floorwise.nightly.settings import PushSettings
from floorwise.policy.rules import RuleTable

_STANDARD_ERROR = 2  # where the program's output goes, so that the job's own JSON stays whole


def push_floors(push: PushSettings, old: RuleTable, new: RuleTable, currency: str | None, run: Run) -> int:
    """Run the program, and return the time from which the floors count as set.

    It gets every floor, and not only the changes. So it can put right whatever a run that failed has left half done.
    """
    request = json.dumps(_request(old, new) | {"currency": currency, "price_unit": "cpm"})
    program = push.command[0]  # the arguments are never shown, since they may hold a key
    try:
        status = subprocess.run(
            push.command,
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


def _failure(cause: str) -> CheckFailed:
    return CheckFailed("push-failed", f"{cause}. The floors count as unchanged. Mend [push] command, and run again.")


def _request(old: RuleTable, new: RuleTable) -> dict[str, object]:
    before = old.predict(new.own_contexts).tolist()
    floors = [
        {"labels": dict(zip(new.fields, key, strict=True)), "before": old_floor, "floor": floor}
        for key, old_floor, floor in zip(new.keys, before, new.floors, strict=True)
    ]
    return {"changes": [entry for entry in floors if entry["floor"] != entry["before"]], "floors": floors}
