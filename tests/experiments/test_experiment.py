import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from floorwise.policy.arms import draws

FIRST = "--auction first-price --currency USD --price-unit cpm --json"
SIMULATE = "simulate level --auction first-price --days 4"


@pytest.fixture
def planned(cli, write):
    write("new.csv", "size,floor\n300x250,1.2\n*,0.9\n")
    cli(f"{SIMULATE} -n 6000 -o before.parquet")
    return lambda more: cli(f"experiment plan new.csv before.parquet {FIRST} -o plan.json {more}")


@pytest.mark.parametrize(("target", "against"), [("prebid-js", 0), ("prebid-server", 0.3)])
def test_a_plan_keeps_to_its_loss_and_its_target(cli, planned, target, against):
    plan = planned(f"--for {target} --against {against} --csv arms.csv").json
    tables, log = fw.load("plan.json").model.tables, fw.read_log("before.parquet")
    assert not fw.lint("plan.json", target=target)
    assert [each["name"].split("-")[0] for each in plan["arms"]] == ["candidate"] * 3 + ["current"] * bool(against) + [
        "(control)"
    ]
    today = log.top[log.top >= against].sum()
    earned = [log.top[log.top >= table.predict(log.columns)].sum() for table in tables]
    losses = 1 - draws([table.share for table in tables]) @ [*earned, log.top.sum()] / today
    assert 0.005 < losses.max() <= plan["worst_loss"] * 1.4
    assert losses.max() <= 0.02
    assert [(t.name, t.floors) for t in fw.load("arms.csv").model.tables] == [(t.name, t.floors) for t in tables]
    assert plan["days_needed"] == pytest.approx(plan["auctions_needed"] / 1500, rel=0.01)
    assert planned(f"--against {against} --lift 0.06").json["auctions_needed"] < plan["auctions_needed"] / 2
    assert "--max-loss" in planned(f"--against {against} --max-loss 0.0001").err


@pytest.mark.parametrize(("bidders", "verdict"), [("adjust", "adopt"), ("ignore", "keep")])
def test_the_test_tells_how_bidders_react(cli, planned, bidders, verdict):
    planned("--max-loss 0.3")
    cli(f"{SIMULATE} -n 60000 --first-day 4 --under plan.json --bidders {bidders} -o live.parquet")
    found = cli(f"experiment read live.parquet {FIRST} --plan plan.json -o won.json --next next.json").json
    assert (found["verdict"], len(found["days"]), found["segment_column"]) == (verdict, 4, "size")
    assert found["variance_removed"] > 0.2
    assert cli("export won.json --for prebid-js -o floors.json").status == (verdict != "adopt")
    assert all(each["after"] < each["before"] for each in found["next_floors"]) or verdict == "adopt"
    assert any(t.name.startswith("current") for t in fw.load("next.json").model.tables) == (verdict == "adopt")

    document = json.loads(Path("plan.json").read_text())
    Path("plan.json").write_text(json.dumps(document | {"skipRate": document["skipRate"] + 3}))
    assert cli(f"experiment read live.parquet {FIRST} --plan plan.json").json["reason"] == "split-mismatch"


def test_booked_revenue_with_a_column_that_mirrors_the_arm(cli):
    rng = np.random.default_rng(0)
    group, sold = rng.choice(["off", "on", "(not floored)"], 30_000), rng.random(30_000) < 0.7
    booked = sold * rng.exponential(size=30_000) * np.where(group == "on", 1.2, 1)
    columns = {"group": group, "version": np.char.add(group, "-1"), "booked": booked}
    pd.DataFrame(columns).to_csv("log.csv", index=False)
    line = "experiment read log.csv --arm group --revenue booked --json"
    assert cli(line).json["error"]["code"] == "missing-control"
    assert cli(line, "--control", "(not floored)").status == 2
    found = cli(line, "--control", "off").json
    control, arm = found["arms"]
    assert (found["verdict"], control["revenue"]) == ("adopt", pytest.approx(booked[group == "off"].mean()))
    assert 0.1 < arm["lift_interval"][0] < 0.2 < arm["lift_interval"][1] < 0.4
