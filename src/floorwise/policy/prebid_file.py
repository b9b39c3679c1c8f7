"""Reading a Prebid floors file as tables of rules.

A file has up to three layers. An optional *wrapper* holds settings, and within it a *data* object holds *groups*, each
of which is a table. Under schema 1 the data object is itself the only group. Where the browser and the servers would
read a file differently, it is read as the browser reads it.
"""

from __future__ import annotations

from typing import Any, NamedTuple

from floorwise.core.errors import InputError
from floorwise.policy.rules import WILDCARD, Key, RulesModel, RuleTable
from floorwise.read.files import caps
from floorwise.read.files.documents import dig, is_number

Json = dict[str, Any]
#: The keys that floorwise reads or writes. All others are carried over as they are.
_MANAGED = {
    "floorsSchemaVersion",
    "floorProvider",
    "currency",
    "skipRate",
    "floorMin",
    "modelTimestamp",
    "modelGroups",
    "modelVersion",
    "modelWeight",
    "schema",
    "values",
    "default",
}
#: The usual letter case of each of Prebid's keys.
_CASES = {key.lower(): key for key in (*_MANAGED, "data", "enabled", "fields", "delimiter", "floorMinCur")}
#: Where floors may lie in a document: at its top, or in a configuration or a bid request.
_PATHS = ((), ("floors",), ("prebid", "floors"), ("ext", "prebid", "floors"))
#: An object with any of these keys is a data object.
_DATA_MARKERS = {"modelGroups", "values", "schema", "default"}


class Layers(NamedTuple):
    """A file's settings (empty if it is bare), its data object, and its groups: under schema 1, the data itself."""

    wrapper: Json
    data: Json
    groups: list[Any]
    miscased: tuple[str, ...] = ()  # keys in another letter case, which only Go reads


def layers_of(document: Any) -> Layers | None:
    """Find the layers, or return None if this is no floors file."""
    miscased: list[str] = []
    document = _recased(document, miscased)
    for path in _PATHS:
        outer = dig(document, *path)
        bare: tuple[Json, Any] = ({}, outer)
        wrapped = (outer, dig(outer, "data"))
        for wrapper, data in (bare, wrapped):
            if isinstance(data, dict) and data.keys() & _DATA_MARKERS:
                return Layers(wrapper, data, _groups_of(data), miscased=tuple(dict.fromkeys(miscased)))
    return None


def _groups_of(data: Json) -> list[Any]:
    is_schema_1 = "modelGroups" not in data or ("values" in data and data.get("floorsSchemaVersion") != 2)
    if is_schema_1:
        return [data]
    groups = data["modelGroups"]
    return groups if isinstance(groups, list) else []


def _recased(node: Any, miscased: list[str]) -> Any:
    """Return a document with Prebid's keys in their usual case, and note those that were not."""
    if isinstance(node, list):
        return [_recased(item, miscased) for item in node]
    if not isinstance(node, dict):
        return node
    usual = {key: _CASES.get(key.lower(), key) for key in node}
    miscased += [key for key in node if usual[key] != key]
    # The keys under "values" are the user's rules, and not Prebid's words.
    return {usual[key]: inner if usual[key] == "values" else _recased(inner, miscased) for key, inner in node.items()}


def fields_of(group: Any) -> list[str] | None:
    """Return a group's fields, or None if they are not a list of names."""
    fields = dig(group, "schema", "fields") or []
    return fields if isinstance(fields, list) and all(isinstance(column, str) for column in fields) else None


def delimiter_of(group: Any) -> str:
    """Return what joins the parts of a group's keys."""
    return str(dig(group, "schema", "delimiter") or "|")


def rules_from_prebid(layers: Layers, name: object) -> RulesModel:
    """Return the floors that the file sets. ``name`` is what messages call the file."""
    groups = layers.groups
    if not groups or not all(isinstance(group, dict) for group in groups):
        raise _refusal(name, "modelGroups must be a list of one or more groups")
    if sum(len(group["values"]) for group in groups if isinstance(group.get("values"), dict)) > caps.RULES:
        raise _refusal(name, f"it is over the limit of {caps.RULES:,} rules")
    weights = [group.get("modelWeight", 1) for group in groups]
    if not all(is_number(weight) and weight >= 0 for weight in weights) or not sum(weights):
        raise _refusal(name, "each modelWeight must be a number, and not all 0")
    currency = _currency(layers, name)
    floor_min = _floor_min(layers)
    is_enabled = layers.wrapper.get("enabled") is not False

    tables = []
    notes = []
    for number, (group, weight) in enumerate(zip(groups, weights, strict=True), 1):
        fields = fields_of(group)
        values = group.get("values") or {}
        if fields is None or len(fields) > caps.FIELDS or not isinstance(values, dict):
            raise _refusal(
                name, f"group {number} needs a list of at most {caps.FIELDS} schema.fields, and an object of values"
            )
        skip_rate = _skip_rate(group, layers, name)
        share = weight / sum(weights) * (1 - skip_rate / 100) if is_enabled else 0.0
        extras = {} if group is layers.data else _extras(group)

        table, dropped = _table(group, fields, values, floor_min)
        tables.append(table.changed(name=str(group.get("modelVersion") or ""), share=share, extras=extras))
        if dropped:
            notes.append(f"{name} has {len(dropped):,} rules that Prebid drops, such as {dropped[0]!r}. So did we.")

    notes += _notes_on_settings(layers, name)
    return RulesModel(tables=tables, currency=currency, price_unit="cpm", notes=notes, extras=_extras(layers.data))


def _refusal(name: object, cause: str) -> InputError:
    return InputError("bad-floors", f"{name} cannot be scored: {cause}. `floorwise lint` shows every fault.")


def _currency(layers: Layers, name: object) -> str:
    """Return the one currency of the file. Prebid's default is dollars."""
    stated = [group.get("currency") or layers.data.get("currency") or "USD" for group in layers.groups]
    if layers.wrapper.get("floorMinCur"):
        stated.append(layers.wrapper["floorMinCur"])
    currencies = {str(currency).upper() for currency in stated}
    if len(currencies) > 1:
        raise _refusal(name, "its groups, or its floorMin, are in different currencies")
    return currencies.pop()


def _floor_min(layers: Layers) -> float:
    stated: Any = layers.wrapper.get("floorMin", layers.data.get("floorMin"))
    return max(stated, 0.0) if is_number(stated) else 0.0


def _skip_rate(group: Json, layers: Layers, name: object) -> float:
    """Return the percentage of a group's auctions that run with no floor. The innermost layer that states it counts."""
    stated = [layer["skipRate"] for layer in (group, layers.data, layers.wrapper) if layer.get("skipRate") is not None]
    rate = stated[0] if stated else 0
    if not is_number(rate) or not 0 <= rate <= 100:
        raise _refusal(name, f"skipRate is {rate!r}, and must be a number from 0 to 100")
    return rate


def _notes_on_settings(layers: Layers, name: object) -> list[str]:
    notes = []
    if layers.miscased:
        example = layers.miscased[0]
        notes.append(f"{name} has keys in another letter case, such as {example!r}. Only the Go server reads those.")
    if layers.wrapper.get("enabled") is False:
        notes.append(f"{name} has enabled set to false, so it sets no floors.")
    if dig(layers.wrapper, "enforcement", "enforceJS") is False:
        notes.append(f"{name} has enforceJS set to false, but was scored as if its floors were enforced.")
    return notes


def _extras(layer: Json) -> Json:
    return {key: value for key, value in layer.items() if key not in _MANAGED}


def _table(group: Json, fields: list[str], values: Json, floor_min: float) -> tuple[RuleTable, list[str]]:
    """Return a group as a table, and the keys of the rules that Prebid drops."""
    rules: dict[Key, float] = {}
    dropped = []
    catch_all = (WILDCARD,) * len(fields)
    default = max(group["default"], floor_min) if is_number(group.get("default")) else 0.0
    for text, price in values.items():
        key = tuple(part.lower() for part in text.split(delimiter_of(group)))
        if len(key) != len(fields) or not (price is None or is_number(price)):
            dropped.append(text)
            if key == catch_all:  # the browser keeps the default in the catch-all, so both are lost
                default = 0.0
        elif price is not None:
            rules[key] = max(price, floor_min)
        else:  # null is no floor, whatever floorMin says; but the browser puts the default in a null catch-all
            rules[key] = default if key == catch_all else 0.0
    return RuleTable(fields=fields, keys=list(rules), floors=list(rules.values()), default=default), dropped
