import json
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

import floorwise as fw
from floorwise.core.frames import as_table
from floorwise.policy.rules import RuleTable, contexts_between

FIELDS = ["a", "b", "c"]
CONTEXTS = [dict(zip(FIELDS, each, strict=True)) for each in product(["x", "Y", "other", None], repeat=3)]
tables = st.dictionaries(st.tuples(*[st.sampled_from("xy*")] * 3), st.integers(1, 99), max_size=20).map(
    lambda rules: RuleTable(fields=FIELDS, keys=list(rules), floors=list(rules.values()), default=0.5)
)


@given(tables)
def test_matching_equals_trying_each_pattern_in_turn(table):
    rules = dict(zip(table.keys, table.floors, strict=True))

    def naive(context):
        values = [(value or "").lower() for value in context.values()]
        for pattern in ("EEE", "EE*", "E*E", "*EE", "E**", "*E*", "**E", "***"):
            key = tuple(value if mark == "E" else "*" for value, mark in zip(values, pattern, strict=True))
            if key in rules:
                return rules[key]
        return 0.5

    assert table.predict(as_table(CONTEXTS)).tolist() == [naive(each) for each in CONTEXTS]


@given(tables, tables)
def test_contexts_between_show_every_pair_of_winners(first, second):
    def pairs(rows):
        return set(zip(first.match(rows), second.match(rows), strict=True))

    assert pairs(contexts_between(first, second)) == pairs(as_table(CONTEXTS))


GROUP = {"schema": {"fields": ["domain"]}, "values": {"A.com": 2, "b.com": 0.1}, "default": 0.7}
SECOND = {"floorsSchemaVersion": 2, "modelGroups": [GROUP | {"modelWeight": 1}]}


@pytest.mark.parametrize(
    ("document", "floors"),
    [
        (GROUP, [2, 0.1, 0.7]),
        (SECOND, [2, 0.1, 0.7]),
        ({"data": SECOND, "floorMin": 0.5}, [2, 0.5, 0.7]),
        ({"floors": {"data": GROUP | {"default": None}, "floorMin": 0.5}}, [2, 0.5, 0]),
        (GROUP | {"values": {"a.com": 2, "*": "1.0"}}, [2, 0, 0]),
    ],
)
def test_any_floors_file_is_a_policy(write, document, floors):
    policy = fw.load(write("floors.json", json.dumps(document)))
    assert policy.predict({"domain": ["a.com", "B.COM", None]}).tolist() == floors


@pytest.mark.parametrize(
    "content",
    [
        "site,floor\na,1234.5\n*,0.5\n",
        "\ufeffOur floors\r\n\r\n Site ;FLOOR\r\nA;1.234,50 €\r\n;0,5\r\n\r\n",
        'site\tfloor\n"a"\t$1,234.50\n*\t$0.50\nTotal\t1235\n'.encode("utf-16"),
    ],
    ids=["clean", "european", "utf-16"],
)
def test_floors_csv_however_it_was_saved(write, content):
    assert fw.load(write("floors.csv", content)).predict({"site": ["a", "Total"]}).tolist() == [1234.5, 0.5]


@pytest.mark.parametrize("rows", ['a,"1,234"', "a,1\nA,2", "a,cheap", "a,-1", 'a,"1'])
def test_a_faulty_floors_csv_names_the_row(write, rows):
    with pytest.raises(fw.InputError, match=r"floors\.csv, (row [12]|line 2: a quote)"):
        fw.load(write("floors.csv", f"site,floor\n{rows}"))
