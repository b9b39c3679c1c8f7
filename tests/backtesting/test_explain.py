import numpy as np
import pandas as pd
import pytest

import floorwise as fw


@pytest.fixture(scope="module", params=["linear", "forest"])
def policy(request):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"site": rng.choice(["cheap", "dear"], 6000), "noise": rng.random(6000), "second": 0.0})
    rows["top"] = np.where(rows.site == "dear", 10, 2) * rng.random(6000)
    return fw.fit(fw.read_log(rows, auction="second-price"), request.param).policy


def test_a_context(policy):
    found = fw.explain(policy, {"site": "dear", "noise": "0.5"})
    assert found.floor == policy.predict({"site": "dear", "noise": 0.5})[0] == pytest.approx(5, abs=1)
    assert sum(found.moves.values()) == pytest.approx(found.floor - found.typical_floor)
    assert found.moves["site"] > 5 * abs(found.moves.get("noise", 0))
    if policy.method == "linear":  # it knows no context's own curve, and the mean of all would mislead
        assert (found.sell_rate, found.revenue, found.curve) == (None, None, [])
    else:
        assert (found.sell_rate, found.revenue) == pytest.approx((1 - found.floor / 10, 2.5), rel=0.1)
        assert max(point["revenue"] for point in found.curve) == pytest.approx(found.revenue, rel=0.05)


def test_the_whole_model(policy):
    earnings = fw.explain(policy).earnings
    assert earnings["site"] > 0.3 > 0.03 > abs(earnings["noise"])


def test_the_command(policy, cli):
    policy.save("model.json")
    assert "Floor: " in cli("explain model.json site=new noise=1").out
    assert "revenue lost" in cli("explain model.json").out
    warnings = cli("explain model.json sight=dear --json").json["warnings"]
    assert [each["code"] for each in warnings] == ["not-a-feature", "missing-features"]
    assert cli("explain model.json dear").status == cli("explain model.json noise=loud").status == 2
    assert cli("explain 1.5 --json").json["floor"] == 1.5
