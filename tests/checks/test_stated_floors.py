"""Every place where an ad stack's log states a floor, or who may win."""

import json

import numpy as np
import pytest

import floorwise as fw

SPANS = [{"mindur": 1, "maxdur": 15, "bidfloor": 4}, {"mindur": 16, "bidfloor": 8}]


@pytest.fixture
def one_request(write):
    def read(imp, bids, **request):
        seats = [{"seat": f"s{at}", "bid": [{"impid": "1"} | bid]} for at, bid in enumerate(bids)]
        entry = {
            "request": {"id": "r", "at": 2, "imp": [{"id": "1"} | imp]} | request,
            "response": {"id": "r", "seatbid": seats},
        }
        return fw.read_log(write("log.jsonl", json.dumps(entry) + "\n"))

    return read


@pytest.mark.parametrize(
    ("imp", "bids", "floor"),
    [
        ({"video": {"durfloors": SPANS}}, [{"price": 9, "dur": 30}], 8),
        ({"video": {"durfloors": SPANS}, "bidfloor": 1}, [{"price": 9, "dur": 10}], 4),
        ({"audio": {"durfloors": SPANS}}, [], 4),
        ({"video": {"mincpmpersec": 0.2}}, [{"price": 9, "dur": 30}], 6),
        ({"video": {"mincpmpersec": 0.2, "rqddurs": [15, 30]}}, [], 3),
        ({"banner": {}, "ext": {"bidfloor": 2.5}}, [{"price": 9}], 2.5),
        ({"banner": {}, "bidfloor": 3, "ext": {"bidfloor": 2.5}}, [{"price": 9}], 3),
    ],
)
def test_floors_in_a_request(one_request, imp, bids, floor):
    assert one_request(imp, bids).floor.tolist() == [floor]


@pytest.mark.parametrize(
    ("imp", "more", "top"),
    [
        ({"pmp": {"private_auction": 1}}, {}, 0),
        ({"pmp": {"private_auction": 0}}, {}, 5),
        ({}, {"wseat": ["s1"]}, 3),
        ({}, {"bseat": ["s0"]}, 3),
        ({}, {"badv": ["ads.example"]}, 3),
    ],
)
def test_who_may_win(one_request, imp, more, top):
    log = one_request({"banner": {}} | imp, [{"price": 5, "adomain": ["ads.example"]}, {"price": 3}], **more)
    assert (log.top.tolist(), sum(log.audit.dropped.values())) == ([top], {0: 2, 3: 1, 5: 0}[top])


@pytest.mark.parametrize(
    "asked", [{"floorData": {"floorMin": 1.5}}, {"ortb2Imp": {"ext": {"prebid": {"floors": {"floorMin": 1.5}}}}}]
)
def test_no_file_can_go_under_floor_min(write, rng, asked):
    def event(number, cpm):
        bid = {"adUnitCode": "top", "bidderCode": "a", "cpm": cpm, "floorData": {"floorValue": 1.5}}
        bids = (
            {"bidsReceived": [bid]}
            if cpm >= 1.5
            else {"bidsRejected": [bid | {"rejectionReason": "Bid does not meet price floor"}]}
        )
        return {"auctionId": f"a{number}", "bidderRequests": [{"bids": [{"adUnitCode": "top"} | asked]}]} | bids

    prices = rng.lognormal(0.3, 0.6, 500).round(3).tolist()
    path = write("log.jsonl", "".join(json.dumps(event(*pair)) + "\n" for pair in enumerate(prices)))
    log = fw.read_log(path, auction="first-price")
    lower, higher = (fw.backtest(floor, log) for floor in (0.1, 2))
    assert (lower.lift, "under-floor-min" in [warning.code for warning in lower.warnings]) == (0, True)
    assert higher.revenue == pytest.approx(np.mean([price * (price >= 2) for price in prices]))


@pytest.mark.parametrize("cell", ["", "0", "REDACTED", "-1"])
def test_a_winners_redacted_floor_comes_from_the_losers(write, cell):
    header = "KeyPart,TimeUsec2,BidPrice,BidRejectionReason,BidSellerReservePrice\n"
    rows = f"k,1767225600000000,5,Winner,{cell}\nk,1767225600000000,3,Outbid,2\n"
    log = fw.read_log(write("bids.csv", header + rows), price_unit="cpm")
    assert (log.top.tolist(), log.floor.tolist(), log.audit.dropped) == ([5], [2], {})
