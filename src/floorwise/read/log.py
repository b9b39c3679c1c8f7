"""A log once read: its auctions, the rules that they ran under, and the audit of how they were read."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from floorwise.auction.auctions import Auctions, extent_of
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.mechanisms import mechanism_named
from floorwise.core.arrays import Floats, Mask, Times
from floorwise.core.columns import Rows, Table
from floorwise.core.dataset import Dataset
from floorwise.core.errors import InputError
from floorwise.core.notebook import summary_html
from floorwise.read.audit import Audit, audit_facts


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
        The ``decimal`` mark and the ``date_order`` of its cells, where any showed them.
    """

    currency: str | None = None
    price_unit: str | None = None
    rates: dict[str, float] = field(default_factory=dict)
    slack: float = 0.0
    spelling: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class AuctionLog:
    """Auctions in order of time. ``read_log`` makes one.

    Attributes
    ----------
    top, second : arrays of shape (n,)
        The two highest bids from distinct bidders, 0 where there is none.
    time, floor, weight : arrays of shape (n,), or None
    auction, currency, price_unit : str or None
    audit : Audit
    sample_share : float
        Under 1 if the log is too large for its memory limit. The arrays are then a random sample of that share, and
        ``fit`` and ``backtest`` reach the other auctions on disk or in Spark.
    """

    dataset: Dataset[Auctions]
    mechanism: Mechanism | None
    terms: Terms
    audit: Audit

    def __len__(self) -> int:
        return len(self.auctions)

    def __repr__(self) -> str:
        return f"AuctionLog({len(self):,} auctions, {self.auction}, features={self.audit.features})"

    def _repr_html_(self) -> str:
        return summary_html(
            "Auction log", dict(audit_facts(self.audit)), (each.message for each in self.audit.warnings)
        )

    @property
    def auctions(self) -> Auctions:
        """The auctions that are in memory."""
        return self.dataset.sample

    @property
    def name(self) -> str:
        """What a message calls the log."""
        return self.audit.files[0]

    @property
    def columns(self) -> Table:
        return self.auctions.columns

    @property
    def top(self) -> Floats:
        return self.auctions.bids.top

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
    def currency(self) -> str | None:
        return self.terms.currency

    @property
    def is_tender(self) -> bool:
        """Whether the lowest bid wins."""
        return self.audit.winner == "lowest"

    @property
    def price_unit(self) -> str | None:
        return self.terms.price_unit

    @property
    def sample_share(self) -> float:
        return self.dataset.share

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

    def per_buyer(self, rule: str | None) -> AuctionLog:
        """Return the log with reserves for each buyer applied by that rule, or as it is for None."""
        if rule is None:
            return self
        if rule not in ("lazy", "eager"):
            raise InputError("bad-option", f"--per-buyer is {rule!r}. Choose lazy or eager.")
        if self.auctions.bids.bidder is None:
            raise InputError(
                "missing-column",
                f"--per-buyer needs to know who made each bid, and {self.name} has no column 'bidder'. Export "
                "one row for each bid, and name the column with --bidder.",
            )
        mechanism = self.need_mechanism()
        given = mechanism.options | {"per_buyer": rule}
        return replace(self, mechanism=mechanism_named(mechanism.name, given))

    def holder(self) -> Callable[[Auctions], AuctionLog]:
        """Return a function that makes a log like this one of other auctions. It holds none, so it can be sent away."""
        mechanism, terms, audit, share = self.mechanism, self.terms, self.audit, self.sample_share
        return lambda auctions: AuctionLog(Dataset(auctions, share), mechanism, terms, audit)

    def take(self, rows: Rows) -> AuctionLog:
        """Return those of the auctions in memory. The audit still describes the whole log."""
        return self.holder()(self.auctions.take(rows))

    def where(self, test: Callable[[Auctions], Mask]) -> AuctionLog:
        """Return the auctions that pass a test, in memory and beyond."""
        return replace(self, dataset=self.dataset.then(lambda part: part.take(test(part))))

    def extent(self) -> tuple[int, Times | None]:
        """Return the whole log's number of auctions, and times that include its first and last."""
        return extent_of(self.dataset)
