import json
import os
from pathlib import Path

import pytest

import floorwise as fw
from floorwise.policy.migrations import MODEL_FILE
from floorwise.policy.stored_file import checksum

FIXTURES = Path(__file__).parents[1] / "fixtures"
LINEAR = FIXTURES / "v1" / "linear.json"


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("v*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_stored_models_still_give_their_floors(path):
    stored = [json.loads(line) for line in (path.parent / "rows.jsonl").read_text().splitlines()]
    assert fw.load(path).predict(stored) == pytest.approx([row["floors"][path.stem] for row in stored], rel=1e-9)


def test_every_format_version_has_fixtures():
    assert all(any(FIXTURES.glob(f"v{version}/*.json")) for version in range(1, MODEL_FILE.version + 1))


def test_reformatting_is_no_damage(write):
    text = json.dumps(json.loads(LINEAR.read_text()), sort_keys=True).replace(".0,", ",")
    assert fw.load(write("model.json", text.encode("utf-16"))) == fw.load(LINEAR)


def resigned(change):
    def edit(document):
        change(document)
        document["checksum"] = checksum(
            {k: v for k, v in document.items() if k not in ("format", "version", "checksum")}
        )

    return edit


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda d: d.update(version=MODEL_FILE.version + 1), "Upgrade"),
        (lambda d: d.update(version="1"), "version"),
        (lambda d: d.pop("format"), "not a floorwise model"),
        (lambda d: d["model"].update(intercept=9), "has changed"),
        (resigned(lambda d: d["model"]["coef"].pop()), "coef"),
        (resigned(lambda d: d["model"].update(scale=float("nan"))), "scale"),
        (resigned(lambda d: d["model"].update(kind="pickle")), "pickle"),
        (resigned(lambda d: d["limits"].update(min_floor=-1)), "min_floor"),
        (resigned(lambda d: d["training"]["fingerprint"]["marks"].update(shape=[3])), "marks"),
    ],
)
def test_damage_is_named(write, change, words):
    document = json.loads(LINEAR.read_text())
    change(document)
    with pytest.raises(fw.InputError, match=words):
        fw.load(write("model.json", json.dumps(document)))


@pytest.mark.parametrize(
    "content", [b"", b"[" * 100_000, b"\x80\x04pickle", b'{"format": "floorwise-model", "ver'], ids=len
)
def test_other_files_are_refused(write, content):
    with pytest.raises(fw.InputError, match=r"model\.json"):
        fw.load(write("model.json", content))


def test_a_failed_save_keeps_the_old_file(write, tmp_path, monkeypatch):
    def full(_):
        raise OSError("No space left on device")

    path = write("model.json", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        fw.load(LINEAR).save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("array", "at", "value"), [("nodes", (0, 1), 0), ("nodes", (0, 0), 999), ("roots", 0, -(10**6))]
)
def test_trees_that_would_loop_or_read_out_of_bounds_are_refused(tmp_path, array, at, value):
    policy = fw.load(FIXTURES / "v1" / "forest.json")
    getattr(policy.model.correction.trees, array)[at] = value
    policy.save(tmp_path / "model.json")
    with pytest.raises(fw.InputError, match="a tree"):
        fw.load(tmp_path / "model.json")
