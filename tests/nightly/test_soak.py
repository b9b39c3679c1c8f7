"""Sixty nights through the server's routes and the job, on a clock that the test sets, with all that can go wrong."""

import asyncio
import json
import os
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from floorwise.exports.ad_manager import arm_value
from floorwise.nightly.settings import read_settings
from floorwise.serve import app, collector
from floorwise.serve.journal import Journal
from tests.nightly.test_nightly import KILLED

SITE = "https://www.example.com"
FIRST = np.datetime64("2026-01-01")
SETTINGS = f"""
logs = "logs"
live = "floors.json"
target = "prebid-js"
fields = "adUnitCode"
explore = 0.25
window = "3d"
[log]
auction = "second-price"
currency = "USD"
[revenue]
files = "reports"
[serve]
origins = "{SITE}"
max_rate = 100000
max_event_bytes = 1000000
"""


def event(name, unit, arm, floor, prices, currency="USD"):
    data = {"floorValue": floor, "floorCurrency": "USD"}
    bids = [
        {"adUnitCode": unit, "bidderCode": f"b{at}", "cpm": price, "currency": currency, "floorData": data}
        | ({"rejectionReason": "Bid does not meet price floor"} if price < floor else {})
        for at, price in enumerate(prices)
    ]
    return {
        "auctionId": name,
        "adUnitCodes": [unit],
        "bidderRequests": [{"bids": [{"adUnitCode": unit, "floorData": {"modelVersion": arm}}]}],
        "bidsReceived": [bid for bid in bids if "rejectionReason" not in bid],
        "bidsRejected": [bid for bid in bids if "rejectionReason" in bid],
    }


ODD_POSTS = [
    [event("yen", "top", "(control)", 0, [150, 120], "JPY")],
    [event("return", "to\rp", "(control)", 0, [1, 0.5])],
    [event("negative", "top", "(control)", 0, [-1] * 2000)],
    [event("wild", "top", "(control)", 0, [1e6, 1e6])],
    [event(f"flood-{number}", "top", "(control)", 0, [3, 3]) for number in range(90)],
]


class Site:
    def __init__(self, monkeypatch, rng):
        self.rng = rng
        self.now = 0.0
        self.earned = []
        monkeypatch.setattr(collector, "time", SimpleNamespace(time=lambda: self.now))
        self.journal = Journal(Path("logs"))
        self.routes = app.make_app(read_settings(Path("floorwise.toml")), self.journal)

    async def ask(self, path, posted=None):
        replies = []

        async def receive():
            return {"type": "http.request", "body": json.dumps(posted).encode()}

        async def send(message):
            replies.append(message)

        request = {"method": "POST" if posted else "GET", "path": path, "headers": [(b"origin", SITE.encode())]}
        await self.routes({"type": "http", "query_string": b"", **request}, receive, send)
        assert replies[0]["status"] in (200, 204)
        return replies[1]["body"]

    async def trade(self, day, odd_post):
        file = json.loads(await self.ask("/floors.json"))
        groups = file["modelGroups"]
        shares = np.array([group["modelWeight"] for group in groups])
        for post in range(120):
            self.now = float((FIRST + day).astype("M8[s]").astype(int)) + 720 * post
            group = groups[self.rng.choice(len(groups), p=shares / shares.sum())]
            events = [self.auction(day, f"{day}-{post}-{at}", group, file.get("skipRate", 0)) for at in range(6)]
            await self.ask("/events", events)
            if odd_post and post == 60:
                await self.ask("/events", [each | {"auctionId": f"{day}{each['auctionId']}"} for each in odd_post])
        self.journal.rotate()
        for path in Path("logs").glob("*.jsonl"):
            os.utime(path, (min(path.stat().st_mtime, self.now),) * 2)

    def auction(self, day, name, group, skip_rate):
        unit, level = [("top", 2), ("side", 1)][self.rng.integers(2)]
        is_control = 100 * self.rng.random() < skip_rate
        floor = 0 if is_control else group["values"].get(unit, group["values"]["*"])
        prices = (level * self.rng.uniform(0.01, 1, 2)).round(3).tolist()
        paid = max(min(prices), floor) * (max(prices) >= floor)
        arm = "(control)" if is_control else group["modelVersion"]
        self.earned.append((day, f"fw_arm={arm_value(arm)}", paid / 1000))
        return event(name, unit, arm, floor, prices)

    def report(self, day):
        """Export the last three days. The newest is not complete yet, and later files restate it."""
        rows = pd.DataFrame(self.earned, columns=["Date", "Key-values", "Total revenue ($)"])
        rows = rows[rows.Date > day - 3].groupby(["Date", "Key-values"], as_index=False).sum()
        rows["Total revenue ($)"] *= np.where(rows.Date == day, 0.8, 1)
        rows.assign(Date=FIRST + rows.Date.to_numpy()).to_csv(f"reports/{day}.csv", index=False)
        if day % 2:
            Path(f"reports/{day - 1}.csv").unlink()


@pytest.mark.slow
def test_sixty_nights(cli, monkeypatch, rng):
    Path("floorwise.toml").write_text(SETTINGS)
    Path("reports").mkdir()
    site = Site(monkeypatch, rng)
    for day in range(60):
        asyncio.run(site.trade(day, ODD_POSTS[day // 4 % 5] if day % 4 == 3 else None))
        site.report(day)
        line = f"run floorwise.toml --json --as-of {FIRST + day + 1}"
        if day in (12, 45):
            assert subprocess.run([sys.executable, "-c", KILLED, "1", *line.split()]).returncode == -signal.SIGKILL
        for _ in range(0 if 30 <= day < 37 else 2 if day % 10 == 5 else 1):
            night = cli(line)
            assert night.status == 0, (day, night.err)
    site.journal.close()
    ledger = night.json["ledger"]
    rebuilt = cli(line, "--rebuild", "--dry-run").json["ledger"]
    assert len(ledger["days"]) >= 57 and [day["day"] for day in ledger["days"]] == [d["day"] for d in rebuilt["days"]]
    assert [day["gain"] for day in ledger["days"]] == pytest.approx([day["gain"] for day in rebuilt["days"]])
    # With two uniform bidders, the best floor gains a quarter. Three quarters of the traffic runs under it.
    assert ledger["total"]["lift"] == pytest.approx(0.75 * 0.25, abs=0.04)
