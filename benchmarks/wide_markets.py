"""A third family of random markets, with hundreds of sites, twenty unlike bidders and heavy tails.

Each bidder has its own price level, spread and rate of bidding, and its own liking for each country, size and site.
The seeds of ``UNSEEN`` are for reports only. Once one has guided a change, replace it with a new one.
"""

import numpy as np
import pandas as pd

from floorwise.core.arrays import Floats

TUNING, UNSEEN = range(4), range(3001, 3005)
_BIDDERS = 20
_WILDEST = 3.0  # in logs, or twenty times a bidder's usual bid. With no bound, such tails would have no mean


class WideMarket:
    """A seed fixes the market's sites and bidders."""

    def __init__(self, seed: int) -> None:
        self.name = f"wide {seed}"
        world = np.random.default_rng([seed, 3])
        self.sizes = {"site": int(world.integers(200, 600)), "country": 12, "size": 5, "device": 3}
        self.tail = int(world.choice([4, 6, 10]))  # degrees of freedom of the log bids

        spreads = {"site": (1.5, 0.5), "country": (1.0, 0.4), "size": (0.7, 0.25), "device": (0.6, 0.15)}
        self._traffic = {}
        self._log_price = {}
        self._log_odds = {}
        for name, size in self.sizes.items():
            unevenness, spread = spreads[name]
            traffic = world.lognormal(0, unevenness, size)
            self._traffic[name] = traffic / traffic.sum()
            # A part that all bidders share, and a part of each one's own.
            self._log_price[name] = spread * (world.normal(size=(size, 1)) + 0.4 * world.normal(size=(size, _BIDDERS)))
            self._log_odds[name] = spread * (0.7 * world.normal(size=(size, 1)) + world.normal(size=(size, _BIDDERS)))

        self._bidder_price = world.normal(0, 0.4, _BIDDERS)
        self._bidder_odds = world.normal(world.uniform(-2.6, -1.9), 0.7, _BIDDERS)
        self._bidder_spread = world.uniform(0.15, 0.5, _BIDDERS)
        self._view_slope = world.uniform(0, 1, _BIDDERS)
        self._shock = world.uniform(0.05, 0.3)

    @property
    def habits(self) -> str:
        """The market in a few words."""
        return f"{self.sizes['site']} sites, tails of t({self.tail}), shock {self._shock:.2f}"

    def contexts(self, count: int, rng: np.random.Generator, days: tuple[int, int]) -> pd.DataFrame:
        """Draw what is known before each auction."""
        labels = {
            name: pd.Categorical.from_codes(
                rng.choice(size, count, p=self._traffic[name]), [f"{name}-{at}" for at in range(size)]
            )
            for name, size in self.sizes.items()
        }
        seconds = np.sort(rng.uniform(*days, count) * 86_400).astype("m8[s]")
        others = {"viewability": rng.beta(3, 2, count).round(2), "time": np.datetime64("2026-01-01", "us") + seconds}
        return pd.DataFrame(labels | others)

    def all_bids(self, x: pd.DataFrame, rng: np.random.Generator, draws: int = 1) -> Floats:
        """Draw every bid, by context, draw and bidder. A bidder who stays away has 0."""
        codes = {name: x[name].cat.codes.to_numpy() for name in self.sizes}
        log_price = self._bidder_price + sum(self._log_price[name][own] for name, own in codes.items())
        log_price += (x.viewability.to_numpy()[:, None] - 0.6) * self._view_slope
        log_odds = self._bidder_odds + sum(self._log_odds[name][own] for name, own in codes.items())
        chance = 1 / (1 + np.exp(-log_odds))

        context, draw, bidder = np.nonzero(rng.random((len(x), draws, _BIDDERS), np.float32) < chance[:, None])
        shock = rng.normal(0, self._shock, (len(x), draws))
        noise = np.minimum(self._bidder_spread[bidder] * rng.standard_t(self.tail, len(bidder)), _WILDEST)
        bids = np.zeros((len(x), draws, _BIDDERS))
        bids[context, draw, bidder] = np.exp(log_price[context, bidder] + shock[context, draw] + noise).round(4)
        return bids

    def bids(self, x: pd.DataFrame, rng: np.random.Generator, draws: int = 1) -> Floats:
        """Draw the top two bids, by context and draw."""
        return np.sort(self.all_bids(x, rng, draws))[:, :, :-3:-1]

    def log(self, count: int, rng: np.random.Generator) -> pd.DataFrame:
        """Draw four weeks of auctions, with a row for each bid. An auction with no bid has one row, with none."""
        x = self.contexts(count, rng, (0, 28))
        bids = self.all_bids(x, rng)[:, 0]
        auction, seat = np.nonzero(np.column_stack([bids > 0, ~bids.any(axis=1)]))
        has_bid = seat < _BIDDERS
        bidder = pd.Categorical.from_codes(np.where(has_bid, seat, -1), [f"dsp-{at}" for at in range(_BIDDERS)])
        bid = np.where(has_bid, bids[auction, seat % _BIDDERS], np.nan)
        rows = x.iloc[auction].reset_index(drop=True)
        rows.insert(0, "auction_id", auction)
        return rows.assign(bidder=bidder, bid=bid)
