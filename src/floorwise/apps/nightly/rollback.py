"""Going back to the floors that were live before."""

from __future__ import annotations

from floorwise.apps.nightly.candidates import NO_FLOORS, destination
from floorwise.apps.nightly.night import Night
from floorwise.apps.nightly.settings import Settings
from floorwise.apps.nightly.store import Memory, Store
from floorwise.apps.nightly.totals import scheduled
from floorwise.core.errors import CheckFailed, InputError, Notice
from floorwise.policy.loading import as_policy


def roll_back(store: Store, settings: Settings, dry_run: bool, now: int) -> Night:
    """Restore the release before the live one; or, if the live file was edited by hand, the job's last."""
    memory = _memory_for_rollback(store)
    is_edited = memory.live_hash != store.live_hash()
    releases = memory.releases if is_edited else memory.releases[:-1]
    if not releases:
        raise CheckFailed("nothing-to-roll-back", f"{store.folder} holds no earlier version of {store.live}.")
    currency = memory.norms.currency if memory.norms else None
    if releases[-1]:
        as_policy(store.kept(releases[-1]))  # a damaged copy must not go live
        content = store.kept(releases[-1]).read_bytes()
        what = str(store.kept(releases[-1]))
    else:
        place = destination(settings)
        unit = "cpm" if place.target.reads_cpm else None
        content = place.text([memory.replaced or NO_FLOORS], currency, unit)[0].encode()
        what = "the floors that the logs first showed" if memory.replaced else "a file with no floors"
    if not dry_run:
        after = store.taken_over(memory) if is_edited else memory
        after = scheduled(after, releases[-1], now) if after.schedule else after
        forgotten = dict.fromkeys(("test_since", "changed_at", "floors_level", "guess")) | {"has_gained": False}
        store.switch(memory, after.model_copy(update={"releases": releases, "held": True, **forgotten}), content)
    message = f"Went back to {what}. That holds until you run with --resume."
    if memory.schedule:
        message += " If you set floors by hand, set those of the live file now, and pass over the last checklist."
    return Night("rollback", message, True, dry_run, warnings=store.notices)


def _memory_for_rollback(store: Store) -> Memory:
    """Even with no state left, the folder shows which files were live."""
    try:
        return store.memory()
    except InputError as error:
        releases = store.releases_on_disk()
        if error.code != "bad-model" or not releases:
            raise
    store.notices.append(Notice("state-damaged", f"The state in {store.folder} is damaged, and its ledger is lost."))
    is_live = store.live.is_file() and store.kept(releases[-1]).read_bytes() == store.live.read_bytes()
    return Memory(releases=releases, live_hash=store.live_hash() if is_live else None)
