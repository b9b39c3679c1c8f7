"""How a model file of each released version becomes one of the next. Nothing else knows an older format."""

from __future__ import annotations

from floorwise.policy.stored_file import Document, StoredFormat


def _from_version_1(policy: Document) -> Document:
    """Version 1 lacks only keys that have defaults."""
    return policy


def _from_version_2(policy: Document) -> Document:
    """Version 3 names the winner where version 2 had flags, and has a kind of its own for the first forest."""
    if policy.get("advice"):
        del policy["advice"]["advised"]
    if policy.get("limits", {}).pop("lowest_wins", None):
        policy["limits"]["winner"] = "lowest"
    model = policy["model"]
    for table in model.get("tables", ()):
        if table.get("scale"):
            table["scale"]["winner"] = "lowest" if table["scale"].pop("is_ceiling") else "highest"
    forest = model["forest"] if model["kind"] == "blend" else model
    if forest["kind"] == "forest" and forest.get("demand"):
        del forest["cuts"], forest["absolute_cuts"]
    elif forest["kind"] == "forest":
        forest["kind"] = "frozen-forest"
        forest.pop("demand", None)
    return policy


MODEL_FILE = StoredFormat("floorwise-model", (_from_version_1, _from_version_2))
