"""From past sales to the next catalogue: learn reserves, give each lot one, and say what the sale can expect."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from floorwise.auction.ascending import buy_now_column
from floorwise.backtesting.steps import check_usable, problem_of
from floorwise.bidders.lots.observations import reserves_of
from floorwise.bidders.lots.upcoming import Upcoming
from floorwise.bidders.registry import sells_lots
from floorwise.catalogue.sale import SaleForecast, SaleTotals, forecast_sale
from floorwise.core.arrays import Floats, Keys
from floorwise.core.callers import without_options
from floorwise.core.columns import Categories, Table, fold, is_times
from floorwise.core.draws import Draw
from floorwise.core.errors import CheckFailed, InputError, Notice
from floorwise.core.notebook import as_frame
from floorwise.core.progress import step
from floorwise.core.results import PART, UNLISTED, FlatResult
from floorwise.fitting import fit
from floorwise.policy.policy import Policy, as_rules
from floorwise.policy.seller import Seller
from floorwise.policy.steps import Steps, steps_text, usual_steps
from floorwise.read.log import AuctionLog
from floorwise.replay.problem import Problem, pose

#: The usual reserves are those of the last of this many equal parts of the log.
_LATEST = 4
#: The multiples of the estimate to vary between, for a house that has had no reserves.
_CUSTOMARY = (0.5, 0.9)
#: The least ratio of the highest multiple to the lowest. Less would teach little.
_LEAST_RANGE = 1.5
#: The range to vary takes in the multiples between these quantiles.
_LOW_QUANTILE = 0.05
_HIGH_QUANTILE = 0.95


@dataclass(frozen=True)
class CatalogueRequest:
    """What a user asks for. ``vary`` has the lowest and the highest multiple to draw each reserve between."""

    seller: Seller
    fields: Sequence[str] | str | None = None
    price_step: float | str | None = None
    price_ladder: Sequence[float] | None = None
    vary: Sequence[float] | None = None
    seed: int = 0
    force: bool = False
    choose: str = "most"

    def __post_init__(self) -> None:
        if not self.seller.basis.multiple_of:
            raise InputError("bad-option", "A catalogue needs each lot's estimate. Name its column with --multiple-of.")
        if self.price_step and steps_text(None, self.price_ladder):
            raise InputError("bad-option", "Give --price-step or --price-ladder, but not both.")
        if self.vary is not None and not (len(self.vary) == 2 and 0 < self.vary[0] < self.vary[1] < np.inf):
            raise InputError("bad-option", "--vary takes the lowest and the highest multiple, such as 0.6,1.")


@dataclass(frozen=True)
class PricedLot:
    """A lot's reserve, its chance of selling, and its mean hammer price if it sells. With no estimate, each is None."""

    name: str
    estimate: float | None
    reserve: float | None
    chance_of_selling: float | None
    expected_hammer: float | None
    usual_reserve: float | None
    usual_chance_of_selling: float | None


class _CatalogueKeys(FlatResult):
    """The keys that come from the forecast."""

    lift: float
    lift_interval: tuple[float, float]
    proposed: SaleTotals
    usual: SaleTotals


@dataclass(frozen=True, repr=False)
class PricedCatalogue(_CatalogueKeys):
    """The next sale. Every key of its JSON is an attribute.

    Attributes
    ----------
    reserves : {"learned", "usual", "varied"}
        Where they come from. The usual ones stay unless the ``verdict`` on past lots speaks for the learned ones.
    lift, lift_interval, proposed, usual
        The gain over the usual reserves, and each side's totals.
    lots : list
        In the catalogue's order. ``to_frame`` gives them as a dataframe.
    range_to_vary : pair of float
        The multiples of the estimate between which ``vary`` would teach something. They take in past practice and the
        reserves that are proposed.

    Examples
    --------
    >>> import floorwise as fw
    >>> past = fw.read_log(fw.datasets.make_bids(1000, "lots"), auction="ascending", floor="opening_price")
    >>> lots = fw.datasets.make_bids(20, "lots", random_state=1)[["department", "estimate"]]
    >>> sale = fw.price_catalogue(lots, past, multiple_of="estimate")
    >>> list(sale.to_frame().columns)[:4]
    ['name', 'estimate', 'reserve', 'chance_of_selling']
    """

    reserves: str
    verdict: str
    reason: str
    forecast: SaleForecast = field(metadata=PART)
    past_lots: int
    multiple_of: str
    currency: str | None
    range_to_vary: tuple[float, float]
    lots: list[PricedLot]
    warnings: list[Notice]
    notes: list[Notice]
    policy: Policy = field(metadata=UNLISTED)
    files: Sequence[str] = field(metadata=UNLISTED, default=())

    def to_frame(self, library: str | None = None) -> Any:
        """Return the lots as a pandas or else Polars dataframe."""
        return as_frame({"lots": self.lots}, "lots", library)

    def __repr__(self) -> str:
        return f"PricedCatalogue({len(self.lots)} lots, {self.reserves} reserves, lift {self.forecast.lift:+.1%})"


@dataclass(frozen=True)
class PastSales:
    """A log whose features are those that a catalogue has too, and the catalogue's columns of prices."""

    log: AuctionLog
    usual_column: str | None
    buy_now_column: str | None
    left_out: list[str]

    @classmethod
    def of(cls, log: AuctionLog, headings: Collection[str], seller: Seller) -> PastSales:
        """Refuse a log that is not of a seller's ascending auctions."""
        check_usable(log)
        problem = pose(log, seller)
        if not sells_lots(problem):
            raise InputError(
                "bad-option", "A catalogue is for a seller's --auction ascending. For others, use `floorwise predict`."
            )
        columns = log.columns.columns
        shared = [name for name in columns if fold(name) in map(fold, headings) and not is_times(columns[name])]
        numeric = [name for name in shared if not isinstance(columns[name], Categories)]

        features = [name for name in log.audit.features if name in shared]
        left_out = [name for name in log.audit.features if name not in shared and not is_times(columns[name])]
        narrowed = replace(log, audit=replace(log.audit, features=features))
        usual_column = _column_holding(reserves_of(problem), numeric, log)
        return cls(narrowed, usual_column, buy_now_column(problem.stated, headings), left_out)


def _column_holding(prices: Floats, candidates: list[str], log: AuctionLog) -> str | None:
    """Return the column that these prices were read from: one that equals most of them, and by choice no feature."""
    is_set = (prices > 0) & np.isfinite(prices)
    if not is_set.any():
        return None
    matching = [name for name in candidates if np.isclose(log.auctions.money(name), prices)[is_set].mean() > 1 / 2]
    return min(matching, key=lambda name: name in log.audit.features, default=None)


def _optional_numbers(table: Table, column: str | None) -> Floats:
    return np.full(len(table), np.nan) if column is None else table.numbers(column)


def _check_no_fault(problem: Problem) -> None:
    """Refuse past sales with a finding that rules out new reserves."""
    faults = [finding for finding in problem.findings if finding.allows == "keep"]
    if faults:
        raise CheckFailed(faults[0].code, f"No lot was priced. {faults[0].notice(problem.words).message}")


def _choose_steps(request: CatalogueRequest, estimates: Floats) -> str:
    """Return the price steps that were asked for, or else a saleroom's usual ones around these estimates."""
    known = estimates[estimates > 0]
    return steps_text(request.price_step, request.price_ladder) or usual_steps(known.min() / 2, known.max() * 2)


@without_options("--against")
def price_lots(
    past: PastSales, table: Table, names: list[str], keys: Keys, request: CatalogueRequest
) -> PricedCatalogue:
    """Price the lots of ``table``, which has the columns of the past sales that matter."""
    seller = request.seller
    assert seller.basis.multiple_of is not None
    estimates = table.numbers(seller.basis.multiple_of)
    is_priced = estimates > 0
    if not is_priced.any():
        raise InputError("empty-log", f"No lot of the catalogue has an estimate in {seller.basis.multiple_of!r}.")

    # Learn a table of multiples from the past sales.
    problem = problem_of(past.log, seller)
    if not request.force:
        _check_no_fault(problem)
    steps = _choose_steps(request, np.append(estimates, problem.columns.numbers(seller.basis.multiple_of)))
    result = fit(
        past.log,
        "rules",
        fields=request.fields,
        price_step=steps,
        refit=True,
        seed=request.seed,
        choose=request.choose,
        **seller.options,
    )
    advice = result.policy.advice
    assert advice is not None
    scale = as_rules(result.policy, "A catalogue").main.scale
    assert scale is not None

    # A lot's usual reserve is the catalogue's own, or else the house's median multiple of its estimate.
    multiples = _past_multiples(problem)
    stated = _optional_numbers(table, past.usual_column)
    customary = Steps.of(steps).nearest(np.fmax(np.median(multiples) * estimates, 0.0))
    usual = np.where(stated >= 0, stated, customary)

    if request.vary:
        kind = "varied"
        low, high = request.vary
        drawn = low + (high - low) * Draw.VARIED_RESERVE.of(keys, seed=request.seed)
        reserves = scale.prices(drawn, table)
    elif advice.verdict == "keep":
        kind = "usual"
        usual = seller.allowed(usual, table)
        reserves = usual
    else:
        kind = "learned"
        reserves = result.policy.predict(table)

    buy_now = _optional_numbers(table, past.buy_now_column)
    buy_now = np.where(buy_now > 0, buy_now, np.inf)
    reserves = np.minimum(reserves, buy_now)
    highest = seller.allowed(buy_now, table)
    range_to_vary = _range_to_vary(
        usual=multiples,
        proposed=reserves[is_priced] / estimates[is_priced],
        caps=highest[is_priced] / estimates[is_priced],
    )

    step("Forecasting the sale")
    forecast, by_lot = forecast_sale(problem, Upcoming(table, usual, buy_now, keys), reserves, is_priced)
    figures = np.column_stack([estimates, reserves, by_lot.chance, by_lot.hammer, usual, by_lot.usual_chance])
    lots = []
    for name, row, has_price in zip(names, figures.tolist(), is_priced, strict=True):
        values = row if has_price else [None] * len(row)
        lots.append(PricedLot(name, *values))

    return PricedCatalogue(
        reserves=kind,
        verdict=advice.verdict,
        reason=advice.reason,
        forecast=forecast,
        past_lots=problem.audit.auctions,
        multiple_of=seller.basis.multiple_of,
        currency=problem.currency,
        range_to_vary=range_to_vary,
        lots=lots,
        warnings=[*result.backtest.warnings, *_notices(past, int(np.count_nonzero(~is_priced)))],
        notes=result.backtest.notes,
        policy=result.policy,
        files=problem.audit.files,
    )


def _past_multiples(problem: Problem) -> Floats:
    """Return the recent lots' reserves, as multiples of their estimates."""
    assert problem.seller.basis.multiple_of is not None
    estimates = problem.columns.numbers(problem.seller.basis.multiple_of)
    multiples = reserves_of(problem)[estimates > 0] / estimates[estimates > 0]
    if problem.time is None:
        return multiples
    recent = 1 + len(multiples) // _LATEST
    return multiples[-recent:]


def _range_to_vary(usual: Floats, proposed: Floats, caps: Floats) -> tuple[float, float]:
    """Widen the usual multiples until they take in the proposed ones and teach something, but not past the caps."""
    if not np.median(usual):
        return _CUSTOMARY
    low, middle, high = np.quantile(usual[usual > 0], [_LOW_QUANTILE, 0.5, _HIGH_QUANTILE]).tolist()
    if proposed.any():
        lowest, highest = np.quantile(proposed[proposed > 0], [_LOW_QUANTILE, _HIGH_QUANTILE]).tolist()
        low = min(low, lowest)
        high = max(high, highest)
    high = min(max(high, middle * _LEAST_RANGE**0.5), float(np.median(caps)))
    return round(min(low, high / _LEAST_RANGE), 2), round(high, 2)


def _notices(past: PastSales, unpriced: int) -> list[Notice]:
    notices = []
    if past.left_out:
        message = (
            f"The catalogue has no column {', '.join(map(repr, past.left_out))}, so reserves do not depend on that."
        )
        notices.append(Notice("not-in-catalogue", message))
    if unpriced:
        message = f"Lots with no estimate have no reserve, and are in no total. The catalogue has {unpriced:,} of them."
        notices.append(Notice("no-estimate", message))
    return notices
