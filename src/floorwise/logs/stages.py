"""From staged cells to a log: scan, group, sample, audit. Every engine goes through these stages."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Ints, quick_order, uniform
from floorwise.core.columns import Table
from floorwise.core.errors import InputError
from floorwise.logs.audit import Audit
from floorwise.logs.auditing import audited
from floorwise.logs.checks import check_booked
from floorwise.logs.engine import Engine, note_rejects
from floorwise.logs.grouping import Grouping, group
from floorwise.logs.log import AuctionLog
from floorwise.logs.parts import Parts, add_sums
from floorwise.logs.recipe import Recipe, recipe_of
from floorwise.logs.rows import write_rejects
from floorwise.logs.scanning import Scan
from floorwise.logs.staging import NeedsEveryRow, Staged

_SAMPLE = 91  # the purpose of the random draw


def read_staged(staged: Staged, engine: Engine, codes: Collection[str]) -> AuctionLog:
    """Clean, group and audit a log whose start, at least, is staged."""
    recipe, scan = _scanned(staged, engine, codes)
    parts, grouping = _grouped(engine, recipe)
    del engine  # and with it the spilled rows
    if staged.options.rejects:
        for reason, numbers in grouping.rejected:
            note_rejects(staged, numbers, pa.repeat(reason, len(numbers)))
        write_rejects(staged, staged.options.rejects)
    staged.db.run("DROP TABLE raw")
    pa.default_memory_pool().release_unused()
    varying = {column.name for column, _ in recipe.columns if grouping.varying[column.sql]}
    share = min(capacity(recipe) / max(grouping.sums["auctions"], 1), 1.0)
    log = AuctionLog.joined(list(parts.gather(partial(_sampled, varying=varying, share=share))))
    if share < 1:
        log = replace(
            log.take(_in_time(log)), sample_share=share, parts=parts, prepare=partial(_prepared, varying=varying)
        )
    else:
        del parts
        log = replace(log, serial=None)
        log = log if log.time is None and log.id_hash is not None else log.take(_in_time(log))
    log = audited(log, staged, recipe, scan, grouping)
    if log.parts:
        log = replace(log, prepare=partial(_prepared, varying=varying, audit=log.audit))
    booked, notices = check_booked(log)
    return replace(log, audit=replace(log.audit, booked=booked, warnings=[*log.audit.warnings, *notices]))


def capacity(recipe: Recipe) -> int:
    """Return how many auctions a fit can hold within the memory limit. It does not depend on the machine."""
    is_first = recipe.options.auction == "first-price"
    return recipe.options.memory_limit // (700 + 40 * len(recipe.columns) + 500 * is_first + 200 * bool(recipe.per_bid))


def _scanned(staged: Staged, engine: Engine, codes: Collection[str]) -> tuple[Recipe, Scan]:
    """Scan until no row changes how the log should be read."""
    try:
        recipe = recipe_of(staged, codes)
        for _ in range(4):
            scan = engine.scan(staged, recipe)
            if staged.complete:
                return recipe, scan
            staged.add_rows(recipe.cleaning.kept, [row for rows in scan.doubts.values() for row in rows])
            if recipe == (recipe := recipe_of(staged, codes)):
                return recipe, scan
    except InputError as error:
        if staged.complete or not error.code.startswith("ambiguous-"):
            raise
    raise NeedsEveryRow


def _grouped(engine: Engine, recipe: Recipe) -> tuple[Parts, Grouping]:
    parts, found = engine.group(partial(group, recipe=recipe))
    by_bid = frozenset().union(*(each.by_bid for each in found))
    if any(each.by_bid != by_bid for each in found):
        parts, found = engine.group(partial(group, recipe=recipe, by_bid=by_bid))
    return parts, Grouping(
        sum((each.dropped for each in found), Counter()),
        sum((each.varying for each in found), Counter()),
        by_bid,
        add_sums(each.sums for each in found),
        sum(each.repeat_bids for each in found),
        sum(each.reused_ids for each in found),
        [pair for each in found for pair in each.rejected],
    )


def _prepared(part: AuctionLog, varying: set[str], audit: Audit | None = None) -> AuctionLog:
    columns = Table(len(part), {name: each for name, each in part.columns.columns.items() if name not in varying})
    return replace(part, columns=columns, audit=audit or part.audit)


def _sampled(part: AuctionLog, varying: set[str], share: float) -> AuctionLog:
    part = _prepared(part, varying)
    return (part.take(uniform(part.keys, _SAMPLE) < share) if share < 1 else part).compacted()


def _in_time(log: AuctionLog) -> Ints:
    """Return the order of time, and then of the ids' hashes; or without ids, of bids, which no price unit changes."""
    ticks = np.zeros(len(log), np.int64) if log.time is None else log.ticks
    if log.id_hash is None:
        rest = [
            each
            for each in (log.revenue, log.arm and log.arm.codes, log.weight, log.floor)
            if isinstance(each, np.ndarray)
        ]
        return np.lexsort((*rest, log.columns.row_hashes(), log.second, log.top, ticks))
    keys = ticks - ticks.min(initial=2**62)
    keys //= next(
        each for each in (10**6, 10**3, 1) if each == 1 or not ((keys[:99] % each).any() or (keys % each).any())
    )
    return quick_order(keys)
