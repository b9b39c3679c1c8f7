import json

import pytest

import floorwise as fw

BOTH, BROWSER, SERVER = {"prebid-js", "prebid-server"}, {"prebid-js"}, {"prebid-server"}


def floors(data=(), values=(), **changes):
    values = {"a.com|banner": 1, "*|*": 0.5} | dict(values)
    group = {"modelWeight": 100, "schema": {"fields": ["domain", "mediaType"]}, "values": values, "default": 0.5}
    document = {"floorsSchemaVersion": 2, "currency": "USD", "modelGroups": [group | changes]} | dict(data)
    return json.dumps(document)


@pytest.mark.parametrize(
    ("text", "code", "targets"),
    [
        (floors(), None, set()),
        (floors()[:-9], "bad-json", BOTH),
        (floors({"floorsSchemaVersion": "2"}), "schema-version", BOTH),
        (floors({"floorsSchemaVersion": None}), "schema-version", BROWSER),
        (floors({"default": 1}), "outside-group", BOTH),
        (floors({"floorMin": 1}), "floor-min", SERVER),
        (floors({"skipRate": 10}, skipRate=0), "skip-rate", SERVER),
        (floors({"currency": "$"}), "bad-currency", BOTH),
        (floors(modelWeight=None), "model-weight", BROWSER),
        (floors(modelWeight=101), "model-weight", SERVER),
        (floors(schema={"fields": ["siteDomain", "mediaType"]}), "unknown-field", BROWSER),
        (floors(values={"b.com": 1}), "wrong-parts", BOTH),
        (floors(values={"A.com|banner": 2}), "case-collision", BOTH),
        (floors(values={"*.com|*": 2}), "partial-wildcard", BOTH),
        (floors(values={"*|video-outstream": 2}), "never-matches", BROWSER),
        (floors(values={"b.com|*": "1"}), "price-not-a-number", BOTH),
        (floors(values={"b.com|*": None}), "null-price", SERVER),
        (floors(values={"b.com|*": 1.00001}), "too-many-decimals", BOTH),
        (floors(values={f"{index}.com|*": 1 for index in range(99)}), "too-many-rules", SERVER),
        (floors(modelVersion="x" * 110_000), "file-too-large", SERVER),
        (floors().replace('"*|*"', '"a.com|banner"'), "duplicate-key", BOTH),
        ("\ufeff" + floors(), "encoding", SERVER),
    ],
    ids=lambda value: str(value)[:9],
)
def test_each_fault_is_found_for_the_targets_that_it_harms(cli, write, text, code, targets):
    write("floors.json", text)
    for target in BOTH:
        result = cli(f"lint floors.json --for {target} --json")
        assert [each["code"] for each in result.json["errors"]] == [code] * (target in targets)
        assert result.status == (target in targets)


def test_real_files(shared_data):
    def errors(name, target):
        return {each.code for each in fw.lint(shared_data / "floors" / name, target=target) if each.level == "error"}

    assert "too-many-rules" in errors("magnite.json", "prebid-server")
    assert "schema-version" in errors("server-java-nzd.json", "prebid-js")
    assert len(fw.load(shared_data / "floors" / "magnite.json").model.main.keys) == 131
    assert fw.load(shared_data / "floors" / "server-java-nzd.json").model.currency == "NZD"
