import json

import pytest

import floorwise as fw

LOG = "auction_id,domain,bidder,size,bid\n1,a,x,300x250,5\n1,a,y,728x90,3\n1,a,z,728x90,1\n2,b,x,728x90,4\n"


def scored(write, *groups, **data):
    document = {"floorsSchemaVersion": 2, "modelGroups": list(groups)} | data
    log = fw.read_log(write("log.csv", LOG), auction="second-price", currency="USD", rate="EUR=2")
    return fw.backtest(write("floors.json", json.dumps(document)), log)


def group(field, values, weight=1):
    return {"modelWeight": weight, "schema": {"fields": [field]}, "values": values}


def test_size_rules_apply_to_each_bid_before_the_top_two(write):
    # The 5 is rejected, so the 3 wins at its own floor of 2.
    assert scored(write, group("size", {"300x250": 6, "*": 2})).revenue == (2 + 2) / 2


def test_groups_and_the_skip_rate_count_by_their_weights(write):
    result = scored(write, group("domain", {"*": 4}, 3), group("domain", {"*": 9}), skipRate=20)
    assert result.revenue == pytest.approx(0.6 * 4 + 0.2 * 0 + 0.2 * 1.5)


def test_each_rules_share(write):
    result = scored(write, group("domain", {"a": 2, "gone.com": 1, "*": 0.5}), currency="EUR")
    assert [(each.rule, each.traffic_share, each.revenue_share) for each in result.rules] == [
        ("a", 0.5, 0.8),
        ("gone.com", 0, 0),
        ("*", 0.5, 0.2),
    ]
    assert (result.dead_rules, result.default_share) == (["gone.com"], 0.5)


def test_a_field_that_the_log_lacks_is_no_wildcard(write):
    with pytest.raises(fw.InputError, match="gptSlot"):
        scored(write, group("gptSlot", {"/1/top": 1, "*": 0.5}))
