"""A market of a few sites and bidders, and auctions drawn from it."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

START = pd.Timestamp("2026-01-01")
DAYS = 32
SITES = ("news", "café", "games", "sport", "mail")
DEVICES = ("phone", "desktop")
BIDDERS = tuple(f"b{seat}" for seat in range(8))


@dataclass(frozen=True)
class Auctions:
    """What is known before each auction, and a row of what each bidder would bid, with 0 if it stays away."""

    known: pd.DataFrame
    bids: np.ndarray
    quality: np.ndarray
    deal: np.ndarray

    def __len__(self) -> int:
        return len(self.known)

    def take(self, rows: np.ndarray) -> "Auctions":
        """Return the auctions that a mask marks."""
        known = self.known[rows].reset_index(drop=True)
        return Auctions(known, self.bids[rows], self.quality[rows], self.deal[rows])

    def with_bids(self, bids: np.ndarray) -> "Auctions":
        """Return the same auctions with other bids."""
        return replace(self, bids=bids)


@dataclass(frozen=True)
class Market:
    """Bids are lognormal around a level that depends on the site, the device, the day and the item's estimate."""

    site_shares: np.ndarray
    site_levels: np.ndarray
    day_levels: np.ndarray
    presence: np.ndarray
    spread: float
    estimate_spread: float
    is_tender: bool

    @classmethod
    def drawn(cls, rng: np.random.Generator, bidders: float, estimate_spread: float, is_tender: bool) -> "Market":
        """Draw a market in which about so many ``bidders`` come to an auction."""
        taste = rng.uniform(0.6, 1.4, len(BIDDERS))
        return cls(
            site_shares=rng.dirichlet(np.full(len(SITES), 12.0)),
            site_levels=rng.lognormal(0, 0.08 if is_tender else 0.3, len(SITES)),
            day_levels=rng.lognormal(0, rng.choice([0.0, 0.02] if is_tender else [0.0, 0.03, 0.07]), 2 * DAYS),
            presence=np.minimum(bidders * taste / taste.sum(), 0.95),
            spread=rng.uniform(0.15, 0.25) if is_tender else rng.uniform(0.35, 0.65),
            estimate_spread=estimate_spread,
            is_tender=is_tender,
        )

    def auctions(self, rng: np.random.Generator, count: int, first_day: float = 0, days: float = DAYS) -> Auctions:
        """Draw auctions that are spread evenly over these days, at whole seconds."""
        seconds = ((first_day + days * (np.arange(count) + 0.5) / count) * 86_400).astype(int)
        estimate = rng.lognormal(0, self.estimate_spread, count).round(2)
        device = rng.choice(DEVICES, count)
        known = pd.DataFrame(
            {
                "time": START + pd.to_timedelta(seconds, "s"),
                "site": rng.choice(SITES, count, p=self.site_shares),
                "device": device,
                "zone": rng.integers(101, 104, count),
                "weather": rng.choice(["dry", "wet"], count),
                "estimate": estimate,
                "worth": (estimate * rng.uniform(*((0.95, 1.3) if self.is_tender else (0.05, 0.3)), count)).round(3),
                "cap": (estimate * rng.uniform(0.75, 1.2, count)).round(3),
                "share": np.where(device == "phone", 0.7, 0.5),
                "traffic": np.where(device == "phone", 30.0, 10.0),
                "offered": rng.integers(2, 4, count),
            }
        )
        return self.bidding_on(known, rng)

    def bidding_on(self, known: pd.DataFrame, rng: np.random.Generator) -> Auctions:
        """Draw bids for auctions of which this much is known."""
        shape = (len(known), len(BIDDERS))
        site = known.site.map(dict(zip(SITES, self.site_levels, strict=True))).to_numpy(float)
        device = np.where(known.device == "phone", 0.9, 1.1)
        level = site * device * known.estimate.to_numpy() * self.day_levels[(known.time - START).dt.days]
        level *= 0.75 if self.is_tender else 1.0
        bids = level[:, None] * rng.lognormal(0, self.spread, shape) * (rng.random(shape) < self.presence)
        deal = level * rng.uniform(0.5, 1.5, len(known)) * (rng.random(len(known)) < 0.05)
        return Auctions(known, bids.round(4), rng.lognormal(0, 0.25, shape).round(3), deal.round(4))
