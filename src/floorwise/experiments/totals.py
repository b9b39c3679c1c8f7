"""A live test that is known only by a report of each arm's totals."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.mechanism import Mechanism
from floorwise.core.dataset import Dataset
from floorwise.read.log import AuctionLog
from floorwise.read.reports.report import Report


def mean_requests(report: Report, mechanism: Mechanism | None) -> AuctionLog:
    """Return each row's mean request, weighted by the number of its requests. It earns a CPM, and has no bids."""
    sold = None
    if report.impressions is not None:
        sold = np.minimum(report.impressions / report.requests, 1.0)
    times = report.timestamps.view("M8[us]")
    requests = Auctions(
        bids=Bids.from_top_two(np.zeros(len(report)), np.zeros(len(report))),
        columns=report.labels.only(report.audit.features).with_columns({"date": times}),
        time=times,
        floor=report.floor,
        weight=report.requests,
        arm=report.labels.categories("arm") if "arm" in report.labels.columns else None,
        booked=1000 * report.revenue / report.requests,
        sold=sold,
    )
    terms = replace(report.terms, has_bids=False, is_totals=True)
    return AuctionLog(Dataset(requests), mechanism, terms, report.audit, report.findings)
