"""Bringing the state files of earlier releases to the present format."""

from __future__ import annotations

from floorwise.core.dates import DAY
from floorwise.policy.stored_file import Document, StoredFormat

#: For each part of version 4's memory: its keys, and what version 3 called them.
_PARTS = {
    "releases": {"live_hash": "live_hash", "stack": "releases", "highest": "last_release"},
    "logs": {"until": "seen_until", "usual_since": "usual_since", "norms": "norms"},
    "record": {
        name: name for name in ("replaced", "changed_at", "has_gained", "lost_tests", "stepped_down", "probe_cost")
    },
    "levels": {"by_day": "levels", "of_floors": "floors_level"},
    "campaigns": {"responses": "responses", "strategies": "strategies"},
}


def _unchanged(state_file: Document) -> Document:
    """Versions 1 and 2 only lack keys that have defaults."""
    return state_file


def _from_version_3(state_file: Document) -> Document:
    """Version 3 kept one flat record, whose fields implied the state."""
    memories = {key: _in_parts(state_file[key]) for key in ("memory", "pending") if state_file.get(key)}
    return state_file | memories


def _in_parts(flat: Document) -> Document:
    memory: Document = {"state": _implied_state(flat), "ledger": flat.get("ledger", [])}
    for part, old_names in _PARTS.items():
        memory[part] = {name: flat[old_name] for name, old_name in old_names.items() if old_name in flat}
    schedule = flat.get("schedule", {})  # by day, where version 4 has times
    memory["releases"]["schedule"] = {int(day) * DAY: release for day, release in schedule.items()}
    return memory


def _implied_state(flat: Document) -> Document:
    without_a_test: Document = {"name": "steady"}
    if flat.get("rest_until") is not None:
        is_among_campaigns = bool(flat.get("responses"))
        without_a_test = {"name": "probing" if is_among_campaigns else "resting", "until": flat["rest_until"]}

    if flat.get("held"):
        return {"name": "held", "afterwards": without_a_test}
    if flat.get("schedule"):
        return {"name": "varying", "guess": flat.get("guess")}
    if flat.get("test_since") is not None:
        return {"name": "testing", "since": flat["test_since"], "is_resized": flat.get("test_resized", False)}
    return without_a_test


STATE_FILE = StoredFormat("floorwise-nightly", (_unchanged, _unchanged, _from_version_3))
