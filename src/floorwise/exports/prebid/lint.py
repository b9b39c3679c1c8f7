"""What Prebid would drop or misread in a floors file, mostly in silence."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from floorwise.core.columns import BIDDER
from floorwise.core.errors import InputError
from floorwise.core.prebid_fields import LADDER_KEY
from floorwise.policy.prebid_file import Json, Layers, delimiter_of, fields_of, layers_of
from floorwise.policy.rules import WILDCARD
from floorwise.read.files.documents import dig, is_number, parse

#: The media types that each program can see.
_MEDIA = {
    "prebid-js": "banner|video|native|audio",
    "prebid-server": "banner|video|video-outstream|video-instream|native|audio",
}
#: The largest file that Go fetches, in bytes.
_MOST_FETCHED = 100 * 1024
#: From this many fields up, Go breaks ties between rules wrongly.
_GO_MISRANKS_FROM = 6
#: Go gives the lightest group one more than its weight. Under this sum of weights, that is an error and not a risk.
_LEAST_TOTAL_WEIGHT = 20
#: How many of the keys at fault a finding names.
_NAMES_SHOWN = 3
#: A key of floorwise's own, beside the ladder: the publisher's highest price bucket, if that is above Prebid's default.
TOP_BUCKET_KEY = "fwTopBucket"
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

    def exceeded_by(self, fields: int, rules: int) -> Iterator[tuple[str, int, int]]:
        """Yield what a table of this size has too many of, how many it has, and the most that it may have."""
        if self.fields is not None and fields > self.fields:
            yield "fields", fields, self.fields
        if self.rules is not None and rules > self.rules:
            yield "rules", rules, self.rules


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


def _listing(level: Callable[[str, str], LintFinding], code: str, what: str, names: list[str]) -> list[LintFinding]:
    """Return one finding that lists the ``names`` at fault, or none if there are none. ``what`` follows "These"."""
    if not names:
        return []
    shown = ", ".join(map(repr, names[:_NAMES_SHOWN]))
    if len(names) > _NAMES_SHOWN:
        shown += f" and {len(names) - _NAMES_SHOWN:,} more"
    return [level(code, f"These {what}: {shown}.")]


def lint_text(text: str, name: str, target: Program, custom: Collection[str] = ()) -> list[LintFinding]:
    """Return the faults in a file's text: first those of the whole file, and then those of each group."""
    repeated: list[str] = []
    literals: list[str] = []  # such as NaN, which Python parses though it is not JSON

    def note_repeats(pairs: list[tuple[str, Any]]) -> Json:
        counts = Counter(key for key, _ in pairs)
        repeated.extend(key for key, count in counts.items() if count > 1)
        return dict(pairs)

    try:
        layers = layers_of(parse(text, name, object_pairs_hook=note_repeats, parse_constant=literals.append))
    except InputError as error:
        return [_error("bad-json", error.message)]
    if layers is None:
        return [_error("not-floors", f"{name} has no modelGroups or values, so it sets no floors.")]

    findings = [
        *_check_wrapper(layers, target),
        *_check_version(layers.data, target),
        *_check_layout(layers),
        *_check_settings(layers, target),
        *_check_weights(layers, target),
        *_check_skip_rates(layers, target),
        *_listing(_error, "bad-json", "values are not JSON, so the whole file fails to parse", literals),
        *_listing(_error, "duplicate-key", "keys are written twice, and only the last counts", repeated),
        *_check_size(text, layers, target),
    ]
    for number, group in enumerate(layers.groups, 1):
        where = f"Group {number}: " if len(layers.groups) > 1 else ""
        for finding in _check_group(group, layers, target, custom):
            findings.append(LintFinding(finding.level, finding.code, where + finding.message))
    return findings


def _check_wrapper(layers: Layers, target: Program) -> Iterator[LintFinding]:
    """Check the letter case of the keys, and the settings around the data object."""
    level = _error if target.is_browser else _warning
    what = "keys are in another letter case, which only the Go server reads"
    yield from _listing(level, "key-case", what, list(layers.miscased))

    if layers.wrapper:
        yield _warning("wrapped", "The rules are wrapped in settings. A floors URL must return the bare data object.")
    if layers.wrapper.get("enabled") is False:
        yield _error("disabled", "enabled is false, so no floor is set.")
    if target.is_browser and dig(layers.wrapper, "enforcement", "enforceJS") is False:
        yield _warning("not-enforced", "enforceJS is false, so floors are signalled and not enforced.")


def _check_version(data: Json, target: Program) -> Iterator[LintFinding]:
    version = data.get("floorsSchemaVersion")
    if "modelGroups" in data:
        # The browser needs the version, and takes 2.0 for 2. A server can do without it, but takes only an integer.
        suits_servers = version is None or (type(version) is int and version == 2)
        is_read = version == 2 if target.is_browser else suits_servers
        if not is_read:
            yield _error(
                "schema-version", f"floorsSchemaVersion is {version!r}, so floors are off. Write the number 2."
            )
    elif not target.is_browser:
        yield _error("schema-version", "Only the browser reads schema 1. Put the rules in modelGroups.")
    elif version not in (None, 1, "1"):
        yield _error("schema-version", f"floorsSchemaVersion is {version!r} with no modelGroups, so floors are off.")


def _check_layout(layers: Layers) -> Iterator[LintFinding]:
    """Check that there are groups, and that each key is known and in its place."""
    if not layers.groups:
        yield _error("no-groups", "modelGroups must be a list of one or more groups.")
    if "modelGroups" in layers.data:
        misplaced: list[str] = [key for key in ("default", "values", "schema") if key in layers.data]
        yield from _listing(_error, "outside-group", "keys are ignored outside a group, so move them in", misplaced)

    known = {*_GROUP_KEYS, *_DATA_KEYS, "noFloorSignalBidders", LADDER_KEY, TOP_BUCKET_KEY}
    objects = [layer for layer in (layers.data, *layers.groups) if isinstance(layer, dict)]
    unknown = dict.fromkeys(key for layer in objects for key in layer if key not in known)
    yield from _listing(_warning, "unknown-key", "keys mean nothing to Prebid", list(unknown))


def _check_settings(layers: Layers, target: Program) -> Iterator[LintFinding]:
    """Check the minimum floor and the timestamp."""
    wrapper = layers.wrapper
    data = layers.data
    if "floorMin" in data and not target.is_browser:
        yield _error("floor-min", "Servers ignore floorMin in the data object. Put it in the request's settings.")
    if not all(is_number(layer.get("floorMin", 0)) for layer in (wrapper, data)):
        yield _error("floor-min", "floorMin must be a number.")
    if target.is_browser and wrapper.get("floorMinCur") not in (None, data.get("currency", "USD")):
        yield _error("floor-min", "The browser ignores floorMinCur, and reads floorMin in the rules' currency.")
    if not target.is_browser and type(data.get("modelTimestamp", 0)) is not int:
        yield _error("timestamp", "modelTimestamp must be a whole number, or Go fails to parse the file.")


def _check_weights(layers: Layers, target: Program) -> Iterator[LintFinding]:
    if "modelGroups" not in layers.data:
        return
    weights = [dig(group, "modelWeight") for group in layers.groups]

    if target.is_browser:
        if not all(map(is_number, weights)):
            yield _error("model-weight", "A modelWeight is missing or no number, which turns off every group.")
        elif any(weight < 1 or weight % 1 for weight in weights):
            yield _error("model-weight", "The browser draws groups fairly only with whole weights of at least 1.")
        return

    if not all(weight is None or _is_integer_in(weight, 1, 100) for weight in weights):
        yield _error("model-weight", "Servers drop a group whose modelWeight is not a whole number from 1 to 100.")
        return
    total = sum(weight or 1 for weight in weights)
    if len(weights) > 1 and total < 100:
        level = _error if total < _LEAST_TOTAL_WEIGHT else _warning
        yield level("uneven-draw", f"The weights sum to {total}, and Go gives the lightest group one more. Sum to 100.")


def _is_integer_in(value: Any, lowest: int, highest: int) -> bool:
    """Return whether a value was written as an integer, and so not as 2.0 or true, and lies in this range."""
    return type(value) is int and lowest <= value <= highest


def _check_skip_rates(layers: Layers, target: Program) -> Iterator[LintFinding]:
    """Yield the first fault only, since groups share the outer layers' rates."""
    for group in layers.groups:
        inner_to_outer = [layers.data, layers.wrapper]
        if group is not layers.data:
            inner_to_outer.insert(0, group)
        rates = [dig(layer, "skipRate") for layer in inner_to_outer]
        fault = _skip_rate_fault([rate for rate in rates if rate is not None], target)
        if fault:
            yield fault
            return


def _skip_rate_fault(rates: list[Any], target: Program) -> LintFinding | None:
    """Return what is wrong with the skip rates that apply to one group, of which the first is the innermost."""
    if not rates:
        return None
    are_percentages = all(is_number(rate) and 0 <= rate <= 100 for rate in rates)
    are_parsed = target.is_browser or all(type(rate) is int for rate in rates)
    if not (are_percentages and are_parsed):
        return _error("skip-rate", f"skipRate is {rates!r}. Write a whole percentage from 0 to 100.")
    if rates[0] == 0 and any(rates) and not target.is_browser:
        return _error("skip-rate", "Go takes a skipRate of 0 as unset, and uses the outer one. Set it in one place.")
    if 0 < rates[0] < 1 or rates[0] == 100:
        return _warning("skip-rate", f"skipRate is a percentage, so {rates[0]}% of auctions run with no floor.")
    return None


def _check_size(text: str, layers: Layers, target: Program) -> Iterator[LintFinding]:
    compact = json.dumps(layers.data, separators=(",", ":"), ensure_ascii=False).encode()
    limit = target.limits.size
    if limit and (len(compact) > limit or len(text.encode()) > _MOST_FETCHED):
        yield _error(
            "file-too-large",
            f"Go ignores floors over about {limit // 1024} KiB of compact JSON, and fetches at "
            f"most {_MOST_FETCHED // 1024} KiB. Cut rules.",
        )


def _check_group(group: Any, layers: Layers, target: Program, custom: Collection[str]) -> Iterator[LintFinding]:
    fields = fields_of(group)
    values = dig(group, "values") or {}
    default_suffices = target.is_browser and is_number(dig(group, "default"))
    if fields is None or not isinstance(values, dict) or not ((fields and values) or default_suffices):
        yield _error("bad-group", "It needs schema.fields and one or more values, or it is discarded.")
        return

    delimiter = delimiter_of(group)
    catch_all = values.get(delimiter.join([WILDCARD] * len(fields)))
    yield from _check_fields_known(fields, layers, target, custom)
    yield from _check_server_limits(fields, len(values), target)
    yield from _check_currency(group.get("currency", layers.data.get("currency")))
    yield from _check_default(group.get("default"), catch_all)
    yield from _check_keys(list(values), fields, delimiter, target)
    yield from _check_prices(values, target, has_minimum=bool(layers.wrapper.get("floorMin")))


def _check_fields_known(
    fields: list[str], layers: Layers, target: Program, custom: Collection[str]
) -> Iterator[LintFinding]:
    if target.is_browser:
        declared = list(custom)
        tiers = layers.wrapper.get("userIds")
        if isinstance(tiers, dict):
            declared += [f"userId.{tier}" for tier in tiers]
        fate = "the browser discards the whole file, unless the page declares them"
    else:
        declared = [name for name in custom if name == BIDDER]  # Java has that field
        fate = "Go discards the group"
    unknown = [field for field in fields if field not in target.fields and field not in declared]
    yield from _listing(_error, "unknown-field", f"fields are unknown, so {fate}", unknown)


def _check_server_limits(fields: list[str], rules: int, target: Program) -> Iterator[LintFinding]:
    if target.is_browser:
        return
    for what, count, most in target.limits.exceeded_by(len(fields), rules):
        yield _error(f"too-many-{what}", f"It has {count:,} {what}. By default, servers reject a group over {most}.")
    if len(fields) >= _GO_MISRANKS_FROM:
        yield _error("precedence", "From six fields up, Go breaks ties between rules wrongly.")
    if "deviceType" in fields:
        yield _warning(
            "device-type",
            "With no user agent, only * matches deviceType in Go. Java appears to take ordinary phones for desktop.",
        )


def _check_currency(currency: Any) -> Iterator[LintFinding]:
    if currency is None:
        yield _warning("no-currency", "No currency is stated, so these floors are US dollars.")
    elif not re.fullmatch("[A-Z]{3}", str(currency)):
        yield _error("bad-currency", f"The currency {currency!r} has no rate, so floors fail. Write a code like USD.")


def _check_default(default: Any, catch_all: Any) -> Iterator[LintFinding]:
    if default is not None and not (is_number(default) and default >= 0):
        yield _error("bad-default", f"The default is {default!r}. Write a number, at least 0.")
    if default is None and catch_all is None:
        yield _warning(
            "no-catch-all", "With no default or all-wildcard rule, other traffic has no floor, even floorMin."
        )
    elif is_number(default) and is_number(catch_all) and default != catch_all:
        yield _warning("unused-default", f"The all-wildcard rule ({catch_all}) always beats the default ({default}).")


class _Part(NamedTuple):
    """The value, in lower case, that the rule with this key names for one field."""

    key: str
    field: str
    value: str


def _check_keys(keys: list[str], fields: list[str], delimiter: str, target: Program) -> Iterator[LintFinding]:
    malformed = []
    parts = []
    for key in keys:
        values = key.lower().split(delimiter)
        if len(values) == len(fields):
            parts += [
                _Part(key, field, value) for field, value in zip(fields, values, strict=True) if value != WILDCARD
            ]
        else:
            malformed.append(key)
    yield from _listing(_error, "wrong-parts", f"rules are dropped, as they need {len(fields)} parts", malformed)

    counts = Counter(key.lower() for key in keys)
    colliding = [key for key in keys if counts[key.lower()] > 1]
    yield from _listing(_error, "case-collision", "rules collide, as case is ignored", colliding)

    partial = [part.key for part in parts if WILDCARD in part.value]
    yield from _listing(_error, "partial-wildcard", "rules never match, as * stands only for a whole part", partial)

    impossible = [part.key for part in parts if WILDCARD not in part.value and not _can_occur(part, target)]
    yield from _listing(_error, "never-matches", f"rules have a value that {target.name} never sees", impossible)

    if not target.is_browser:
        yield from _check_server_values(parts)
    elif fields and fields[-1] in ("adUnitCode", "gptSlot"):
        yield from _check_dotted_names({part.value for part in parts if part.field == fields[-1]})


def _can_occur(part: _Part, target: Program) -> bool:
    """Return whether the program could ever see this value in this field."""
    patterns = {"mediaType": _MEDIA[target.name], "size": r"\d+x\d+", "domain": r"[^/:\s]+"}
    if not target.is_browser:
        patterns["deviceType"] = "phone|tablet|desktop"
    if not part.value or part.value != part.value.strip():
        return False
    return part.field not in patterns or bool(re.fullmatch(patterns[part.field], part.value))


def _check_server_values(parts: list[_Part]) -> Iterator[LintFinding]:
    countries = [part.key for part in parts if part.field == "country" and len(part.value) != len("usa")]
    yield from _listing(_warning, "country-code", "rules need three-letter countries, like usa", countries)

    video = [part.key for part in parts if part.field == "mediaType" and part.value in ("video", "video-outstream")]
    what = "rules differ for video with no placement, which is video-outstream in Go and video in Java"
    yield from _listing(_warning, "video-placement", what, video)

    instream = [part.key for part in parts if part.value == "video-instream"]
    yield from _listing(_warning, "java-only", "rules match only in Java; Go calls it video", instream)


def _check_dotted_names(slots: set[str]) -> Iterator[LintFinding]:
    """Warn of a slot such as ``top``, where another is called ``top.left``."""
    prefixes = {slot[: dot.start()] for slot in slots for dot in re.finditer(r"\.", slot)}
    what = "slots can lose their floor when auctioned with one whose name adds a dot. Put another field last, or rename"
    yield from _listing(_warning, "dotted-names", what, sorted(prefixes & slots))


def _check_prices(values: Json, target: Program, has_minimum: bool) -> Iterator[LintFinding]:
    numbers = {key: price for key, price in values.items() if is_number(price)}

    not_numbers = [key for key, price in values.items() if price is not None and key not in numbers]
    fate = "they are dropped" if target.is_browser else "Go fails to parse the file"
    yield from _listing(_error, "price-not-a-number", f"rules' prices are not numbers, so {fate}", not_numbers)

    nulls = [key for key, price in values.items() if price is None]
    what = "rules are null: no floor in the browser and Go, but the default in Java. Write a number"
    yield from _listing(_warning if target.is_browser else _error, "null-price", what, nulls)

    negative = [key for key, price in numbers.items() if price < 0]
    yield from _listing(_error, "negative-price", "rules' prices are negative", negative)

    too_fine = [key for key, price in numbers.items() if round(price, 4) != price]
    yield from _listing(_error, "too-many-decimals", "rules' prices get rounded to four decimals, perhaps up", too_fine)

    if not target.is_browser:
        zeros = [key for key, price in numbers.items() if price == 0]
        what = "rules are 0, for which Go leaves the request's own floor in force"
        if has_minimum:
            what += ", and does not apply floorMin"
        yield from _listing(_error if has_minimum else _warning, "zero-price", what, zeros)
