"""What Prebid would drop or misread in a floors file, mostly in silence."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from floorwise.core.columns import BIDDER
from floorwise.core.errors import InputError
from floorwise.core.prebid_fields import LADDER_KEY
from floorwise.policy.prebid_file import Json, Layers, delimiter_of, fields_of, layers_of
from floorwise.policy.rules import WILDCARD
from floorwise.read.files.documents import dig, is_number, parse

_MEDIA = {
    "prebid-js": "banner|video|native|audio",
    "prebid-server": "banner|video|video-outstream|video-instream|native|audio",
}
_MOST_FETCHED = 100 * 1024
_GROUP_KEYS = ("modelVersion", "modelWeight", "schema", "values", "default", "currency", "skipRate")
_DATA_KEYS = ("floorsSchemaVersion", "modelGroups", "modelTimestamp", "floorProvider", "floorMin", "useFetchDataRate")


@dataclass(frozen=True)
class LintFinding:
    """An ``error`` is something that the target drops or misreads. A ``warning`` is a risk."""

    level: Literal["error", "warning"]
    code: str
    message: str


@dataclass(frozen=True)
class Capacity:
    """The most fields, rules and bytes that a program takes by default. None is no limit."""

    fields: int | None = None
    rules: int | None = None
    size: int | None = None


class Program(NamedTuple):
    """The program that will read the file."""

    name: str
    is_browser: bool
    fields: tuple[str, ...]
    limits: Capacity


def _error(code: str, message: str) -> LintFinding:
    return LintFinding("error", code, message)


def _warning(code: str, message: str) -> LintFinding:
    return LintFinding("warning", code, message)


def lint_text(text: str, name: str, target: Program, custom: Collection[str] = ()) -> list[LintFinding]:
    """Check a file's text."""
    repeated: list[str] = []
    literals: list[str] = []

    def note_repeats(pairs: list[tuple[str, Any]]) -> Json:
        repeated.extend(key for key, count in Counter(key for key, _ in pairs).items() if count > 1)
        return dict(pairs)

    try:
        layers = layers_of(parse(text, name, object_pairs_hook=note_repeats, parse_constant=literals.append))
    except InputError as error:
        return [_error("bad-json", error.message)]
    if layers is None:
        return [_error("not-floors", f"{name} has no modelGroups or values, so it sets no floors.")]
    findings = [*_file(layers, target), *_weights(layers, target), *_skip_rates(layers, target)]
    findings += _some(_error, "bad-json", "values are not JSON, so the whole file fails to parse", literals)
    findings += _some(_error, "duplicate-key", "keys are written twice, and only the last counts", repeated)
    compact = len(json.dumps(layers.data, separators=(",", ":"), ensure_ascii=False).encode())
    if target.limits.size and (compact > target.limits.size or len(text.encode()) > _MOST_FETCHED):
        findings.append(
            _error(
                "file-too-large",
                f"Go ignores floors over about {target.limits.size >> 10} KiB of compact JSON, and fetches at "
                f"most {_MOST_FETCHED >> 10} KiB. Cut rules.",
            )
        )
    for number, group in enumerate(layers.groups, 1):
        where = f"Group {number}: " if len(layers.groups) > 1 else ""
        findings += [
            LintFinding(finding.level, finding.code, where + finding.message)
            for finding in _group(group, layers, target, custom)
        ]
    return findings


def _some(level: Any, code: str, what: str, names: list[str]) -> list[LintFinding]:
    shown = ", ".join(map(repr, names[:3])) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
    return [level(code, f"These {what}: {shown}.")] if names else []


def _file(layers: Layers, target: Program) -> Iterator[LintFinding]:
    wrapper, data, groups, miscased = layers
    browser = target.is_browser
    version = data.get("floorsSchemaVersion")
    is_second = "modelGroups" in data
    yield from _some(
        _error if browser else _warning,
        "key-case",
        "keys are in another letter case, which only the Go server reads",
        list(miscased),
    )
    if wrapper:
        yield _warning("wrapped", "The rules are wrapped in settings. A floors URL must return the bare data object.")
    if wrapper.get("enabled") is False:
        yield _error("disabled", "enabled is false, so no floor is set.")
    if browser and dig(wrapper, "enforcement", "enforceJS") is False:
        yield _warning("not-enforced", "enforceJS is false, so floors are signalled and not enforced.")
    if not is_second and not browser:
        yield _error("schema-version", "Only the browser reads schema 1. Put the rules in modelGroups.")
    elif not is_second and version not in (None, 1, "1"):
        yield _error("schema-version", f"floorsSchemaVersion is {version!r} with no modelGroups, so floors are off.")
    elif is_second and not (version == 2 and (browser or type(version) is int)) and (browser or version is not None):
        yield _error("schema-version", f"floorsSchemaVersion is {version!r}, so floors are off. Write the number 2.")
    if not groups:
        yield _error("no-groups", "modelGroups must be a list of one or more groups.")
    if is_second:
        misplaced: list[str] = [key for key in ("default", "values", "schema") if key in data]
        yield from _some(_error, "outside-group", "keys are ignored outside a group, so move them in", misplaced)
    known = {*_GROUP_KEYS, *_DATA_KEYS, "noFloorSignalBidders", LADDER_KEY}
    strange = [key for layer in (data, *groups) if isinstance(layer, dict) for key in layer if key not in known]
    yield from _some(_warning, "unknown-key", "keys mean nothing to Prebid", list(dict.fromkeys(strange)))
    if "floorMin" in data and not browser:
        yield _error("floor-min", "Servers ignore floorMin in the data object. Put it in the request's settings.")
    if not all(is_number(layer.get("floorMin", 0)) for layer in (wrapper, data)):
        yield _error("floor-min", "floorMin must be a number.")
    if browser and wrapper.get("floorMinCur") not in (None, data.get("currency", "USD")):
        yield _error("floor-min", "The browser ignores floorMinCur, and reads floorMin in the rules' currency.")
    if not browser and type(data.get("modelTimestamp", 0)) is not int:
        yield _error("timestamp", "modelTimestamp must be a whole number, or Go fails to parse the file.")


def _weights(layers: Layers, target: Program) -> Iterator[LintFinding]:
    weights = [dig(group, "modelWeight") for group in layers.groups] if "modelGroups" in layers.data else []
    if target.is_browser:
        if not all(map(is_number, weights)):
            yield _error("model-weight", "A modelWeight is missing or no number, which turns off every group.")
        elif any(weight < 1 or weight % 1 for weight in weights):
            yield _error("model-weight", "The browser draws groups fairly only with whole weights of at least 1.")
    elif not all(weight is None or (type(weight) is int and 1 <= weight <= 100) for weight in weights):
        yield _error("model-weight", "Servers drop a group whose modelWeight is not a whole number from 1 to 100.")
    elif len(weights) > 1 and (total := sum(weight or 1 for weight in weights)) < 100:
        level = _error if total < 20 else _warning
        yield level("uneven-draw", f"The weights sum to {total}, and Go gives the lightest group one more. Sum to 100.")


def _skip_rates(layers: Layers, target: Program) -> Iterator[LintFinding]:
    for group in layers.groups:
        levels = (layers.data, layers.wrapper) if group is layers.data else (group, layers.data, layers.wrapper)
        rates = [rate for level in levels if (rate := dig(level, "skipRate")) is not None]
        whole = target.is_browser or all(type(rate) is int for rate in rates)
        if not (whole and all(is_number(rate) and 0 <= rate <= 100 for rate in rates)):
            yield _error("skip-rate", f"skipRate is {rates!r}. Write a whole percentage from 0 to 100.")
        elif rates and rates[0] == 0 and any(rates) and not target.is_browser:
            yield _error("skip-rate", "Go takes a skipRate of 0 as unset, and uses the outer one. Set it in one place.")
        elif rates and (0 < rates[0] < 1 or rates[0] == 100):
            yield _warning("skip-rate", f"skipRate is a percentage, so {rates[0]}% of auctions run with no floor.")
        else:
            continue
        return


def _group(group: Any, layers: Layers, target: Program, custom: Collection[str]) -> Iterator[LintFinding]:
    fields = fields_of(group)
    values = dig(group, "values") or {}
    browser = target.is_browser
    default = dig(group, "default")
    if fields is None or not isinstance(values, dict) or not ((fields and values) or (browser and is_number(default))):
        yield _error("bad-group", "It needs schema.fields and one or more values, or it is discarded.")
        return
    tiers = dig(layers.wrapper, "userIds")
    declared = [*custom, *(f"userId.{tier}" for tier in (tiers if isinstance(tiers, dict) else ()))]
    declared = declared if browser else [name for name in custom if name == BIDDER]  # Java has that field
    unknown = [field for field in fields if field not in (*target.fields, *declared)]
    fate = "the browser discards the whole file, unless the page declares them" if browser else "Go discards the group"
    yield from _some(_error, "unknown-field", f"fields are unknown, so {fate}", unknown)
    for count, most, what in (
        (len(fields), target.limits.fields, "fields"),
        (len(values), target.limits.rules, "rules"),
    ):
        if most and count > most:
            yield _error(
                f"too-many-{what}", f"It has {count:,} {what}. By default, servers reject a group over {most}."
            )
    if not browser and len(fields) >= 6:
        yield _error("precedence", "From six fields up, Go breaks ties between rules wrongly.")
    if not browser and "deviceType" in fields:
        yield _warning(
            "device-type",
            "With no user agent, only * matches deviceType in Go. Java appears to take ordinary phones for desktop.",
        )
    currency = group.get("currency", layers.data.get("currency"))
    if currency is None:
        yield _warning("no-currency", "No currency is stated, so these floors are US dollars.")
    elif not re.fullmatch("[A-Z]{3}", str(currency)):
        yield _error("bad-currency", f"The currency {currency!r} has no rate, so floors fail. Write a code like USD.")
    if default is not None and not (is_number(default) and default >= 0):
        yield _error("bad-default", f"The default is {default!r}. Write a number, at least 0.")
    catch_all = values.get(delimiter_of(group).join([WILDCARD] * len(fields)))
    if default is None and catch_all is None:
        yield _warning(
            "no-catch-all", "With no default or all-wildcard rule, other traffic has no floor, even floorMin."
        )
    elif is_number(default) and is_number(catch_all) and default != catch_all:
        yield _warning("unused-default", f"The all-wildcard rule ({catch_all}) always beats the default ({default}).")
    yield from _keys(list(values), fields, delimiter_of(group), target)
    yield from _prices(values, bool(layers.wrapper.get("floorMin")), browser)


def _keys(keys: list[str], fields: list[str], delimiter: str, target: Program) -> Iterator[LintFinding]:
    parts = {key: key.lower().split(delimiter) for key in keys}
    wrong = [key for key in keys if len(parts[key]) != len(fields)]
    yield from _some(_error, "wrong-parts", f"rules are dropped, as they need {len(fields)} parts", wrong)
    cases = Counter(key.lower() for key in keys)
    yield from _some(
        _error, "case-collision", "rules collide, as case is ignored", [k for k in keys if cases[k.lower()] > 1]
    )
    cells = [
        (k, f, part) for k in keys if len(parts[k]) == len(fields) for f, part in zip(fields, parts[k], strict=True)
    ]
    cells = [cell for cell in cells if cell[2] != WILDCARD]
    patterns = [key for key, _, part in cells if WILDCARD in part]
    yield from _some(_error, "partial-wildcard", "rules never match, as * stands only for a whole part", patterns)
    possible = {"mediaType": _MEDIA[target.name], "size": r"\d+x\d+", "domain": r"[^/:\s]+"}
    possible |= {"deviceType": "phone|tablet|desktop"} if not target.is_browser else {}
    never = [
        key
        for key, field, part in cells
        if WILDCARD not in part and (part != part.strip() or not re.fullmatch(possible.get(field, "(?s).+"), part))
    ]
    yield from _some(_error, "never-matches", f"rules have a value that {target.name} never sees", never)
    if not target.is_browser:
        short = [key for key, field, part in cells if field == "country" and len(part) != 3]
        yield from _some(_warning, "country-code", "rules need three-letter countries, like usa", short)
        video = [key for key, field, part in cells if field == "mediaType" and part in ("video", "video-outstream")]
        yield from _some(
            _warning,
            "video-placement",
            "rules differ for video with no placement, which is video-outstream in Go and video in Java",
            video,
        )
        java = [key for key, _, part in cells if part == "video-instream"]
        yield from _some(_warning, "java-only", "rules match only in Java; Go calls it video", java)
    elif fields and fields[-1] in ("adUnitCode", "gptSlot"):
        last = {part for _, field, part in cells if field == fields[-1]}
        nested = sorted({part[: dot.start()] for part in last for dot in re.finditer(r"\.", part)} & last)
        what = "lose their floor when auctioned with one whose name adds a dot. Put another field last, or rename"
        yield from _some(_warning, "dotted-names", f"slots can {what}", nested)


def _prices(values: Json, has_minimum: bool, browser: bool) -> Iterator[LintFinding]:
    numbers = {key: price for key, price in values.items() if is_number(price)}
    fate = "they are dropped" if browser else "Go fails to parse the file"
    words = [key for key, price in values.items() if price is not None and key not in numbers]
    yield from _some(_error, "price-not-a-number", f"rules' prices are not numbers, so {fate}", words)
    nulls = [key for key, price in values.items() if price is None]
    what = "rules are null: no floor in the browser and Go, but the default in Java. Write a number"
    yield from _some(_warning if browser else _error, "null-price", what, nulls)
    yield from _some(_error, "negative-price", "rules' prices are negative", [k for k, p in numbers.items() if p < 0])
    fine = [key for key, price in numbers.items() if round(price, 4) != price]
    yield from _some(_error, "too-many-decimals", "rules' prices get rounded to four decimals, perhaps up", fine)
    zeros = [key for key, price in numbers.items() if price == 0 and not browser]
    what = "rules are 0, for which Go leaves the request's own floor in force"
    if has_minimum:
        what += ", and does not apply floorMin"
    yield from _some(_error if has_minimum else _warning, "zero-price", what, zeros)
