"""Tables whose rules name bands of a number."""

import itertools

import numpy as np
import onnxruntime
import pytest

import floorwise as fw
from floorwise.core.errors import InputError
from floorwise.core.frames import as_table
from floorwise.exports.onnx.target import inputs_of
from floorwise.policy.bands import Bands
from floorwise.policy.changes import changes
from floorwise.policy.contracts import Contracts, resolve_overlaps
from floorwise.policy.policy import table_policy
from floorwise.policy.rules import RuleTable, contexts_between, precedence
from floorwise.policy.scale import Scale

EDGES = [-1.0, 0.0, 0.1, 0.3, 0.6, 2.5]
NUMBERS = [*EDGES, *np.nextafter(EDGES, -9).tolist(), 1e9, None, np.inf, -np.inf]
CONTEXTS = [{"site": site, "seen": seen} for site, seen in itertools.product(["a", "b", "c", None], NUMBERS)]
ROWS = as_table(CONTEXTS)


def random_table(seed):
    rng = np.random.default_rng(seed)
    bands = Bands.at(rng.choice(EDGES, 3).tolist())
    keys = list(itertools.product(["a", "b", "*"], [*bands.by_label, "*"]))
    keys = [keys[at] for at in rng.permutation(len(keys))[:6]]
    return RuleTable(fields=["site", "seen"], keys=keys, floors=rng.integers(1, 99, 6).tolist()).with_catch_all()


def naive_floor(table, site, seen):
    def holds(band):
        low, _, rest = band.rpartition(" <= ")
        _, sign, edge = rest.split()
        if seen is None or np.isinf(seen):
            return False
        return seen >= float(edge) if sign == ">=" else float(low or "-inf") <= seen < float(edge)

    matching = [key for key in table.keys if key[0] in ("*", site) and (key[1] == "*" or holds(key[1]))]
    winner = min(matching, key=lambda key: precedence([part == "*" for part in key]))
    return table.floors[table.keys.index(winner)]


@pytest.mark.parametrize("seed", range(6))
def test_a_table_its_files_and_its_graph_agree_with_a_naive_loop(seed, tmp_path):
    table = random_table(seed)
    expected = [naive_floor(table, **context) for context in CONTEXTS]
    policy = table_policy(table)
    policy.save(tmp_path / "model.json")
    fw.export(policy, tmp_path / "floors.csv", target="csv")
    fw.export(policy, tmp_path / "floors.onnx", target="onnx")

    for each in (policy, fw.load(tmp_path / "model.json"), fw.load(tmp_path / "floors.csv")):
        assert each.predict(CONTEXTS).tolist() == expected
    (computed,) = onnxruntime.InferenceSession(tmp_path / "floors.onnx").run(None, inputs_of(policy, ROWS))
    assert computed.tolist() == expected


@pytest.mark.parametrize("seed", range(20))
def test_contexts_hold_every_pair_of_floors_that_tables_with_other_edges_can_give(seed):
    first, second = random_table(seed), random_table(seed + 100)

    def pairs(rows):
        return set(zip(first.predict(rows).tolist(), second.predict(rows).tolist(), strict=True))

    assert pairs(contexts_between(first, second)) == pairs(ROWS)


@pytest.mark.parametrize("seed", range(20))
def test_a_table_is_bound_to_limits_with_other_edges(seed):
    table = random_table(seed)
    contracts = Contracts(min_floors=resolve_overlaps(random_table(seed + 100), are_minimums=True))
    assert contracts.bind(table).predict(ROWS).tolist() == contracts.clip(table.predict(ROWS), ROWS).tolist()


def test_labels_that_only_sound_like_bands_stay_labels():
    table = RuleTable(fields=["age"], keys=[("under 18",), ("18 to 24",)], floors=[1.0, 2.0])
    assert table_policy(table).predict({"age": ["Under 18", "18 to 24", "20"]}).tolist() == [1, 2, 0]


def test_a_tables_bands_cannot_overlap():
    with pytest.raises(ValueError, match="overlap"):
        RuleTable(fields=["seen"], keys=[("x < 2",), ("x >= 1",)], floors=[1.0, 2.0])


def test_in_a_csv_each_site_may_have_its_own_edges(write):
    policy = fw.load(write("floors.csv", "site,seen,floor\na,X<.5,1\nb,0.20<=x<0.8,2\n*,*,3\n"))
    rows = {"site": ["a", "a", "a", "b", "b", "b"], "seen": [0.1, 0.49, 0.5, 0.1, 0.2, 0.79]}
    assert policy.predict(rows).tolist() == [1, 1, 3, 3, 2, 2]


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        ("x < 0.5,1\nx >= 0.2,2", "row 2.*0.2 <= x < 0.5 already has another floor"),
        ("x < 0.5,1\n0.7,2", "row 2.*'0.7' is not one"),
        ("x > 0.5,1", "Write x < 0.3"),
        ("0.6 <= x < 0.3,1", "Write x < 0.3"),
    ],
)
def test_a_csv_with_unclear_bands_is_refused(write, rules, cause):
    with pytest.raises(InputError, match=cause):
        fw.load(write("floors.csv", f"seen,floor\n{rules}\n"))


def test_bands_and_single_values_of_one_field_can_be_compared_but_not_merged():
    banded = RuleTable(fields=["seen"], keys=[("x < 5",)], floors=[1.0], default=2.0)
    labelled = RuleTable(fields=["Seen"], keys=[("3",), ("high",)], floors=[4.0, 5.0])
    after = {change.rule: change.after for change in changes(labelled, banded) if change.change == "removed"}
    assert after == {"3": 1.0, "high": 2.0}
    with pytest.raises(InputError, match="single values"):
        Contracts(min_floors=labelled).bind(banded)


def test_a_change_of_edges_is_listed_with_the_floors_before_it():
    old = RuleTable(fields=["seen"], keys=[("x < 0.3",), ("x >= 0.6",)], floors=[1.0, 3.0], default=2.0)
    new = old.changed(keys=[("x < 0.3",), ("x >= 0.8",)], floors=[1.0, 4.0])
    listed = {(change.rule, change.change, change.before) for change in changes(old, new)}
    assert listed == {("x < 0.3", "same", 1), ("x >= 0.8", "added", 3), ("*", "same", 2), ("x >= 0.6", "removed", 3)}


def test_only_bands_of_money_move_with_the_currency():
    keys = [("x < 100", "x < 0.5")]
    table = RuleTable(fields=["estimate", "seen"], keys=keys, floors=[0.8], scale=Scale(multiple_of="estimate"))
    assert table.with_prices_times(1.1).ranked() == [(("x < 110", "x < 0.5"), 0.8)]


@pytest.mark.parametrize("target", ["prebid-js", "prebid-server", "gam"])
def test_a_target_that_matches_only_labels_refuses_bands(target, tmp_path):
    policy = table_policy(RuleTable(fields=["seen"], keys=[("x < 0.5",)], floors=[1.0]))
    with pytest.raises(InputError, match=f"'seen' into bands. Fit again with target=.{target}"):
        fw.export(policy, tmp_path / "floors.json", target=target, custom_fields="seen", currency="USD")
    assert not (tmp_path / "floors.json").exists()
