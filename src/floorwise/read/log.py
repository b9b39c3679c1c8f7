"""A log once read: its auctions, the rules that they ran under, and the audit of how they were read."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from floorwise.auction.auctions import Auctions, extent_of
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.strategies import Strategy
from floorwise.core.arrays import Floats, Mask, Rows, Times
from floorwise.core.columns import Column, Table
from floorwise.core.dataset import Dataset
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.notebook import summary_html, table_as_frame
from floorwise.core.words import Words
from floorwise.read.audit import Audit, audit_facts
from floorwise.read.gaps import Gaps


@dataclass(frozen=True)
class Terms:
    """What a log's prices mean.

    Attributes
    ----------
    rates : dict
        What each other currency is worth in this one.
    slack : float
        How far under the floor the seller's stack still accepts a bid; infinite if it only signals floors.
    spelling : dict
        The ``decimal`` mark and the ``date_order`` of its cells, where any showed them; its ``encoding`` if the user
        named one; and its ``price_unit`` if that was converted.
    hides_showing : bool
        Whether a winning ad may never have been shown, and the log does not say.
    keeps_rejected_bids : bool
        Whether it has the bids that its floors turned away, so that lower floors can be replayed too.
    has_bids : bool
        False for a live test's log that has only each auction's revenue, which then stands in for its one bid.
    strategy : Strategy
        That of all bidders, if the user stated one.
    is_totals : bool
        Whether each row is the mean of many auctions, whose number is its weight.
    """

    currency: str | None = None
    price_unit: str | None = None
    rates: dict[str, float] = field(default_factory=dict)
    slack: float = 0.0
    spelling: dict[str, str] = field(default_factory=dict)
    hides_showing: bool = False
    keeps_rejected_bids: bool = False
    has_bids: bool = True
    is_totals: bool = False
    strategy: Strategy = Strategy.UNKNOWN

    def rate_of(self, currency: str | None, source: object) -> float:
        """Return what the prices of a ``source`` in that currency are multiplied by, to be in the log's."""
        if currency in (None, self.currency):
            return 1.0
        if self.currency is None:
            raise InputError(
                "currency-mismatch",
                f"The prices of {source} are in {currency}, and those of the log may not be. Pass its --currency.",
            )
        if currency not in self.rates:
            raise InputError(
                "currency-mismatch",
                f"The prices of {source} are in {currency}, and those of the log are in {self.currency}. Pass "
                f"--currency {self.currency} --rate {currency}=<its worth in {self.currency}>.",
            )
        return self.rates[currency]


class Input(ABC):
    """What a log of auctions and a report of totals have in common, once they are read."""

    terms: Terms
    audit: Audit
    findings: list[Finding]

    @property
    @abstractmethod
    def prices(self) -> Floats:
        """Prices that buyers were willing to pay, from which to tell the range of sensible floors."""

    @property
    def name(self) -> str:
        """What a message calls it."""
        return self.audit.files[0]

    @property
    def currency(self) -> str | None:
        return self.terms.currency

    @property
    def price_unit(self) -> str | None:
        return self.terms.price_unit

    def _repr_html_(self) -> str:
        title = "Report" if self.audit.totals else "Auction log"
        return summary_html(title, dict(audit_facts(self.audit)), (warning.message for warning in self.audit.warnings))


@dataclass(frozen=True, repr=False)
class AuctionLog(Input):
    """Auctions in order of time. ``read_log`` makes one.

    Attributes
    ----------
    top, second : arrays of shape (n,)
        The two best bids from distinct bidders, 0 where there is none. In tenders, those are the lowest.
    time, floor, weight : arrays of shape (n,), or None
    auction, currency, price_unit : str or None
    audit : Audit
    sample_share : float
        Under 1 if the log is too large for its memory limit. The arrays are then a random sample of that share, and
        ``fit`` and ``backtest`` reach the other auctions on disk or in Spark.
    unfiltered : Dataset or None
        If ``where`` left auctions out: a sample of all of them, which shows what each bidder spent.

    Examples
    --------
    >>> import floorwise as fw
    >>> log = fw.read_log(fw.datasets.make_bids(), auction="second-price")
    >>> log.auction, log.top.shape
    ('second-price', (2000,))
    """

    dataset: Dataset[Auctions]
    mechanism: Mechanism | None
    terms: Terms
    audit: Audit
    findings: list[Finding]
    gaps: Gaps = field(default_factory=Gaps, kw_only=True)
    unfiltered: Dataset[Auctions] | None = field(default=None, kw_only=True)

    def __len__(self) -> int:
        return len(self.auctions)

    def __repr__(self) -> str:
        return f"AuctionLog({len(self):,} auctions, {self.auction}, features={self.audit.features})"

    @property
    def auctions(self) -> Auctions:
        """The auctions that are in memory."""
        return self.dataset.sample

    @property
    def columns(self) -> Table:
        return self.auctions.columns

    @property
    def top(self) -> Floats:
        return self.auctions.bids.top

    @property
    def prices(self) -> Floats:
        return self.top

    @property
    def second(self) -> Floats:
        return self.auctions.bids.second

    @property
    def time(self) -> Times | None:
        return self.auctions.time

    @property
    def floor(self) -> Floats | None:
        return self.auctions.floor

    @property
    def weight(self) -> Floats | None:
        return self.auctions.weight

    @property
    def auction(self) -> str | None:
        return self.mechanism.name if self.mechanism else None

    @property
    def sample_share(self) -> float:
        return self.dataset.share

    @property
    def has_prices_paid(self) -> bool:
        """Whether the log records what was paid, so that no replay has to be taken on trust."""
        return self.audit.replay_check is not None and self.audit.replay_check.has_money

    def to_frame(self, library: str | None = None) -> Any:
        """Return the features, ``top``, ``second``, and any ``floor`` and ``weight``, with a row for each auction."""
        arrays = {"top": self.top, "second": self.second, "floor": self.floor, "weight": self.weight}
        known: dict[str, Column] = {name: values for name, values in arrays.items() if values is not None}
        return table_as_frame(self.columns.only(self.audit.features).with_columns(known), library)

    def need_mechanism(self) -> Mechanism:
        """Return the auction's rules, which fitting and scoring cannot do without."""
        if self.mechanism is None:
            raise InputError(
                "missing-auction-type",
                f"{self.name} does not say how its auctions were priced, and a wrong guess invents revenue. Pass "
                "--auction second-price (the winner pays the second bid), first-price (it pays its own), "
                "position (several slots, paid by the click) or ascending (an English auction).",
            )
        return self.mechanism

    def finding(self, code: str) -> Finding | None:
        """Return the first finding with this code."""
        return next((finding for finding in self.findings if finding.code == code), None)

    def check_bidders(self) -> None:
        """Refuse reserves for each buyer in a log that names none."""
        if self.mechanism and self.mechanism.buyer_rule and self.auctions.bids.bidder is None:
            raise InputError(
                "missing-column",
                f"--per-buyer needs to know who made each bid, and {self.name} has no column 'bidder'. Export "
                "one row for each bid, and name the column with --bidder.",
            )

    def under(self, mechanism: Mechanism) -> Self:
        """Return the log with other options of its rules."""
        log = replace(self, mechanism=mechanism)
        log.check_bidders()
        return log

    def with_auctions(self, auctions: Auctions) -> Self:
        """Return a log like this one of other auctions, all in memory. The audit still describes the whole log."""
        return replace(self, dataset=Dataset(auctions, self.sample_share))

    def emptied(self) -> Self:
        """Return the log with no auctions, which is small enough to send to where its parts lie."""
        return replace(self.with_auctions(self.auctions.take(np.arange(0)).compacted()), unfiltered=None)

    def take(self, rows: Rows) -> Self:
        """Return those of the auctions in memory."""
        return self.with_auctions(self.auctions.take(rows))

    def where(self, test: Callable[[Auctions], Mask]) -> Self:
        """Return the auctions that pass a test, in memory and beyond."""
        return replace(self, dataset=self.dataset.then(lambda part: part.take(test(part))))

    def extent(self) -> tuple[int, Times | None]:
        """Return the whole log's number of auctions, and times that include its first and last."""
        return extent_of(self.dataset)


def with_finding(log: AuctionLog, finding: Finding) -> AuctionLog:
    """Return a seller's log with one more finding, which its audit shows too."""
    findings = [*log.findings, finding]
    return replace(log, findings=findings, audit=log.audit.listing(findings, Words()))
