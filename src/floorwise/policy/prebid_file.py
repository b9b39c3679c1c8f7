"""A Prebid floors file as a policy: schema 1 or 2, bare or wrapped. Where programs differ, the browser rules."""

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
_CASES = {key.lower(): key for key in (*_MANAGED, "data", "enabled", "fields", "delimiter", "floorMinCur")}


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
    for path in ((), ("floors",), ("prebid", "floors"), ("ext", "prebid", "floors")):
        outer = dig(document, *path)
        for wrapper, data in (({}, outer), (outer, dig(outer, "data"))):
            if isinstance(data, dict) and data.keys() & {"modelGroups", "values", "schema", "default"}:
                groups = data.get("modelGroups")
                is_first = "modelGroups" not in data or ("values" in data and data.get("floorsSchemaVersion") != 2)
                return Layers(
                    wrapper,
                    data,
                    [data] if is_first else groups if isinstance(groups, list) else [],
                    tuple(dict.fromkeys(miscased)),
                )
    return None


def _recased(node: Any, miscased: list[str]) -> Any:
    """Return a document with Prebid's keys in their usual case, and note those that were not."""
    if not isinstance(node, dict):
        return [_recased(item, miscased) for item in node] if isinstance(node, list) else node
    usual = {key: _CASES.get(key.lower(), key) for key in node}
    miscased += [key for key in node if usual[key] != key]
    return {usual[key]: inner if usual[key] == "values" else _recased(inner, miscased) for key, inner in node.items()}


def fields_of(group: Any) -> list[str] | None:
    """Return a group's fields, or None if they are not a list of names."""
    fields = dig(group, "schema", "fields") or []
    return fields if isinstance(fields, list) and all(isinstance(column, str) for column in fields) else None


def delimiter_of(group: Any) -> str:
    """Return what joins the parts of a group's keys."""
    return str(dig(group, "schema", "delimiter") or "|")


def rules_from_prebid(layers: Layers, name: object) -> RulesModel:
    """Return the floors that the file sets."""
    wrapper, data, groups, miscased = layers

    def refuse(cause: str) -> InputError:
        return InputError("bad-floors", f"{name} cannot be scored: {cause}. `floorwise lint` shows every fault.")

    if not groups or not all(isinstance(group, dict) for group in groups):
        raise refuse("modelGroups must be a list of one or more groups")
    if sum(len(group["values"]) for group in groups if isinstance(group.get("values"), dict)) > caps.RULES:
        raise refuse(f"it is over the limit of {caps.RULES:,} rules")
    weights = [group.get("modelWeight", 1) for group in groups]
    if not all(is_number(weight) and weight >= 0 for weight in weights) or not sum(weights):
        raise refuse("each modelWeight must be a number, and not all 0")
    currencies = {str(group.get("currency") or data.get("currency") or "USD").upper() for group in groups}
    if len(currencies | {str(wrapper.get("floorMinCur") or min(currencies)).upper()}) > 1:
        raise refuse("its groups, or its floorMin, are in different currencies")
    least: Any = wrapper.get("floorMin", data.get("floorMin"))
    tables = []
    notes = []
    for number, (group, weight) in enumerate(zip(groups, weights, strict=True), 1):
        fields = fields_of(group)
        values = group.get("values") or {}
        if fields is None or len(fields) > caps.FIELDS or not isinstance(values, dict):
            raise refuse(f"group {number} needs a list of at most {caps.FIELDS} schema.fields, and an object of values")
        skip = next((layer["skipRate"] for layer in (group, data, wrapper) if layer.get("skipRate") is not None), 0)
        if not is_number(skip) or not 0 <= skip <= 100:
            raise refuse(f"skipRate is {skip!r}, and must be a number from 0 to 100")
        table, dropped = _table(group, fields, values, max(least, 0.0) if is_number(least) else 0.0)
        share = weight / sum(weights) * (1 - skip / 100) * (wrapper.get("enabled") is not False)
        tables.append(
            table.changed(
                name=str(group.get("modelVersion") or ""), share=share, extras={} if group is data else _extras(group)
            )
        )
        if dropped:
            notes.append(f"{name} has {len(dropped):,} rules that Prebid drops, such as {dropped[0]!r}. So did we.")
    if miscased:
        notes.append(
            f"{name} has keys in another letter case, such as {miscased[0]!r}. Only the Go server reads those."
        )
    if wrapper.get("enabled") is False:
        notes.append(f"{name} has enabled set to false, so it sets no floors.")
    if dig(wrapper, "enforcement", "enforceJS") is False:
        notes.append(f"{name} has enforceJS set to false, but was scored as if its floors were enforced.")
    return RulesModel(tables=tables, currency=currencies.pop(), price_unit="cpm", notes=notes, extras=_extras(data))


def _extras(layer: Json) -> Json:
    return {key: value for key, value in layer.items() if key not in _MANAGED}


def _table(group: Json, fields: list[str], values: Json, least: float) -> tuple[RuleTable, list[str]]:
    rules: dict[Key, float] = {}
    dropped = []
    everything = (WILDCARD,) * len(fields)
    default = max(group["default"], least) if is_number(group.get("default")) else 0.0
    for text, price in values.items():
        key = tuple(part.lower() for part in text.split(delimiter_of(group)))
        if len(key) != len(fields) or not (price is None or is_number(price)):
            dropped.append(text)
            default = 0.0 if key == everything else default  # the browser keeps the default in the catch-all
        elif price is not None:
            rules[key] = max(price, least)
        else:  # null is no floor, whatever floorMin says; but the browser puts the default in a null catch-all
            rules[key] = default if key == everything else 0.0
    return RuleTable(fields=fields, keys=list(rules), floors=list(rules.values()), default=default), dropped
