"""Going back to the floors that were live before."""

from __future__ import annotations

from dataclasses import replace

from floorwise.auction.auctions import CONTROL
from floorwise.core.errors import CheckFailed, InputError, Notice
from floorwise.exports.ad_manager import AD_MANAGER, exceeds_buckets
from floorwise.nightly.checklist import with_ticks
from floorwise.nightly.limits import NO_FLOORS, destination
from floorwise.nightly.machine import Action, Step
from floorwise.nightly.pushing import push_floors, read_last_set
from floorwise.nightly.reading import with_limits_loaded
from floorwise.nightly.report_night import scheduled
from floorwise.nightly.result import Night, Run
from floorwise.nightly.settings import Settings
from floorwise.nightly.states import LastRun, Memory, Releases
from floorwise.nightly.store import Store, Writes
from floorwise.policy.loading import as_policy
from floorwise.policy.policy import as_rules, with_control, within_terms
from floorwise.policy.rules import Key, RulesModel, RuleTable
from floorwise.read.log import Terms
from floorwise.read.options import PRICE_UNITS
from floorwise.read.sources.spill import scratch_folder


def restore_earlier_floors(store: Store, before: Memory, step: Step, settings: Settings, run: Run) -> Night:
    """Restore the release before the live one; or, if the live file was edited by hand, the job's last."""
    is_edited = store.is_edited(before)
    stack = before.releases.stack if is_edited else before.releases.stack[:-1]
    if not stack:
        raise CheckFailed("nothing-to-roll-back", f"{store.folder} holds no earlier version of {store.live}.")
    release = stack[-1]
    content, is_adjusted = _content_to_restore(store, release, before, settings)
    is_for_a_report = bool(before.releases.schedule or settings.reads_a_report)

    if release:
        restored = str(store.kept(release))
    elif before.record.replaced:
        restored = "the floors that the logs first showed"
    else:
        restored = "a file with no floors"
    if is_adjusted:
        restored += ", brought within today's limits"
    message = f"Went back to {restored}. {step.why}"
    if is_for_a_report and not settings.push:
        message += " If you set floors by hand, set those of the live file now, and pass over the last checklist."

    if not run.dry_run:
        set_at = _push(store, content, before, settings, run) if settings.push else run.now
        after = store.take_over(step.memory) if is_edited else step.memory  # so that the edited file is not lost
        if is_adjusted:
            # The floors that run need a copy of their own. It takes the place of the release that it was made from,
            # so that a further rollback still goes back one more.
            after = store.keep_release(_with_stack(after, stack[:-1]), content)
        else:
            after = _with_stack(after, stack)
        if is_for_a_report:
            after = scheduled(_with_any_ticks(store, after), set_at)
        after = replace(after, last_run=LastRun(run.now, message, store.notices))
        store.commit(before, Writes(after, content))
    return Night(Action.ROLLBACK, message, changed=True, dry_run=run.dry_run, warnings=store.notices)


def _with_stack(memory: Memory, stack: list[int]) -> Memory:
    return replace(memory, releases=replace(memory.releases, stack=stack))


def _with_any_ticks(store: Store, memory: Memory) -> Memory:
    """Return the memory with the checklist's ticks. A fault in those must not stand in the way of a rollback."""
    try:
        return with_ticks(memory, store.folder)
    except InputError as error:
        store.notices.append(Notice(error.code, f"The checklist's ticks were passed over. {error.message}"))
        return memory


def _push(store: Store, content: bytes, memory: Memory, settings: Settings, run: Run) -> int:
    """Have the user's program set the floors of this file, and return when it did."""
    assert settings.push is not None
    with scratch_folder() as scratch:
        restored = scratch / store.live.name
        restored.write_bytes(content)
        new = as_rules(as_policy(restored, settings.field_map), "A rollback")
    old = read_last_set(store, memory, settings)
    currency = new.currency or memory.logs.currency
    return push_floors(settings.push, old, new.main, currency, run)


def _content_to_restore(store: Store, release: int, memory: Memory, settings: Settings) -> tuple[bytes, bool]:
    """Return a release's file, and whether it had to be changed because a contract has changed since."""
    place = destination(settings)
    money = settings.log.money
    currency = memory.logs.norms.currency if memory.logs.norms else money.currency
    unit = "cpm" if place.target.reads_cpm else PRICE_UNITS[money.price_unit][0]
    if release:
        earlier = as_rules(as_policy(store.kept(release), settings.field_map), "A rollback")  # it may be damaged
    else:
        earlier = RulesModel(tables=[memory.record.replaced or NO_FLOORS], currency=currency)
    terms = Terms(currency or earlier.currency, earlier.price_unit or unit, money.rate)
    seller = with_limits_loaded(settings, replace(terms, spelling=settings.log.files.spelling)).seller

    rate = terms.rate_of(earlier.currency, "the earlier floors")
    tables = [table.with_prices_times(rate) for table in earlier.tables]
    arms = [within_terms(table, seller) for table in tables if table.name != CONTROL]
    allowed = with_control(arms, seller)
    is_adjusted = _floors_of(allowed) != _floors_of(tables)
    extras = place.extras | earlier.extras
    if place.target is AD_MANAGER and exceeds_buckets(allowed, extras):
        is_adjusted = True
    if release and not is_adjusted:
        return store.kept(release).read_bytes(), False
    text, _ = replace(place, extras=extras).text(allowed, terms.currency, terms.price_unit)
    return text.encode(), is_adjusted


def _floors_of(tables: list[RuleTable]) -> list[list[tuple[Key, float]]]:
    return [table.with_catch_all().ranked() for table in tables]


def memory_for_rollback(store: Store) -> Memory:
    """Return the job's memory. Even with no state left, the folder shows which files were live."""
    try:
        return store.memory()
    except InputError as error:
        releases = store.releases_on_disk()
        if error.code != "bad-model" or not releases:
            raise
    store.is_damaged = True
    store.notices.append(Notice("state-damaged", f"The state in {store.folder} is damaged, and its ledger is lost."))
    is_live = store.live.is_file() and store.kept(releases[-1]).read_bytes() == store.live.read_bytes()
    return Memory(releases=Releases(live_hash=store.live_hash() if is_live else None, stack=releases))
