"""A whole fit of a table: choose the fields, search for the rules, and price them finely."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.hidden_bids import hides_low_bids
from floorwise.core.arrays import Floats, Ints, Mask, Singles, Sums
from floorwise.core.columns import Categories, is_times
from floorwise.core.draws import Draw
from floorwise.core.errors import InputError
from floorwise.core.prices import PRICE_STEP
from floorwise.core.progress import step as announce
from floorwise.learn.rules.cells import FEWEST, Candidates, Cells
from floorwise.learn.rules.curves import Grid, Menu
from floorwise.learn.rules.search import Search
from floorwise.learn.rules.steps import Step
from floorwise.learn.scaling import wanted_sell_rate
from floorwise.policy.contracts import Contracts
from floorwise.policy.rules import WILDCARD, RuleTable, as_values
from floorwise.read.files import caps

_HELD_SHARE = 0.25
_MOST_CELLS = 200_000  # with more, a large log's rules are found on its sample, and only priced on every auction
_SEARCH_PRICES = 48
_FINAL_PRICES = 240


@dataclass(frozen=True)
class Request:
    """What the table must keep to."""

    menu: Menu
    max_rules: int
    step: Step | None = None
    needed: tuple[str, ...] = ()  # fields that it must have
    contracts: Contracts = field(default_factory=Contracts)
    blind_under: RuleTable | None = None  # as in ``Task``


def field_columns(auctions: TrainingSet) -> list[str]:
    """Return the columns that could be fields: categories, and whole numbers with few values."""
    candidates = []
    for name, column in auctions.features.columns.items():
        if isinstance(column, Categories):
            if len(column) and np.ptp(column.codes):
                candidates.append(name)
        elif not is_times(column):
            values = np.unique(column[:100_000])
            values = values[~np.isnan(values)]
            if 1 < len(values) <= 50 and (values % 1 == 0).all():
                candidates.append(name)
    return candidates


def choose_fields(auctions: TrainingSet, options: Sequence[str], most: int, request: Request) -> list[str]:
    """Add the field that earns most on held-out auctions while one helps, and then find their best order."""
    sample = auctions.at_most(80_000, Draw.FIELDS_SAMPLE)
    held = sample.draw(Draw.FIELDS_HOLD_OUT) < 0.35
    learn = sample.take(~held)
    check = sample.take(held)
    current = request.step.current.used if request.step else []
    fixed = list(dict.fromkeys([*current, *request.needed]))
    if len(learn) < 2 * FEWEST or not len(check):
        return fixed
    quick = replace(request, step=None, max_rules=min(request.max_rules, 100))

    def earned(fields: Sequence[str]) -> Floats:
        return check.weight * check.payoff(_searched(learn, list(fields), quick, 0.0, 1).predict(check.features))

    chosen = fixed
    best = earned(fixed)
    while len(chosen) < most and (others := [name for name in options if name not in chosen]):
        announce(f"Choosing field {len(chosen) + 1}")
        name, winner = max(((name, earned([*chosen, name])) for name in others), key=lambda pair: pair[1].sum())
        if (winner - best).sum() <= (0.0 if chosen else 1.0) * math.sqrt(((winner - best) ** 2).sum()):
            break
        chosen = [*chosen, name]
        best = winner
    return (
        chosen if current or len(chosen) > 3 else list(max(permutations(chosen), key=lambda order: earned(order).sum()))
    )


def fit_table(auctions: TrainingSet, fields: list[str], request: Request) -> RuleTable:
    """Return the best table over these fields."""
    announce("Searching for rules")
    table, bonus = _priced(_searched(auctions, fields, request, 0.0), auctions, request)
    if bonus:  # the sell rate binds, so other rules may be the best
        other, _ = _priced(_searched(auctions, fields, request, bonus), auctions, request)
        table = max(
            (table, other), key=lambda option: auctions.mean(auctions.payoff(option.predict(auctions.features)))
        )
    return table


def _blur(auctions: TrainingSet, group: Ints, per_rule: float) -> float:
    """Return how far to smooth curves: less where a group's bids are alike, and where rules have many auctions."""
    bid = auctions.top > 0
    logs = np.log(auctions.top[bid])
    group = group[bid]
    sizes = np.bincount(group)
    shared = sizes[group] > 3
    if not shared.any():
        return 0.1
    spread = 1.48 * np.median(np.abs(logs - (np.bincount(group, logs) / np.maximum(sizes, 1))[group])[shared])
    return float(0.9 * spread * max(per_rule, FEWEST) ** -0.2)


def _searched(auctions: TrainingSet, fields: list[str], request: Request, bonus: float, rounds: int = 4) -> RuleTable:
    """Return the rules, most valuable first, at coarse prices."""
    cells = Cells.over({name: as_values(auctions.features.categories(name)) for name in fields}, len(auctions))
    step = request.step
    bid = auctions.top > 0
    extra: Iterable[float] = np.quantile(step.current.prices, np.linspace(0, 1, 12), method="nearest") if step else []
    whole = auctions.whole if len(cells) <= _MOST_CELLS else None
    more = float((1 / whole.chance).mean()) if whole else 1.0  # how many auctions each one in memory stands for
    blur = _blur(auctions, cells.of, more * bid.sum() / request.max_rules)
    grid = Grid.of(auctions, request.menu, _SEARCH_PRICES, blur, extra)
    known = cells.table
    if whole is None:
        sums = _cell_sums(auctions, cells.of, len(cells), grid, bonus)
    else:
        sums = whole.parts.total(
            lambda part: _cell_sums(part, Cells.find(known, part.features), len(known), grid, bonus)
        )
    scale = np.float32(auctions.weight.sum() / sums["weight"])
    held = auctions.draw(Draw.RULES_HOLD_OUT) < _HELD_SHARE
    curves, held_curves = (sums.pop(name).astype(np.float32, copy=False) for name in ("curves", "held_curves"))
    curves *= scale
    held_curves *= scale
    count = sums["count"]
    held_count = sums["held_count"]
    candidates = Candidates.over(cells, count)

    allowed = np.tile(np.array([0, len(grid.prices) - 1], np.int32), (len(cells), 1))
    price = np.full(len(candidates), -1, np.int32)
    price[-1] = 0
    if step:
        low, high = step.around(cells.table)
        allowed[:, 0] = np.minimum(np.searchsorted(grid.prices, low), len(grid.prices) - 1)
        allowed[:, 1] = np.maximum(np.searchsorted(grid.prices, high, "right") - 1, allowed[:, 0])
        old = set(step.current_keys(fields))
        price[[index for index in range(len(candidates)) if candidates.key(index) in old]] = 0
        # Cells under current rules too thin to be candidates get those rules back later, so they bind nothing here.
        winners = step.current.with_catch_all().match(cells.table)
        kept = {candidates.key(rule) for rule in np.flatnonzero(price >= 0).tolist()}
        unbound = ~np.array([key in kept for key in step.current_keys(fields)])[winners]
        allowed[unbound] = (0, len(grid.prices) - 1)

    typical = float(scale * sums["squares"] / sums["weight"])
    search = Search(
        candidates, curves, count, allowed, typical * np.maximum(grid.prices, auctions.price_unit() / 4), price
    )
    check = auctions.take(held)

    def held_out_payoff() -> Floats:
        floors = grid.prices[search.price[search.winner[cells.of[held]]]]
        return check.weight * replace(check, unsold=check.unsold - bonus).payoff(floors)

    # The first few rules are judged before the held-out auctions have had any say, so noise cannot pass for them.
    plain = held_out_payoff()
    plain_total = search.total(held_curves)
    search.grow(min(request.max_rules, 2 + int(more * bid.sum()) // 2000))
    edge = held_out_payoff() - plain
    gain = edge.sum() if whole is None else search.total(held_curves) - plain_total
    if step or request.needed or gain > math.sqrt((edge**2).sum() / more):
        search.run(request.max_rules, held_curves, held_count, rounds)
    else:
        search.drop(search.rules[:-1])
    curves += held_curves
    count += held_count
    search.reprice()
    search.shrink(request.max_rules)
    rules = search.rules[np.argsort(-search.worth(curves, count)[0], kind="stable")].tolist()
    floors = grid.prices[search.price[rules]].tolist()
    return RuleTable(fields=fields, keys=[candidates.key(rule) for rule in rules], floors=floors)


def _cell_sums(auctions: TrainingSet, cell: Ints, cells: int, grid: Grid, bonus: float) -> Sums:
    """Return each cell's curves and count, on the auctions searched and on those held out. Cell -1 is left out."""
    sums: Sums = {"weight": auctions.weight.sum(), "squares": (auctions.weight**2).sum()}
    held = auctions.draw(Draw.RULES_HOLD_OUT) < _HELD_SHARE
    known = cell >= 0
    cell = np.maximum(cell, 0)
    for side, rows in (("", known & ~held), ("held_", known & held)):
        sums[f"{side}curves"] = grid.curves(replace(auctions, weight=auctions.weight * rows), cell, cells, bonus)
        sums[f"{side}count"] = np.bincount(cell, rows & (auctions.top > 0), cells).astype(np.float64)
    return sums


def _priced(table: RuleTable, auctions: TrainingSet, request: Request) -> tuple[RuleTable, float]:
    """Price the rules finely, within the step and the sell rate. Also return the bonus per sale that this took."""
    menu = request.menu
    step = request.step
    logged = _common_floors(auctions)
    hiding = np.unique(request.blind_under.prices)[:300].tolist() if request.blind_under else []
    extra = [menu.lowest_from(price, math.inf) for price in (*request.contracts.prices[:300], *logged, *hiding)]
    extra += request.contracts.prices[:300]
    table = _split_by_hiding_floors(_split_by_contracts(table, request), request)
    coarse = table
    if step:
        today = np.unique(step.current.prices)
        today = today[:: 1 + len(today) // 300]
        extra += [*today, *(today * (1 + step.most)), *(today * max(1 - step.most, 0) + menu.step * 0.999)]
    grid = Grid.of(auctions, menu, _FINAL_PRICES, 0.0, filter(math.isfinite, extra))
    low = np.zeros(len(table.keys))
    high = np.full(len(table.keys), np.inf)
    if step:
        keys = step.feasible(table.fields, table.keys, grid.prices, request.max_rules)
        table = table.changed(keys=keys, floors=[0.0] * len(keys))
        low, high = step.ranges(table)
    least, most = request.contracts.ranges(table)
    low, high = np.clip([low, high], least, most)  # a contract outranks the step
    high = np.maximum(high, np.where(least > 0, [menu.lowest_from(price, math.inf) for price in least], 0))
    winner = table.match(auctions.features)
    prices = grid.prices
    allowed = (prices >= low[:, None] * (1 - 1e-12)) & (prices <= high[:, None] * (1 + 1e-12))
    _check_possible(table, allowed, low, high, request)

    count = np.bincount(winner, auctions.top > 0, len(table.keys))
    per_rule = float(np.median(count)) * (float((1 / auctions.whole.chance).mean()) if auctions.whole else 1.0)
    grid = replace(grid, blur=0.8 * _blur(auctions, winner, per_rule))

    def tally(part: TrainingSet) -> Sums:
        rule = table.match(part.features)
        return {
            "curves": np.array(
                [grid.curves(part, rule, len(table.keys), sales=choice) for choice in (False, True)], np.float64
            ),
            "weight": part.weight.sum(),
        }

    sums = auctions.whole.parts.total(tally) if auctions.whole else tally(auctions)
    gains, sales = sums["curves"] * (auctions.weight.sum() / sums["weight"])
    if step or request.contracts:  # a rule with too few auctions to judge by stays where it is
        thin = count < FEWEST
        today = (step.current if step else coarse).predict(table.own_contexts)
        nearest = np.where(allowed, np.abs(prices - today[:, None]), np.inf).argmin(axis=1)
        allowed[thin] = np.arange(len(prices)) == nearest[thin, None]
    allowed &= ~_in_the_blind(auctions, winner, grid, logged, allowed)
    wanted = wanted_sell_rate(auctions, menu.limits) * auctions.weight.sum() if menu.limits.min_sell_rate else 0.0
    if request.blind_under:
        in_view = _in_view(request.blind_under.predict(auctions.features), winner, prices, allowed)
        if np.where(in_view, sales, 0.0).max(axis=1).sum() >= wanted * (1 - 1e-5):  # a limit on sales comes first
            allowed = in_view
    chosen, bonus = _meet_sales(np.where(allowed, gains, -np.inf), sales, wanted, auctions.price_unit())
    if sales[np.arange(len(chosen)), chosen].sum() < (menu.limits.min_sell_rate or 0) * auctions.weight.sum() * (
        1 - 1e-5
    ):
        raise InputError(
            "limits-conflict", "--min-sell-rate cannot be met within --max-change or the ladder. Ease one."
        )
    return table.changed(floors=prices[chosen].tolist()).with_catch_all(), bonus


def _split_by_contracts(table: RuleTable, request: Request) -> RuleTable:
    """Split the rules that break a limit in some contexts. The least valuable ones make room for that."""
    if not request.contracts:
        return table
    everything = (WILDCARD,) * len(table.fields)
    rules = dict(zip(table.keys, table.floors, strict=True))
    wanted = [key for key in rules if key != everything]
    while True:
        keys = [*wanted, everything]
        split = request.contracts.split(table.changed(keys=keys, floors=[rules[key] for key in keys]), caps.RULES)
        if len(split.keys) <= request.max_rules:
            return split
        if not wanted:
            return request.contracts.split(table.changed(keys=keys, floors=[rules[everything]]), request.max_rules)
        wanted = wanted[: min(len(wanted) - 1, len(wanted) * request.max_rules // len(split.keys) + 1)]


def _split_by_hiding_floors(table: RuleTable, request: Request) -> RuleTable:
    """Use any room that is left for rules where the table goes under the floors that hide bids."""
    hiding = request.blind_under
    if hiding is None or not set(hiding.used) <= set(table.fields):
        return table
    return Contracts(min_floors=hiding).split(table, request.max_rules)


def _in_view(hiding: Floats, rule: Ints, prices: Floats, allowed: Mask) -> Mask:
    """Narrow each rule's ``allowed`` prices to those at or above the lowest floor that hid its auctions' bids.

    That is done only where such a floor is itself allowed. The next rung of a ladder could lose many sales.
    """
    lowest = np.full(len(allowed), np.inf)
    np.minimum.at(lowest, rule, hiding)
    is_that_floor = np.isclose(prices, lowest[:, None], rtol=0, atol=PRICE_STEP) & (prices >= lowest[:, None])
    has_that_floor = (is_that_floor & allowed).any(axis=1, keepdims=True)
    return np.where(has_that_floor, allowed & (prices >= lowest[:, None]), allowed)


def _common_floors(auctions: TrainingSet) -> list[float]:
    """Return the logged floors that hide the most bids."""
    if not hides_low_bids(auctions.top, auctions.second, auctions.floor):
        return []
    floors, counts = np.unique(auctions.floor[auctions.floor > 0], return_counts=True)
    common = np.argsort(-counts, kind="stable")[:_FINAL_PRICES]
    return [float(floor) for floor in floors[common[counts[common] >= FEWEST]]]


def _in_the_blind(auctions: TrainingSet, rule: Ints, grid: Grid, logged: list[float], allowed: Mask) -> Mask:
    """Mark, for each rule, the prices under a logged floor that earn no more than that floor is seen to.

    Smoothing cannot see the peak that a curve has at the floor under which its bids are hidden.
    """
    under = np.zeros_like(allowed)
    if not logged:
        return under
    exact = replace(grid, blur=0.0).curves(auctions, rule, len(allowed))
    sizes = np.bincount(rule, minlength=len(allowed))
    for floor in logged:
        at = min(int(np.searchsorted(grid.prices, floor * (1 - 1e-12))), len(grid.prices) - 1)
        rules = (np.bincount(rule[auctions.floor == floor], minlength=len(allowed)) > sizes / 4) & allowed[:, at]
        under[rules, :at] |= exact[rules, :at] <= exact[rules, at, None]
    return under


def _check_possible(table: RuleTable, allowed: np.ndarray, low: Floats, high: Floats, request: Request) -> None:
    if len(table.keys) > request.max_rules:
        raise InputError(
            "limits-conflict",
            f"Staying within --max-change takes {len(table.keys):,} of the current rules, and the budget is "
            f"{request.max_rules:,}. Raise --max-change or --max-rules.",
        )
    for rule in np.flatnonzero(~allowed.any(axis=1)):
        raise InputError(
            "limits-conflict",
            f"--max-change keeps the rule {table.names[rule]} from {low[rule]:g} to {high[rule]:g}, and the other "
            "limits allow no price there. Raise --max-change, or ease the range, the step or the ladder.",
        )


def _meet_sales(gains: Floats, sales: Singles, wanted: float, unit: float) -> tuple[Ints, float]:
    """Return each rule's price, and the least bonus per sale under which enough sell.

    One bonus can overshoot where a rule jumps between price clusters, so the slack is then spent where it earns most.
    """
    rules = np.arange(len(gains))

    def at(bonus: float) -> Ints:
        return np.argmax(gains + bonus * sales.astype(np.float64), axis=1)

    if sales[rules, at(0.0)].sum() >= wanted:
        return at(0.0), 0.0
    low = -12.0
    high = 16.0
    for _ in range(30):
        middle = (low + high) / 2
        low, high = (low, middle) if sales[rules, at(unit * math.exp(middle))].sum() >= wanted else (middle, high)
    chosen = at(unit * math.exp(high))
    for _ in range(20):
        slack = sales[rules, chosen].sum(dtype=np.float64) - wanted
        better = np.where(sales[rules, chosen, None] - sales <= slack, gains - gains[rules, chosen, None], 0.0)
        if better.max() <= 0:
            break
        rule, price = np.unravel_index(better.argmax(), better.shape)
        chosen[rule] = price
    return chosen, unit * math.exp(high)
