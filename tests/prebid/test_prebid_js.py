"""floorwise beside real Prebid.js."""

import json
import random
import subprocess
from pathlib import Path

import pytest

import floorwise as fw
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.serve.events import prune

HERE = Path(__file__).parent
VALUES = {
    "adUnitCode": ["top", "Top", "side", "a|b", "a*", "Ünit-1", "007"],
    "gptSlot": ["/1/news", "/1/News/x", None],
    "domain": ["example.com", "www.example.com", "other.example"],
    "mediaType": ["banner", "video"],
    "size": ["300x250", "728x90", "640x480"],
}


@pytest.fixture(scope="module")
def prebid(program):
    node = program("node")
    assert (HERE / "node_modules").is_dir(), "run `make setup`"

    def visit(pages):
        done = subprocess.run([node, HERE / "auctions.js"], input=json.dumps(pages), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return visit


def random_table(rng):
    fields = rng.sample(list(VALUES), rng.randint(1, 4))
    usable = {f: [v.lower() for v in VALUES[f] if v and not {"|", "*"} & set(v)] for f in fields}
    keys = {tuple(rng.choice([*usable[f], "*", "*"]) for f in fields) for _ in range(rng.randint(1, 40))}
    floors = [rng.choice([0, rng.uniform(0.01, 5), round(rng.uniform(0, 5), 2)]) for _ in keys]
    return RuleTable(fields=fields, keys=sorted(keys), floors=floors, default=rng.choice([0, 0.3]))


def random_slots(rng):
    def bid():
        return {name: rng.choice(VALUES[name]) for name in ("size", "mediaType")} | {
            "bidder": rng.choice("abc"),
            "cpm": round(rng.uniform(0.01, 5), 2),
        }

    return [
        {"code": code, "gptSlot": rng.choice(VALUES["gptSlot"]), "bids": [bid() for _ in range(rng.randint(0, 5))]}
        for code in rng.sample(VALUES["adUnitCode"], 6)
    ]


def untidy(document, rng):
    """Rewrite an export as people write floors files."""
    (group,) = document["modelGroups"]
    group["values"] = {
        rng.choice([key, key.upper()]): rng.choice([price] * 6 + [None, str(price)])
        for key, price in group["values"].items()
    } | {"too|many|parts|by|far": 9}
    data = rng.choice([document, {key: group[key] for key in ("schema", "values", "default")}])
    return {"data": data} | rng.choice([{}, {"floorMin": 0.8}])


def test_prebid_enforces_our_floor_in_every_context(prebid, tmp_path):
    rng, pages, policies = random.Random(0), [], []
    for number in range(70):
        path = tmp_path / "floors.json"
        policy = fw.Policy(
            method="rules", model=RulesModel(tables=[random_table(rng)], currency="USD", price_unit="cpm")
        )
        fw.export(policy, path, target="prebid-js")
        floors = {"data": json.loads(path.read_text(encoding="utf-8"))}
        if number % 2:
            floors = untidy(floors["data"], rng)
            path.write_text(json.dumps(floors))
        policies.append((fw.load(path), None if number % 2 else policy))
        url = f"https://{rng.choice(VALUES['domain'])}/page"
        pages.append({"url": url, "floors": floors, "auctions": [random_slots(rng) for _ in range(3)]})
    checked = 0
    for page, (shipped, fitted), events in zip(pages, policies, prebid(pages), strict=True):
        for slots, event in zip(page["auctions"], events, strict=True):
            gpt = {slot["code"]: slot["gptSlot"] for slot in slots}
            bids = event["bidsReceived"] + event["bidsRejected"]
            assert len(bids) == sum(len(slot["bids"]) for slot in slots)
            for bid in bids:
                context = {name: bid[name] for name in ("adUnitCode", "mediaType", "size")}
                context |= {"gptSlot": gpt[bid["adUnitCode"]], "domain": page["url"].split("/")[2]}
                (floor,) = shipped.predict(context)
                assert bid.get("floorData", {}).get("floorValue", 0) == floor, (page["floors"], context)
                assert ("rejectionReason" in bid) == (bid["cpm"] < floor)
                assert fitted is None or 0 <= fitted.predict(context)[0] - floor < 1e-4
                checked += 1
    assert checked >= 2000


@pytest.mark.parametrize("collector", [False, True])
def test_events_read_back_to_the_bids_that_went_in(prebid, write, collector):
    rng = random.Random(1)
    values = {"*|300x250": 2.0, "side|*": 1.0, "*|*": 0.5}
    group = {"modelWeight": 1, "modelVersion": "m", "schema": {"fields": ["adUnitCode", "size"]}, "values": values}
    floors = {"data": {"floorsSchemaVersion": 2, "skipRate": 0, "modelGroups": [group]}}
    auctions = [random_slots(rng) for _ in range(20)]
    page = {"url": "https://www.example.com/a", "floors": floors, "auctions": auctions, "adjustment": 0.5}
    skipping = page | {"floors": {"data": floors["data"] | {"skipRate": 100}}}
    events, skipped = prebid([page, skipping])
    if collector:
        events = [prune(each) | {"domain": "www.example.com"} for each in events]
    log = fw.read_log(write("events.jsonl", "\n".join(map(json.dumps, events))), auction="first-price")

    def net(bid):
        return bid["cpm"] * (0.5 if bid["bidder"] == "a" else 1)

    def top_two(slot):
        best = [max((net(bid) for bid in slot["bids"] if bid["bidder"] == each), default=0) for each in "abc"]
        return tuple(sorted(best)[:0:-1])

    expected = sorted(top_two(slot) for slots in auctions for slot in slots)
    assert sorted(zip(log.top.tolist(), log.second.tolist(), strict=True)) == expected
    assert (log.auctions.arm.levels, log.columns.categories("domain").levels) == (["m"], ["www.example.com"])
    winners = [
        max((bid["cpm"] for bid in event["bidsReceived"] if bid["adUnitCode"] == code), default=0)
        for event in events
        for code in event["adUnitCodes"]
    ]
    result = fw.backtest(write("floors.json", json.dumps(floors)), log)
    assert sum(each.revenue_share for each in result.rules) == pytest.approx(1)
    assert (result.revenue, result.baseline_revenue) == pytest.approx((sum(winners) / len(winners),) * 2, rel=0.02)
    assert ("an ad" in json.dumps(events)) != collector
    assert fw.read_log(write("skipped.json", json.dumps(skipped))).auctions.arm.levels == ["(control)"]
