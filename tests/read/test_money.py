"""The baseline is the money that changed hands: statuses, deals, currencies, and what is known beforehand."""

import json

import numpy as np
import pandas as pd
import pytest

import floorwise as fw

TENDER = {"auction": "second-price", "winner": "lowest"}
RULES = {
    "second price": {"auction": "second-price"},
    "first price": {"auction": "first-price"},
    "position": {"auction": "position", "slots": [1, 0.5]},
    "ascending": {"auction": "ascending"},
    "tender": TENDER,
    "first-price tender": {"auction": "first-price", "winner": "lowest"},
}


def codes(result):
    return [warning.code for warning in result.warnings]


def money_of(rules, bids, floor, cost):
    """What one auction's valid open bids bring in, or None if it fails."""
    if "tender" in rules:
        low = sorted(bid for bid in bids if bid <= floor)
        return cost - [*low, floor][rules == "tender"] if low else None
    high = sorted((bid for bid in bids if bid >= floor), reverse=True)
    prices = [*high, floor][rules != "first price" and not (rules == "ascending" and len(bids) > 1) :][: len(high)]
    return np.dot(prices[:2], [1, 0.5 * (rules == "position")][: len(prices)]) if high else None


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rules", RULES)
def test_the_baseline_is_the_money_of_a_log_with_deals_void_bids_and_currencies(rules, seed):
    rng = np.random.default_rng(seed)
    is_tender = "tender" in rules
    rows, money = [], []
    for auction in range(300):
        currency, rate = [("USD", 1.0), ("JPY", 0.0066), ("EUR", 1.1)][rng.integers(3)]
        floor, cost = rng.uniform(0.5, 1.5), 2.0
        bids = rng.lognormal(0, 0.5, rng.integers(1, 6))
        status = rng.choice(["valid", "retracted", "Disqualified", "late"], len(bids), p=[0.7, 0.1, 0.1, 0.1])
        deal = 9.0 * (not is_tender and rng.random() < 0.2)
        earned = deal or money_of(rules, bids[status == "valid"], floor, cost)
        money.append(earned or 0.0)
        shared = {"auction_id": auction, "currency": currency, "floor": floor / rate, "cost": cost / rate}
        offers = [*zip(bids, status, [""] * len(bids), strict=True), *([(deal, "valid", "d")] if deal else [])]
        rows += [
            shared | {"bidder": f"b{seat}", "bid": bid / rate, "status": word, "deal_id": name}
            for seat, (bid, word, name) in enumerate(offers)
        ]
    log = fw.read_log(
        pd.DataFrame(rows), **RULES[rules], deal="deal_id", currency="USD", rate={"JPY": 0.0066, "EUR": 1.1}
    )
    result = fw.backtest(1.0, log, **({"unsold_value_column": "cost"} if is_tender else {}))
    assert result.baseline_revenue * len(log) == pytest.approx(sum(money))
    assert log.audit.dropped.keys() - {"deal"} == {"retracted", "disqualified", "late"}


def test_retracted_bids_earn_nothing(by_bid, rng):
    bids = np.column_stack([rng.lognormal(4, 0.25, (6000, 5)), np.where(rng.random(6000) < 0.02, 5000, np.nan)])
    rows = by_bid(bids, status=np.tile(["active"] * 5 + ["Retracted"], (6000, 1)))
    log = fw.read_log(rows, auction="second-price")
    assert log.audit.dropped == {"retracted": np.isfinite(bids[:, 5]).sum()}
    assert log.audit.top_sum == pytest.approx(bids[:, :5].max(axis=1).sum())
    assert fw.fit(log, "constant").backtest.verdict == "keep"


def test_unknown_statuses_are_asked_about_and_where_counts_what_it_leaves_out(by_bid):
    bids = np.tile([9.0, 2.0, 1.0], (40, 1))
    rows = by_bid(bids, status=np.tile(["DQ", "ok", "ok"], (40, 1)), country=np.tile(["de", "fr"], 20))
    with pytest.raises(fw.InputError, match=r"'DQ'.*status_map="):
        fw.read_log(rows)
    audit = fw.read_log(rows, status_map="DQ=disqualified", where="country = 'de'").audit
    assert (audit.auctions, audit.top_sum, audit.dropped) == (20, 40, {"disqualified": 20, "where": 60})
    for condition in ("country =", "(SELECT 1) = bid", "planet = 3"):
        with pytest.raises(fw.InputError, match="where="):
            fw.read_log(rows, status="none", where=condition)


@pytest.fixture
def lots(rng):
    estimate = np.round(rng.lognormal(5, 0.5, 1500), -1)
    values = estimate[:, None] * rng.lognormal(0, 0.4, (1500, 10)) * (np.arange(10) < rng.poisson(2.5, (1500, 1)))
    return estimate, *np.sort(values)[:, :-3:-1].T


def baseline(rows, **options):
    log = fw.read_log(pd.DataFrame(rows), auction="ascending", **options)
    return fw.backtest(1.0, log)


def test_an_unpaid_lot_brings_in_nothing(lots, rng):
    estimate, top, second = lots
    status = np.where(top >= 0.4 * estimate, np.where(rng.random(1500) < 0.2, "unpaid", "paid"), "unsold")
    hammer = np.where(status != "unsold", np.maximum(second, 0.4 * estimate), np.nan)
    found = baseline({"floor": 0.4 * estimate, "hammer": hammer, "status": status}, exclude="status")
    assert found.baseline_revenue == pytest.approx(hammer[status == "paid"].sum() / 1500)


def test_a_sale_under_the_reserve_is_a_sale(lots):
    estimate, top, second = lots
    let_go = np.where(top > 0.5 * estimate, 0.5 * estimate, np.nan)
    hammer = np.where(top >= 0.7 * estimate, np.maximum(second, 0.7 * estimate), let_go)
    found = baseline({"floor": 0.7 * estimate, "hammer": hammer})
    assert (found.baseline_sell_rate, found.baseline_revenue) == pytest.approx(
        (np.isfinite(hammer).mean(), np.nansum(hammer) / 1500)
    )
    assert "sold-under-floor" in codes(found)


def test_a_sale_with_no_price_is_no_failure(lots, rng):
    estimate, top, second = lots
    sold = top >= 0.6 * estimate
    shown = sold & (rng.random(1500) > 0.25)
    rows = {"floor": 0.6 * estimate, "hammer": np.where(shown, np.maximum(second, 0.6 * estimate), np.nan)}
    found = baseline(rows | {"sold": sold * 1})
    audit = found.detail.audit
    assert (audit.no_bid_auctions, audit.dropped) == ((~sold).sum(), {"sold-without-price": (sold & ~shown).sum()})
    assert found.baseline_sell_rate == pytest.approx(sold.mean())


def test_a_currency_in_the_cell_is_read(write):
    path = write("lots.csv", 'lot,hammer\n1,"4,500 GBP"\n2,"12,000 EUR"\n3,800 USD\n')
    log = fw.read_log(path, auction="ascending", currency="USD", rate="EUR=1.05,GBP=1.2", decimal="point")
    assert log.audit.top_sum == pytest.approx(18_800)


def test_money_that_a_replay_misses_is_named(by_bid, rng):
    bids = rng.lognormal(0, 0.5, (2000, 2))
    paid = bids.min(axis=1) * np.where(np.arange(2000) % 50 == 0, 2.5, 1)
    audit = fw.read_log(by_bid(bids, paid=paid), auction="second-price").audit
    assert audit.replay_check.unexplained == pytest.approx(1 - bids.min(axis=1).sum() / paid.sum())
    assert "in 2.0% of the cases, such as those with the ids" in audit.warning("replay-mismatch").message


@pytest.fixture
def tenders(rng):
    cost = rng.lognormal(11, 0.6, 2000)
    return cost, cost[:, None] * rng.lognormal(-0.2, 0.15, (2000, 3))


def tender_fit(rows):
    return fw.fit(fw.read_log(rows, **TENDER), "constant", unsold_value_column="cost").backtest


def test_mixed_tax_another_scale_and_a_copy_of_the_winning_bid_are_not_adopted(by_bid, tenders, rng):
    cost, offers = tenders
    gross = rng.random(offers.shape) < 0.5
    assert tender_fit(by_bid(offers, cost=cost)).verdict == "adopt"
    assert tender_fit(by_bid(offers * (1 + 0.2 * gross), cost=cost, valueAddedTaxIncluded=gross)).reason == "mixed-tax"
    assert tender_fit(by_bid(offers, cost=cost * np.where(gross[:, 0], 150, 1))).reason == "out-of-scale"
    assert tender_fit(by_bid(offers, cost=cost, best_offer=offers.min(axis=1))).reason == "possible-leak"


def test_several_lots_get_the_advice_of_the_audit(by_bid, tenders):
    rows = by_bid(tenders[1], cost=tenders[0], lot=np.tile(["one", "two"], 1000))
    with pytest.raises(fw.InputError, match='auction_id="auction_id,lot"'):
        tender_fit(rows.assign(auction_id=rows.auction_id // 2))


def test_the_winner_is_no_feature_and_nor_is_a_column_that_seldom_varies(by_bid, rng):
    buyer = rng.integers(25, size=600).astype(str)
    rows = {"District": rng.choice(["N", "S"], 600), "hammer": rng.lognormal(6, 0.3, 600)}
    rows |= {"Bidder Name": np.char.add("Buyer ", buyer), "Bidder Address": np.char.add(buyer, " Example Street")}
    assert fw.read_log(pd.DataFrame(rows), auction="ascending").audit.features == ["District"]
    note = np.where(rng.random((600, 3)) < 0.003, "odd", "plain")
    assert fw.read_log(by_bid(rng.lognormal(size=(600, 3)), note=note)).audit.features == []


def test_a_publisher_with_a_high_floor_is_no_leak(by_bid, rng):
    is_dear, bids = rng.random(8000) < 0.5, rng.lognormal(0, 0.5, (8000, 2))
    floor = np.where(is_dear, 4.0, 0.1)
    seen = np.where(bids >= floor[:, None], bids, np.nan)
    rows = by_bid(seen, floor=floor, publisher=np.where(is_dear, "a", "b"), contract=0.9 * floor)
    assert fw.read_log(rows, auction="second-price").audit.features == ["publisher", "contract"]


def test_a_bid_after_the_close_is_late(write):
    def event(*bids):
        received = [
            {"adUnitCode": "top", "bidderCode": f"b{cpm}", "cpm": cpm, "responseTimestamp": 1_767_225_600_000 + wait}
            for cpm, wait in bids
        ]
        head = {"auctionId": "a", "timestamp": 1_767_225_600_000, "auctionEnd": 1_767_225_601_000}
        return json.dumps(head | {"adUnitCodes": ["top"], "bidsReceived": received}) + "\n"

    audit = fw.read_log(write("log.jsonl", event((2, 400)) + event((2, 400), (9, 2600)))).audit
    assert (audit.top_sum, audit.dropped["late"]) == (2, 1)


def test_a_break_with_several_ads_is_refused(write):
    request = {"id": "r", "at": 2, "imp": [{"id": "1", "video": {"podid": "p", "poddur": 90, "maxseq": 3}}]}
    response = {"id": "r", "seatbid": [{"seat": "s", "bid": [{"impid": "1", "price": 9}]}]}
    with pytest.raises(fw.InputError, match="maxseq"):
        fw.read_log(write("log.jsonl", json.dumps({"request": request, "response": response}) + "\n"))


def test_predict_brings_an_estimate_to_the_floors_currency(cli, write):
    write("floors.csv", "kind,floor_multiple,multiple_of,currency\n*,0.5,estimate,USD\n")
    write("lots.csv", "kind,estimate,currency\na,100,USD\na,15000,JPY\n")
    assert "--rate JPY" in cli("predict floors.csv lots.csv -o out.csv").err
    cli("predict floors.csv lots.csv -o out.csv --rate JPY=0.01")
    assert pd.read_csv("out.csv").reserve.tolist() == [50, 75]


def test_a_model_knows_a_label_in_any_case(by_bid, rng):
    device = rng.choice(["mobile", "Desktop"], 3000)
    bids = rng.lognormal(0, 0.4, (3000, 2)) * np.where(device == "mobile", 5, 1)[:, None]
    policy = fw.fit(fw.read_log(by_bid(bids, device=device), auction="second-price"), "forest").policy
    floors = policy.predict({"device": ["mobile", "Mobile", "Desktop", "desktop"]})
    assert floors[0] == floors[1] > 3 * floors[2] == 3 * floors[3]


def test_floors_by_buyer_keep_the_buyer_and_survive_bids_of_zero(cli, by_bid):
    cli("simulate buyers -n 2000 -o bids.csv")
    line = "--auction second-price --per-buyer lazy --for csv --json"
    found = cli(f"fit bids.csv {line}").json
    assert "bidder" in found["features"]
    assert found["lift"] > 0.5
    by_bid(np.zeros((400, 2))).to_csv("zeros.csv", index=False)
    assert cli(f"fit zeros.csv {line}").json["verdict"] == "keep"


@pytest.mark.parametrize("rows", ["bid_1,bid_2\n€2,€1\n€4,€3\n", "lot,bids\n1,€2;€1\n2,€4;€3\n"])
def test_the_currency_of_bids_side_by_side_is_read(write, rows):
    log = fw.read_log(write("bids.csv", rows), currency="USD", rate="EUR=2", encoding="utf-8")
    assert (log.top.tolist(), log.second.tolist()) == ([4, 8], [2, 6])
    with pytest.raises(fw.InputError, match="marked EUR, GBP"):
        fw.read_log(write("bids.csv", rows.replace("€1", "£1")), encoding="utf-8")


def test_an_empty_estimate_needs_no_currency(cli, write):
    write("floors.csv", "kind,floor_multiple,multiple_of,currency\n*,0.5,estimate,USD\n")
    write("lots.csv", "kind,estimate,currency\na,100,USD\na,,\na,15000,JPY\n")
    assert cli("predict floors.csv lots.csv -o out.csv --rate JPY=0.01").status == 0
    assert pd.read_csv("out.csv").reserve.tolist() == pytest.approx([50, np.nan, 75], nan_ok=True)


def test_a_column_that_where_names_is_warned_of_once(write):
    rows = "top,second,visits\n" + "".join(f"2,1,{visits}\n" for visits in [*range(60), "many"])
    log = fw.read_log(write("bids.csv", rows), where="visits > 3")
    assert codes(log.audit).count("text-among-numbers") == 1
