"""What a seller or buyer watches besides revenue, and whether its limits on that are met."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Sums
from floorwise.core.errors import Notice
from floorwise.policy.seller import Limits


@dataclass(frozen=True)
class Watched:
    """A mean over the auctions, such as of ``clicks``, under the floors and under the baseline."""

    name: str
    value: float
    baseline_value: float


def watched_in(sums: Sums, saving: float, baseline_saving: float) -> list[Watched]:
    """Name what a ``Comparison`` has added up."""
    weight = sums["weight"]
    if "elsewhere" in sums:
        elsewhere = float(sums["elsewhere"] / weight)
        failed = Watched("failed_tenders", 1 - sums["sold"] / weight, 1 - sums["baseline_sold"] / weight)
        return [Watched("cost", elsewhere - saving, elsewhere - baseline_saving), failed]
    means = {name.split()[1]: values[:2] / weight for name, values in sums.items() if name.startswith("watched ")}
    paid = means.pop("paid", None)
    if "clicks" in means:
        means["price_per_click"] = paid / np.maximum(means["clicks"], 1e-300)
    return [Watched(name, *values.tolist()) for name, values in means.items()]


def unmet_sell_rate(found: float, auctions: float, limits: Limits) -> Notice | None:
    """Return a warning if the sell rate is under the limit by more than chance explains."""
    if _is_met(found, limits.min_sell_rate, auctions):
        return None
    return Notice(
        "limit-not-met", f"The sell rate is only {found:.1%}, under --min-sell-rate {limits.min_sell_rate:g}."
    )


def unmet_clicks(sums: Sums, auctions: float, limits: Limits) -> Notice | None:
    """Return the same for the share of clicks that remains."""
    if not limits.min_click_share:
        return None
    share = sums["watched clicks"][0] / (sums["watched clicks"][2] or 1.0)
    message = f"Only {share:.1%} of the clicks remain, under --min-click-share {limits.min_click_share:g}."
    return None if _is_met(share, limits.min_click_share, auctions) else Notice("limit-not-met", message)


def _is_met(found: float, wanted: float | None, auctions: float) -> bool:
    return not wanted or found >= wanted - 2 * math.sqrt(wanted * (1 - wanted) / auctions) - 1e-12
