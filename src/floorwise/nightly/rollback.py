"""Going back to the floors that were live before."""

from __future__ import annotations

from dataclasses import replace

from floorwise.auction.auctions import CONTROL
from floorwise.core.errors import CheckFailed, InputError, Notice
from floorwise.nightly.candidates import NO_FLOORS, destination
from floorwise.nightly.night import Night
from floorwise.nightly.reading import with_limits_loaded
from floorwise.nightly.settings import Settings
from floorwise.nightly.store import Memory, Store
from floorwise.nightly.totals import scheduled
from floorwise.policy.loading import as_policy
from floorwise.policy.policy import as_rules, with_control, within_terms
from floorwise.policy.rules import Key, RulesModel, RuleTable
from floorwise.read.log import Terms
from floorwise.read.options import PRICE_UNITS


def roll_back(store: Store, settings: Settings, dry_run: bool, now: int) -> Night:
    """Restore the release before the live one; or, if the live file was edited by hand, the job's last."""
    memory = _memory_for_rollback(store)
    is_edited = memory.live_hash != store.live_hash()
    releases = memory.releases if is_edited else memory.releases[:-1]
    if not releases:
        raise CheckFailed("nothing-to-roll-back", f"{store.folder} holds no earlier version of {store.live}.")
    content, is_adjusted = _content_to_restore(store, releases[-1], memory, settings)
    if releases[-1]:
        what = str(store.kept(releases[-1]))
    else:
        what = "the floors that the logs first showed" if memory.replaced else "a file with no floors"
    if is_adjusted:
        what += ", brought within today's limits"
    if not dry_run:
        after = store.taken_over(memory) if is_edited else memory
        after = scheduled(after, releases[-1], now) if after.schedule else after
        forgotten = dict.fromkeys(("test_since", "changed_at", "floors_level", "guess")) | {"has_gained": False}
        store.switch(memory, after.model_copy(update={"releases": releases, "held": True, **forgotten}), content)
    message = f"Went back to {what}. That holds until you run with --resume."
    if memory.schedule:
        message += " If you set floors by hand, set those of the live file now, and pass over the last checklist."
    return Night("rollback", message, True, dry_run, warnings=store.notices)


def _content_to_restore(store: Store, release: int, memory: Memory, settings: Settings) -> tuple[bytes, bool]:
    """Return a release's file, and whether it had to be changed because a contract has changed since."""
    place = destination(settings)
    money = settings.log.money
    currency = memory.norms.currency if memory.norms else money.currency
    unit = "cpm" if place.target.reads_cpm else PRICE_UNITS[money.price_unit][0]
    if release:
        earlier = as_rules(as_policy(store.kept(release), settings.field_map), "A rollback")  # it may be damaged
    else:
        earlier = RulesModel(tables=[memory.replaced or NO_FLOORS], currency=currency)
    terms = Terms(currency or earlier.currency, earlier.price_unit or unit, money.rate)
    seller = with_limits_loaded(settings, replace(terms, spelling=settings.log.files.spelling)).seller

    rate = terms.rate_of(earlier.currency, "the earlier floors")
    tables = [table.with_prices_times(rate) for table in earlier.tables]
    arms = [within_terms(table, seller) for table in tables if table.name != CONTROL]
    allowed = with_control(arms, seller)
    is_adjusted = _floors_of(allowed) != _floors_of(tables)
    if release and not is_adjusted:
        return store.kept(release).read_bytes(), False
    text, _ = replace(place, extras=earlier.extras or place.extras).text(allowed, terms.currency, terms.price_unit)
    return text.encode(), is_adjusted


def _floors_of(tables: list[RuleTable]) -> list[list[tuple[Key, float]]]:
    return [table.with_catch_all().ranked() for table in tables]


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
