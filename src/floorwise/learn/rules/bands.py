"""Cutting columns of numbers into bands, which the search for rules then treats as any other labels."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from decimal import Decimal

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, Column, fold, is_times
from floorwise.learn.rules.fields import possible_fields
from floorwise.learn.task import Task
from floorwise.policy.bands import Band, Bands
from floorwise.policy.rules import RuleTable

_BANDS = 5
_SLACK = 0.06  # the share of traffic by which an edge may miss its quantile, in order to be round
_THINNEST = 0.02  # the least share of traffic in a band
_MOST_DIGITS = 15  # that a float is sure to keep


def choose_bands(task: Task, current: RuleTable | None) -> dict[str, Bands]:
    """Return the bands of each column that is to be cut.

    A column that the ``current`` table cuts keeps those bands, so that a table changes little from one fit to the
    next. The contracts' edges are added, so that each band lies on one side of them.
    """
    auctions = task.auctions
    contracts = task.seller.contracts
    tables = list(filter(None, (current, contracts.min_floors, contracts.max_floors)))
    task.destination.check_bands([field for table in tables for field in table.bands])
    named_as_labels = [field for table in tables for field in table.labelled_fields]
    stays_whole = set(map(fold, (*possible_fields(auctions), *task.needed, *named_as_labels)))

    chosen = {}
    for name, column in auctions.features.columns.items():
        edges = [edge for table in tables for band in _named_bands(table, name) for edge in band]
        is_number = not isinstance(column, Categories) and not is_times(column)
        if task.destination.takes_bands and is_number and fold(name) not in stays_whole:
            kept = _named_bands(current, name) if current else []
            edges += _further_edges(auctions.features.numbers(name), auctions.weight, kept)
        if edges:
            chosen[name] = Bands.at(edges)
    return chosen


def in_bands(bands: Mapping[str, Bands], auctions: TrainingSet) -> TrainingSet:
    """Replace each of these columns by the labels of its bands."""
    features = auctions.features
    labels: dict[str, Column] = {name: own.cut(features, name) for name, own in bands.items()}
    return replace(auctions, features=features.with_columns(labels))


def round_edges(numbers: Floats, weight: Floats) -> list[float]:
    """Return edges of few digits that cut the numbers into about five bands of like weight. NaN counts in none."""
    is_known = ~np.isnan(numbers) & (weight > 0)
    values, place = np.unique(numbers[is_known], return_inverse=True)
    if len(values) < 2:
        return []
    # An edge in the gap from values[i] to values[i + 1] has the share below[i] of the weight under it.
    total = np.cumsum(np.bincount(place, weight[is_known]))
    below = total[:-1] / total[-1]

    edges = []
    last_share = 0.0
    for quantile in np.arange(1, _BANDS) / _BANDS:
        # Where many rows have one value, no gap is near the quantile, and the nearest serves.
        miss = np.abs(below - quantile)
        gaps = np.flatnonzero(miss <= max(_SLACK, miss.min()))
        low = float(values[gaps[0]])
        high = float(values[gaps[-1] + 1])
        edge = _roundest(low, high, aim=float(values[miss.argmin() + 1]))
        share = below[np.searchsorted(values, edge) - 1]
        if last_share + _THINNEST <= share <= 1 - _THINNEST:
            edges.append(edge)
            last_share = share
    return edges


def _roundest(low: float, high: float, aim: float) -> float:
    """Return the number of fewest digits over ``low`` and at most ``high``. Ties go towards ``aim``."""
    if low < 0 <= high:
        return 0.0
    first_digit = math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(first_digit, first_digit - _MOST_DIGITS, -1):
        # Decimals give the very float that a file or a database would hold. A last digit of 5 is rounder than others.
        for step in (Decimal(10) ** power, Decimal(10) ** power / 2):
            nearest = round(Decimal(aim) / step)
            for multiple in (nearest, nearest - 1, nearest + 1):
                if low < float(multiple * step) <= high:
                    return float(multiple * step)
    return high


def _named_bands(table: RuleTable, name: str) -> list[Band]:
    """Return the bands that a table's rules name in a column."""
    own = {field: bands for field, bands in table.bands.items() if fold(field) == fold(name)}
    return [bands.by_label[label] for field, bands in own.items() for label in table.values_in(field)]


def _further_edges(numbers: Floats, weight: Floats, kept: Sequence[Band]) -> list[float]:
    """Return the round edges that split none of the ``kept`` bands, and leave at least half a band beside each."""
    least_weight = weight[~np.isnan(numbers)].sum() / _BANDS / 2

    def is_clear_of(band: Band, edge: float) -> bool:
        is_between = ((edge <= numbers) & (numbers < band.low)) | ((band.high <= numbers) & (numbers < edge))
        return bool(weight[is_between].sum() >= least_weight)

    return [edge for edge in round_edges(numbers, weight) if all(is_clear_of(band, edge) for band in kept)]
