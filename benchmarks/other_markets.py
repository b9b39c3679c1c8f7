"""Two markets that are unlike display advertising."""

import numpy as np

from floorwise.core.columns import Column
from floorwise.simulate.demand import Demand
from floorwise.simulate.markets import Setting, named


def used_cars(s: Setting) -> tuple[dict[str, Column], Demand]:
    """Each model loses value at its own rate; dealers bid tightly, and exporters only on old, sound cars."""
    model, region = s.zipf(400, 0.8), s.zipf(15, 0.5)
    age = s.rng.gamma(3, 2.2, len(s)).round(1)
    mileage = (age * s.rng.lognormal(9.4, 0.4, len(s))).round()
    damage = s.rng.choice(4, len(s), p=[0.55, 0.25, 0.15, 0.05])
    decay = 0.11 * np.exp(s.effect(model, 400, 0.3))
    worth = 900 + 24_000 * np.exp(s.effect(model, 400, 0.35) - decay * age - mileage / 4e5) * (1 - 0.22 * damage)
    dealers = s.buyers("lognormal", worth, 0.08 + 0.07 * damage, 1.5 * np.exp(s.effect(region, 15, 0.35)))
    wanted = 0.6 * (age > 8) * (damage < 2) * (s.effect(model, 400, 1) > 0)
    columns: dict[str, Column] = {
        "model": named(model, "model", 400),
        "region": named(region, "region", 15),
        "age": age,
        "mileage": mileage,
        "damage": damage.astype(np.float64),
    }
    return columns, Demand([dealers, s.buyers("uniform", 1.6 * worth, 0.15, wanted, seats=2)])


def apps(s: Setting) -> tuple[dict[str, Column], Demand]:
    """100,000 placements in 60 genres; prices go by genre and country together, and a network pays a flat rate."""
    placement, country = s.zipf(100_000, 1.05), s.zipf(25, 1.0)
    genre = s.world.integers(60, size=100_000)[placement]
    video, session = s.rng.random(len(s)) < 0.25, np.floor(s.rng.exponential(6, len(s)))
    weekend = (np.floor(s.days) + 3) % 7 >= 5
    level = s.effect(placement, 100_000, 0.3) + s.effect(genre, 60, 0.3) + s.effect(country, 25, 0.4)
    level += s.effect(genre * 25 + country, 1500, 0.2) + video * (1 + s.effect(genre, 60, 0.3)) + 0.15 * weekend
    market = s.buyers("lognormal", np.exp(level - 0.15 * np.sqrt(session)), 0.7 - 0.35 * video, 2.2 - video)
    columns: dict[str, Column] = {
        "placement": named(placement, "placement", 100_000),
        "genre": named(genre, "genre", 60),
        "country": named(country, "country", 25),
        "video": video.astype(np.float64),
        "session": session,
    }
    return columns, Demand([market, s.buyers("fixed", 2.0, 0.0, 0.5 * (country < 3) * (session < 4), seats=1)])


OTHERS = (used_cars, apps)
