"""How a model file of each released version becomes one of the next. Nothing else knows an older format."""

from __future__ import annotations

from typing import Any

from floorwise.policy.stored_file import Document, StoredFormat

#: The keys under which text is not a label, such as the name of a column, and so keeps its spaces.
_COLUMN_NAMES = (
    "column",
    "anchor",
    "fields",
    "positions",
    "limits",
    "scale",
    "profile",
    "field_map",
    "training",
    "extras",
)


def _from_version_1(policy: Document) -> Document:
    """Version 1 lacks only keys that have defaults."""
    return policy


def _from_version_2(policy: Document) -> Document:
    """Version 3 names the winner where version 2 had flags, and keeps a forest as a record for each stage."""
    if policy.get("advice"):
        del policy["advice"]["advised"]
    if policy.get("limits", {}).pop("lowest_wins", None):
        policy["limits"]["winner"] = "lowest"
    model = policy["model"]
    for table in model.get("tables", ()):
        if table.get("scale"):
            table["scale"]["winner"] = "lowest" if table["scale"].pop("is_ceiling") else "highest"
    forest = model["forest"] if model["kind"] == "blend" else model
    if forest["kind"] == "forest":
        _into_stages(forest)
    return _with_plain_spaces(policy)


def _into_stages(forest: Document) -> None:
    """Sort a forest's flat keys into its stages."""

    def moved(*kept: str, **renamed: str) -> Document:
        """Take keys out of the forest: some under their own names, and others given as ``new="old"``."""
        old_names = {key: key for key in kept} | renamed
        return {new: forest.pop(old) for new, old in old_names.items() if old in forest}

    bands = moved("cuts", "absolute_cuts")
    if demand := forest.pop("demand", None):
        campaigns = len(demand.pop("prices"))
        demand |= {"kind": "arrivals", "outside": [0.0] * campaigns, "inside": [1.0] * campaigns}
    else:
        demand = bands | {"kind": "bands"}
    forest["level"] = moved("inputs", "bin_of", "booster", scores_of="level_of", edges="level_edges")
    forest["prices"] = moved("base_of", "multiples", "anchor", "anchor_unit")
    forest["correction"] = moved("edges", trees="forest") | {"trust": demand.pop("trust", 0.0)}
    forest["demand"] = demand | moved(row_of="band_row", table="band_logits")


def _with_plain_spaces(value: Any) -> Any:
    """Put a plain space for each no-break one in labels, since version 3 reads them so.

    Where a list has both spellings, the plain one wins.
    """
    if isinstance(value, dict):
        return {key: inner if key in _COLUMN_NAMES else _with_plain_spaces(inner) for key, inner in value.items()}
    if isinstance(value, list):
        pairs = ((item, _with_plain_spaces(item)) for item in value)
        return [item if plain != item and plain in value else plain for item, plain in pairs]
    return value.replace("\N{NO-BREAK SPACE}", " ") if isinstance(value, str) else value


MODEL_FILE = StoredFormat("floorwise-model", (_from_version_1, _from_version_2))
