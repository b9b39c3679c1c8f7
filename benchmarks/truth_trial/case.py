"""One run of the trial: a market, its rules, the seller's options, and the habits of its export."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.truth_trial.market import SITES, Auctions, Market
from benchmarks.truth_trial.rules import Rules, Terms, contract, value_of

SALES = ("second-price", "first-price", "position")
LOGS = (*SALES, "ascending", "tender")
REPORT = "report"
KINDS = (*LOGS, REPORT)

Contract = list[tuple[str, str, float]]


@dataclass
class Case:
    """``flags`` has the value of each option that is given. The other attributes say what is true.

    Attributes
    ----------
    logged, today : arrays or None
        Each site's floor in the log, and in the file that ``--against`` names.
    headings : dict
        What the export calls each column, if not by its plain name.
    rate : float
        What one of the log's currency is worth in that of the results.
    """

    kind: str
    rng: np.random.Generator
    market: Market
    rules: Rules
    terms: Terms = field(default_factory=Terms)
    flags: dict[str, Any] = field(default_factory=dict)
    logged: np.ndarray | None = None
    today: np.ndarray | None = None
    keeps_low_bids: bool = True
    minimums: Contract = field(default_factory=list)
    maximums: Contract = field(default_factory=list)
    headings: dict[str, str] = field(default_factory=dict)
    rate: float = 1.0
    is_paced: bool = False

    @classmethod
    def drawn(cls, kind: str, rng: np.random.Generator) -> "Case":
        """Draw a market of this kind, with no options yet."""
        has_sizes = kind in ("ascending", "tender")
        bidders = rng.uniform(3.0, 4.5) if kind == "position" else rng.uniform(1.5, 2.6)
        market = Market.drawn(rng, bidders, 0.5 if has_sizes else 0.15, kind == "tender")
        case = cls(kind, rng, market, Rules(kind), keeps_low_bids=not has_sizes and rng.random() < 0.6)
        if has_sizes or rng.random() < 0.5:
            case.log_floors()
        return case

    def log_floors(self) -> None:
        """Give the log floors, which are mostly too lax. Those of lots and tenders are multiples of the estimate."""
        if self.logged is None:
            low, high = (0.9, 0.94) if self.kind == "tender" else (0.2, self.rng.choice([0.45, 0.45, 1.1]))
            self.logged = self.rng.uniform(low, high, len(SITES)).round(2)

    def _by_site(self, floors: np.ndarray | None, auctions: Auctions) -> np.ndarray:
        if floors is None:
            return np.zeros(len(auctions))
        prices = auctions.known.site.map(dict(zip(SITES, floors, strict=True))).to_numpy(float)
        return (
            (prices * auctions.known.estimate.to_numpy()).round(4) if self.kind in ("ascending", "tender") else prices
        )

    def logged_floors(self, auctions: Auctions) -> np.ndarray:
        """Return the floors that the auctions ran under."""
        return self._by_site(self.logged, auctions)

    def baseline(self, auctions: Auctions) -> np.ndarray:
        """Return the floors that a lift is measured against."""
        return self._by_site(self.logged if self.today is None else self.today, auctions)

    def weights(self, auctions: Auctions) -> np.ndarray:
        """Return how many auctions each stands for."""
        return value_of(self.terms.weight, auctions)

    def is_scored(self, auctions: Auctions) -> np.ndarray:
        """Mark the auctions that ``--where`` keeps."""
        return (auctions.known.weather == "dry").to_numpy() | ("where" not in self.flags)

    def allowed(self, auctions: Auctions) -> tuple[np.ndarray, np.ndarray]:
        """Return the lowest and the highest floor that each auction may have."""
        lowest = contract(self.minimums, auctions, np.maximum, 0.0)
        highest = contract(self.maximums, auctions, np.minimum, np.inf)
        if "max_floor_column" in self.flags:
            highest = np.minimum(highest, auctions.known.cap)
        if self.kind == "tender":
            highest = np.minimum(highest, value_of(self.terms.unsold, auctions))
        highest = np.asarray(highest)
        return np.minimum(lowest, highest), highest

    def heading(self, column: str) -> str:
        """Return what the export calls a column."""
        return self.headings.get(column, column)

    def money(self, total: float) -> float:
        """Return what a sum of prices brings in."""
        return total if self.flags.get("price_unit") == "item" else total / 1000
