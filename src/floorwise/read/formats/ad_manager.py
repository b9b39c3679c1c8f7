"""The bid files of Google Ad Manager's Data Transfer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from floorwise.core.arrays import Mask
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.read.columns.layouts import NO_DEAL, Layout
from floorwise.read.columns.numbers import Numbers
from floorwise.read.sources.cells import Cells, Field, is_among
from floorwise.read.sources.raw_table import RawTable

#: The outcomes of bids that could have won. Any other bid was blocked.
_DEMAND = ("winner", "outbid", "floor", "optimized pricing")
_NO_DEAL = (*NO_DEAL, "open auction", "open_auction")
_FEATURES = ("AdUnitId", "Country", "MobileAppId", "Domain", "DeviceCategory", "Browser", "OS", "Region", "Metro")


@dataclass(frozen=True, kw_only=True)
class AdManagerLayout(Layout):
    """``outcome`` is the column that says why each bid won or lost."""

    lists_every_winner: ClassVar[bool] = True

    outcome: Field
    deal_columns: tuple[Field, ...]

    def won(self, cells: Cells) -> Mask:
        return is_among(cells[self.outcome], ("winner",))

    def floor_cells(self, cells: Cells, floors: Numbers) -> Numbers:
        """A winner's floor is redacted, in a way that is not documented. Its auction's comes from the losing bids."""
        is_withheld = self.won(cells) & ~(floors.values > 0)
        return Numbers(np.where(is_withheld, np.nan, floors.values), floors.is_empty | is_withheld)

    def _ineligible(self, cells: Cells) -> dict[str, Mask]:
        return {"ineligible-bid": ~is_among(cells[self.outcome], _DEMAND)}

    def deals(self, cells: Cells) -> Mask | None:
        if not self.deal_columns:
            return None
        return np.any([~is_among(cells[column], _NO_DEAL) for column in self.deal_columns], axis=0)


def is_ad_manager(raw: RawTable) -> bool:
    """Return whether the user says that a table is such a file, or its columns do."""
    stated = raw.options.files.format
    return stated == "gam" or (stated is None and all(map(raw.get, ("BidPrice", "BidRejectionReason"))))


def ad_manager_layout(raw: RawTable) -> Layout:
    """Return the layout, in which only the known features and the columns that options name may be used."""
    options = raw.options
    if options.money.price_unit is None:
        raise InputError(
            "missing-price-unit",
            f"{raw.name} is an Ad Manager bid file, which does not say whether BidPrice is per thousand or per "
            "impression. Compare a few with your reports, and pass --price-unit cpm or --price-unit impression.",
        )

    def present(*names: str) -> str | None:
        return next(filter(raw.get, names), None)

    options = options.with_defaults(
        auction_id=["KeyPart", "TimeUsec2"],
        bid="BidPrice",
        bidder=present("BidBuyer", "BidBidder"),
        time=present("TimeUsec2"),
        floor=present("BidSellerReservePrice"),
    )
    options = options.changed(categorical=[*(options.inputs.categorical or ()), *filter(raw.get, _FEATURES)])

    # A column that --deal names marks further deals, since those that the file marks are no open demand either.
    deal = None if options.columns.deal is None else raw.need(options.columns.deal, "--deal")
    named = set(map(raw.get, options.given_texts)) - {deal}
    return AdManagerLayout(
        options,
        hidden=frozenset(column for column in raw.columns if column not in named),
        deal=deal,
        findings=list(_findings(raw)),
        outcome=raw.need("BidRejectionReason", "telling demand from blocked bids"),
        deal_columns=tuple(filter(None, (raw.get("BidDealId"), raw.get("BidDealType"), deal))),
    )


def _findings(raw: RawTable) -> Iterator[Finding]:
    yield Finding("no-bid-auctions-missing", "Ad Manager lists no request without a bid, so sell rates read high.")
    if not raw.get("BidSourceType"):
        yield Finding(
            "rounded-winners",
            "This kind of bid file rounds the winning bid, so a floor may seem to be met that was not.",
            allows="experiment",
        )
