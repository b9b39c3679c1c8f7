import csv
import json

import duckdb
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st

import floorwise as fw
from floorwise.policy.rules import RulesModel, RuleTable

NAMES = ["=cmd()", "'=x", "o'neil", 'a"b', "a,b", "back\\", "*/ 1 --", "é", "007", "na"]
FIELDS = ["site", 'odd "name']
CONTEXTS = pd.DataFrame([(a, b) for a in [*NAMES, "É", None] for b in ["x", "X ", None]], columns=FIELDS)
FIT = "fit bids.csv --auction second-price --currency USD --price-unit cpm -o model.json --json"


@given(rules=st.dictionaries(st.tuples(st.sampled_from([*NAMES, "*"]), st.sampled_from("x*")), st.floats(0, 1e6)))
def test_csv_and_sql_give_the_policys_floors(tmp_path_factory, rules):
    table = RuleTable(fields=FIELDS, keys=list(rules), floors=[round(each, 6) for each in rules.values()], default=0.25)
    policy, path = fw.Policy(method="rules", model=RulesModel(tables=[table])), tmp_path_factory.getbasetemp() / "out"
    expected = policy.predict(CONTEXTS).tolist()
    fw.export(policy, path, target="csv", overwrite=True)
    assert fw.load(path).predict(CONTEXTS).tolist() == expected
    assert not any(cell.startswith("=") for row in csv.reader(path.read_text().splitlines()) for cell in row)
    fw.export(policy, path, target="sql", overwrite=True)
    assert [float(each) for (each,) in duckdb.sql(f"SELECT {path.read_text()} FROM CONTEXTS").fetchall()] == expected


def test_from_a_log_to_a_clean_file(cli, exchange, tmp_path):
    exchange.to_csv("bids.csv", index=False)
    fitted = cli(FIT, "--for", "prebid-server", "--field-map", "site=domain", "--fields", "site,size").json
    assert [each["method"] for each in fitted["methods"]] == ["constant", "forest", "rules"]
    assert cli("export model.json --for prebid-server -o floors.json --force").status == 0
    assert cli("lint floors.json --for prebid-server --json").json == {"ok": True, "errors": [], "warnings": []}
    document = json.loads((tmp_path / "floors.json").read_text())
    (group,) = document["modelGroups"]
    assert (document["currency"], group["schema"]["fields"]) == ("USD", ["domain", "size"])
    assert group["default"] == group["values"]["*|*"]
    scored = "bids.csv --auction second-price --currency USD --json"
    shipped = cli(f"backtest floors.json {scored} --field-map site=domain").json
    assert shipped["revenue"] == cli(f"backtest model.json {scored}").json["revenue"]
    assert "--field-map" in cli(f"backtest floors.json {scored}").json["error"]["message"]
    assert cli("explain floors.json domain=new size=1x1 --json").json["rule"] == "*|*"
    assert cli("predict model.json bids.csv -o priced.csv").status == 0
    assert set(pd.read_csv("priced.csv").rule) == set(group["values"])


def test_refusals_say_what_to_do(cli, exchange, write, tmp_path):
    exchange.head(300).to_csv("bids.csv", index=False)
    cli(FIT, "--method", "constant")
    refused = cli("export model.json --for csv -o out")
    assert (refused.status, "--force" in refused.err) == (1, True)
    cli(FIT, "--method", "linear")
    assert "fit --for" in cli("export model.json --for csv -o out --force").err
    write("own.csv", "site,floor\na,1.23456\n")
    assert "--price-unit" in cli("export own.csv --for prebid-js -o out").err
    write("own.csv", "site,floor,price_unit\na,1.23456,cpm\n")
    assert "--currency" in cli("export own.csv --for prebid-js -o out").err
    assert "--field-map site=" in cli("export own.csv --for prebid-js -o out --currency EUR").err
    assert not (tmp_path / "out").exists()
    cli("export own.csv --for prebid-js -o out --currency EUR --custom-fields site")
    assert fw.load("out").predict({"site": ["a", "b"]}).tolist() == [1.2345, 0]
