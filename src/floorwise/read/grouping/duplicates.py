"""Leaving out rows that copy others."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Ints, Keys, Mask, mix, owners, take_runs
from floorwise.read.grouping.ranking import count_varying, kept_rows
from floorwise.read.grouping.rows import Rows, equals_previous

_OVERLAPPING = 0.8  # of the auctions that a file shares with earlier ones must have copied rows for it to overlap them
_LEAST_COPIES = 2  # rows; a single one may be a tie


def drop_duplicate_auctions(rows: Rows, order: Ints) -> tuple[Ints, int]:
    """In a log with a row for each auction, leave out each row that repeats another in full, id included.

    Return the other rows in order of id and content, and how many of them reuse an id.
    """
    if not equals_previous(rows.ids[order]).any():
        return order, 0
    content = rows.hash_content(order)
    by_content = np.lexsort((content, rows.ids[order]))
    order = order[by_content]

    has_same_id = equals_previous(rows.ids[order]) & rows.get("has_id")[order]
    is_copy = has_same_id & equals_previous(content[by_content])
    rows.drop(order[is_copy], "duplicate-row")
    return order[~is_copy], int((has_same_id & ~is_copy).sum())


def drop_overlap(rows: Rows, order: Ints, starts: Ints) -> tuple[Ints, Ints]:
    """In a log with a row for each bid, leave out the rows that a file repeats because two exports overlap.

    Equal rows within a file may be real ties. So may a few across files, if an auction is merely spread over them.
    """
    file_of_row = rows.get("file")
    if file_of_row is None or not count_varying(file_of_row, order, starts):
        return order, starts

    # Only the auctions that lie in several files matter.
    first_file = np.minimum.reduceat(file_of_row[order], starts[:-1])
    last_file = np.maximum.reduceat(file_of_row[order], starts[:-1])
    places, shared_starts = take_runs(starts, last_file > first_file)
    shared = order[places]
    file = file_of_row[shared]
    is_copy = _mark_copies(mix(rows.hash_content(shared), rows.ids[shared]), file)

    files = int(file_of_row.max()) + 1
    auction_and_file = owners(shared_starts) * files + file

    def auctions_by_file(is_marked: Mask) -> Ints:
        return np.bincount(np.unique(auction_and_file[is_marked]) % files, minlength=files)

    is_in_later_file = file > first_file[owners(starts)[places]]
    overlaps = auctions_by_file(is_copy) >= _OVERLAPPING * auctions_by_file(is_in_later_file)
    is_copy &= overlaps[file]
    if is_copy.sum() < _LEAST_COPIES:
        return order, starts

    rows.drop(shared[is_copy], "duplicate-row")
    is_kept = np.ones(len(order), np.bool_)
    is_kept[places[is_copy]] = False
    return kept_rows(order, starts, is_kept)


def _mark_copies(content: Keys, file: Ints) -> Mask:
    """Mark the rows that an earlier file already has.

    The second of two equal rows in one file can only copy another file's second. So if one file has the rows A, A and
    the next has A, A, A, the last of those is no copy.
    """
    by_file = np.lexsort((file, content))
    is_repeat = equals_previous(mix(content, file.astype(np.uint64))[by_file])
    place = np.arange(len(content))
    repeats_before = place - np.maximum.accumulate(np.where(is_repeat, 0, place))

    firsts = np.unique(mix(content[by_file], repeats_before.astype(np.uint64)), return_index=True)[1]
    is_copy = np.ones(len(content), np.bool_)
    is_copy[by_file[firsts]] = False
    return is_copy
