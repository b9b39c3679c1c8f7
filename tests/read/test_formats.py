import json

import pytest

import floorwise as fw


def pairs(log):
    return sorted(zip(log.top.tolist(), log.second.tolist(), strict=True))


def lines(*entries):
    return "".join(json.dumps(each) + "\n" for each in entries)


def bid(bidder, cpm, code="top", **more):
    return {"adUnitCode": code, "bidderCode": bidder, "cpm": cpm, "currency": "USD", "ad": "<b>markup</b>"} | more


EVENT = {
    "auctionId": "one",
    "timestamp": 1767225600000,
    "adUnitCodes": ["top", "side", "empty"],
    "bidsReceived": [bid("a", 3), bid("a", 2.5), bid("b", 9, dealId="d"), bid("c", "NaN"), bid("a", 1, "side")],
    "bidsRejected": [
        bid("d", 2, rejectionReason="Bid does not meet price floor", floorData={"cpmAfterAdjustments": 1.6}),
        bid("e", 8, rejectionReason="Bid has missing or invalid properties"),
    ],
}


@pytest.mark.parametrize(
    "text", [json.dumps(EVENT, indent=1), json.dumps([EVENT, EVENT]), lines(EVENT, EVENT)], ids=len
)
def test_prebid_events(write, text):
    log = fw.read_log(write("events.json", text))
    assert pairs(log) == [(0, 0), (1, 0), (3, 1.6)]
    twice = {"duplicate-event": 8} if text.count("timestamp") > 1 else {}
    assert log.audit.dropped == {"deal": 1, "ineligible-bid": 1, "bid-not-a-number": 1} | twice
    assert (log.auction, log.currency, log.price_unit) == (None, "USD", "cpm")
    assert pairs(fw.read_log(write("events.json", text), deals="keep"))[-1] == (9, 3)


def test_a_cut_event_is_an_error(write):
    with pytest.raises(fw.InputError, match="line 2"):
        fw.read_log(write("events.json", lines(EVENT, EVENT)[:-30]))


REQUEST = {
    "id": "r",
    "imp": [{"id": "1", "tagid": "top", "bidfloor": 1, "bidfloorcur": "EUR"}, {"id": "2", "tagid": "side"}],
    "site": {"domain": "a.com"},
    "device": {"ip": "192.0.2.1", "geo": {"country": "NAM"}},
    "user": {"id": "someone"},
}
RESPONSE = {
    "id": "r",
    "seatbid": [
        {"seat": "a", "bid": [{"impid": "1", "price": 4, "adm": "<b>"}, {"impid": "1", "price": 3.5}]},
        {"seat": "b", "bid": [{"impid": "1", "price": 3}]},
    ],
}
RATES = {"currency": "USD", "rate": {"EUR": 2}}


def test_openrtb_pairs(write):
    def read(request, **options):
        return fw.read_log(write("log", lines({"request": request, "response": RESPONSE})), **RATES | options)

    log = read(REQUEST)
    assert (pairs(log), sorted(log.floor), log.auction) == ([(0, 0), (4, 3)], [0, 2], None)
    assert set(log.columns.columns) == {"adUnitCode", "domain", "siteDomain", "country", "floor"}
    assert read(REQUEST | {"at": 1}).auction == "first-price"
    assert read(REQUEST | {"test": 1}).audit.dropped == {"test-request": 4}
    with pytest.raises(fw.InputError, match="states"):
        read(REQUEST | {"at": 1}, auction="second-price")


def test_prebid_server_log(write):
    def refusal(seat, status, price):
        return {
            "seat": seat,
            "nonbid": [{"impid": "2", "statuscode": status, "ext": {"prebid": {"bid": {"price": price}}}}],
        }

    response = RESPONSE | {"ext": {"prebid": {"seatnonbid": [refusal("a", 301, 0.4), refusal("b", 350, 7)]}}}
    floors = {"prebid": {"floors": {"data": {"modelgroups": [{"modelversion": "m"}]}}}}
    entry = {"type": "/openrtb2/auction", "Status": 200, "StartTime": "2026-03-04T10:00:00Z", "Response": response}
    entries = [
        entry | {"Request": REQUEST | {"at": 1, "ext": floors}},
        entry | {"Request": None},
        {"type": "/cookie_sync"},
    ]
    log = fw.read_log(write("log", "".join(f"2026/03/04 10:00:00 {lines(each)}" for each in entries)), **RATES)
    assert (pairs(log), log.auction, log.auctions.arm.levels) == ([(0.4, 0), (4, 3)], "first-price", ["m"])
    assert log.audit.dropped == {"failed-request": 1, "ineligible-bid": 1, "not-an-auction": 1}


def test_ad_manager(write):
    rows = [
        "KeyPart^TimeUsec2^UserId^AdUnitId^BidPrice^BidRejectionReason^BidSellerReservePrice^AuctionType",
        "k^1767225600000001^u^7^0.003^Winner^0.001^1",
        "k^1767225600000001^u^7^0.009^Publisher blocked^0.001^2",
        "k^1767225600000001^u^7^0.0005^Floor^0.001^2",
        "k^1767225600000002^u^7^0.002^Outbid^0.001^2",
        "k^1767225600000002^u^7^0.002^Outbid^0.001^2",
    ]
    paths = [write("a", "\n".join(rows)), write("idle", rows[0])]
    with pytest.raises(fw.InputError, match="price_unit="):
        fw.read_log(paths)
    log = fw.read_log(paths, price_unit="impression")
    assert (pairs(log), log.auction, log.audit.features) == ([(2, 2), (3, 0.5)], None, ["AdUnitId", "TimeUsec2"])


def test_real_events(shared_data):
    floored = fw.read_log(shared_data / "prebid-events" / "v11-floor-rejection.json")
    assert (floored.auctions.bids.amount.tolist(), floored.floor.tolist()) == ([1.5, 1.49], [1.5])
    old = shared_data / "prebid-events" / "2019-two-currencies.json"
    with pytest.raises(fw.InputError, match="rate="):
        fw.read_log(old)
    assert fw.read_log(old, currency="USD", rate="GBP=1.25").audit.rows >= 2


def test_booked_revenue_is_checked_against_a_replay(write):
    path = write("log.csv", "top,second,floor,booked\n5,2,3,3\n4,2,0,2\n1,0,3,0\n9,5,0,4\n")
    audit = fw.read_log(path, auction="second-price", revenue="booked").audit
    assert audit.booked == {"booked": 9, "replayed": 10, "within_1_percent": 0.75}
    assert "replay-mismatch" in [each.code for each in audit.warnings]


def test_a_named_column_marks_further_deals_in_ad_manager(write):
    rows = [
        "KeyPart^TimeUsec2^BidPrice^BidRejectionReason^BidDealId^Direct",
        "k^1767225600000001^9^Winner^^true",
        "k^1767225600000001^8^Outbid^77^false",
        "k^1767225600000001^3^Outbid^^false",
        "k^1767225600000001^2^Outbid^^false",
    ]
    path = write("bids", "\n".join(rows))
    log = fw.read_log(path, price_unit="cpm", deal="Direct")
    assert (pairs(log), log.audit.dropped, "Direct" in log.columns.columns) == ([(3, 2)], {"deal": 2}, False)
    with pytest.raises(fw.InputError, match="no column 'Drect'"):
        fw.read_log(path, price_unit="cpm", deal="Drect")


def test_only_the_deal_id_marks_deals_in_events(write):
    path = write("events.json", lines(EVENT))
    assert fw.read_log(path, deal="dealId").audit.dropped["deal"] == 1
    with pytest.raises(fw.InputError, match="Leave out deal="):
        fw.read_log(path, deal="mediaType")
