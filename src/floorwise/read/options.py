"""How to read a log: the options that the command line, a settings file and ``read_log`` share."""

from __future__ import annotations

import math
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, field_validator

from floorwise.auction.mechanism import Mechanism
from floorwise.auction.mechanisms import RuleOptions, mechanism_of
from floorwise.core.errors import InputError, suggestion
from floorwise.core.names import split_names
from floorwise.core.numbers import plain_float
from floorwise.core.outputs import PathLike
from floorwise.read.files.settings import read_toml, validated

PriceUnit = Literal["cpm", "micros", "impression", "impression-micros", "item"]

#: For each unit that a log may use: the unit of the results, and how many of the log's make one.
PRICE_UNITS: dict[str | None, tuple[str | None, float]] = {
    None: (None, 1.0),
    "item": ("item", 1.0),
    "cpm": ("cpm", 1.0),
    "micros": ("cpm", 1e6),
    "impression": ("cpm", 1e-3),
    "impression-micros": ("cpm", 1e3),
}
#: The options that say how a log is written, and that also hold for the files that come with it.
SPELLING = ("encoding", "decimal", "date_order")
OVERWRITE_HELP = "Let an output replace a file of another kind."


def _path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _known_encoding(name: str | None) -> str | None:
    try:
        "a".encode(name or "utf-8")
    except LookupError:
        raise ValueError("no encoding has that name. Write it like utf-8, windows-1251 or cp932") from None
    return name


def _pairs(value: Any) -> Any:
    if not isinstance(value, str | list | tuple):
        return value
    pairs = [
        pair.rpartition("=") for pair in split_names(value if isinstance(value, str) else ",".join(map(str, value)))
    ]
    if not all(sign for _, sign, _ in pairs):
        raise ValueError("write each with an equals sign, like EUR=1.08 or DQ=disqualified")
    return {name.strip(): stated.strip() for name, _, stated in pairs}


Names = Annotated[list[str] | None, BeforeValidator(split_names)]


class _Group(BaseModel):
    """Options with one purpose. Their descriptions are the command line's help."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class ColumnOptions(_Group):
    """Which column is what."""

    auction_id: Names = Field(None, description="The column, or columns A,B, that identify an auction.")
    bid: str | None = Field(None, description="The bid column, with one row per bid.")
    bids: Names = Field(None, description="With one row per auction: a column that lists its bids, or columns A,B,C.")
    bidder: str | None = Field(None, description="The bidder column. The top two come from distinct bidders.")
    top: str | None = Field(None, description="The top bid column, with one row per auction.")
    second: str | None = Field(None, description="The second bid column, with one row per auction.")
    time: str | None = Field(None, description="The time column.")
    floor: str | None = Field(None, description="The column of floors that were in force, or none.")
    won: str | None = Field(None, description="The column that shows which bids won, or none.")
    paid: str | None = Field(None, description="The column of prices paid, or none.")
    weight: str | float | None = Field(None, description="How many auctions each stands for: a number, or a column.")
    arm: str | None = Field(None, description="The column of each auction's experiment arm.")
    revenue: str | None = Field(None, description="The column of each auction's booked revenue.")
    strategy: str | None = Field(
        None, description="How bidders set their bids: fixed, budget, throttle, target or volume, or a column of those."
    )
    budget: str | None = Field(None, description="The column of each bidder's daily budget, or none.")
    requests: str | None = Field(None, description="In a report of totals: the column of each row's requests.")
    impressions: str | None = Field(None, description="In a report of totals: the column of each row's impressions.")
    per: str | None = Field(
        None,
        description="In a report of totals: a count that floors cannot move, such as active users, to judge money by.",
    )
    baseline: Literal["as-it-was", "no-floor"] | None = Field(
        None,
        description="In a report of totals: as-it-was if a cell with no floor runs on the vendor's own floors, as in "
        "AdMob, or else no-floor. Default: as its headings suggest.",
    )
    status: str | None = Field(None, description="The column of what became of each bid or lot, or none.")
    status_map: Annotated[dict[str, str], BeforeValidator(_pairs)] = Field(
        default_factory=dict, description='What unusual statuses mean, such as "Bid to=unsold,DQ=disqualified".'
    )
    where: str | None = Field(None, description="The auctions to keep, as a condition in SQL on all their rows.")
    deal: str | None = Field(None, description="The column that marks a deal's bids.")
    deals: Literal["leave-out", "keep"] | None = Field(
        None, description="leave-out (the default) or keep: what to do with deals."
    )
    auction_span: str | None = Field(
        None, description="How far apart one auction's bids can lie, such as 7d. Default: what the log shows."
    )

    @property
    def are_of_a_report(self) -> bool:
        """Whether they say that the source is a report of totals."""
        return bool(self.requests or self.per or self.baseline)

    @field_validator("weight")
    @classmethod
    def _number_or_name(cls, value: str | float | None) -> str | float | None:
        number = plain_float(value) if isinstance(value, str) else value
        if number is not None and not 0 < number < math.inf:
            raise ValueError("a weight must be above 0")
        return value if number is None else number


class MoneyOptions(_Group):
    """What prices are in."""

    currency: str | None = Field(None, description="The currency of the results, such as USD.")
    currency_column: str | None = Field(None, description="The column of each row's currency.")
    rate: dict[str, Annotated[float, Field(gt=0)]] = Field(
        default_factory=dict, description="Another currency's worth, such as EUR=1.08. Repeatable."
    )
    price_unit: PriceUnit | None = Field(
        None, description="cpm, micros (of a CPM), impression, impression-micros, or item."
    )

    @field_validator("currency")
    @classmethod
    def _upper(cls, value: str | None) -> str | None:
        return value.strip().upper() if value else None

    @field_validator("rate", mode="before")
    @classmethod
    def _rates(cls, value: Any) -> Any:
        value = _pairs(value)
        return {str(code).strip().upper(): rate for code, rate in value.items()} if isinstance(value, dict) else value


class InputOptions(_Group):
    """What floors may depend on."""

    features: Names = Field(None, description="Columns A,B known before the auction. Default: all that can be.")
    exclude: Names = Field(None, description="Columns A,B that are not features.")
    categorical: Names = Field(None, description="Columns A,B whose numbers are codes.")


class FileOptions(_Group):
    """How the files are written, and where rejected rows go."""

    format: Literal["table", "prebid-js", "prebid-server", "openrtb", "gam", "ocds"] | None = Field(
        None, description="table, prebid-js, prebid-server, openrtb, gam or ocds. Detected where certain."
    )
    encoding: Annotated[str | None, AfterValidator(_known_encoding)] = Field(
        None, description="The encoding of text files, such as utf-8 or windows-1250. Default: detected."
    )
    decimal: Literal["point", "comma"] | None = Field(None, description="point or comma, if 1,234 is unclear.")
    date_order: Literal["dmy", "mdy"] | None = Field(None, description="dmy or mdy, if 03/04/2026 is unclear.")
    columns: Names = Field(None, description="The names A,B,C of the columns, for a file with no header.")
    table: str | None = Field(None, description="With a database URL: the table to read.")
    query: str | None = Field(None, description="With a database URL: the query whose rows to read.")
    sheet: str | None = Field(None, description="The sheet of an xlsx file, if several have data.")
    rejects: Annotated[str | None, BeforeValidator(_path)] = Field(
        None, description="Where to write the rows left out, with reasons."
    )
    overwrite: bool = Field(False, description=OVERWRITE_HELP)

    @property
    def spelling(self) -> dict[str, str]:
        """What the user has said of how text, numbers and dates are written."""
        return self.model_dump(include=set(SPELLING), exclude_none=True)


class Resources(_Group):
    """What the work may use."""

    memory_limit: Annotated[ByteSize, Field(ge=10**6)] = Field(
        ByteSize(4 * 10**9), description="The memory for data, such as 2GB. Past it, work spills to disk. Default: 4GB."
    )
    engine: Literal["local", "spark"] = Field("local", description="local or spark.")


#: Each part of ``LogOptions``, and what checks its options.
OPTION_GROUPS: dict[str, type[BaseModel]] = {
    "rules": RuleOptions,
    "columns": ColumnOptions,
    "money": MoneyOptions,
    "inputs": InputOptions,
    "files": FileOptions,
    "resources": Resources,
}
#: The part that each option belongs to.
GROUP_OF = {name: group for group, schema in OPTION_GROUPS.items() for name in schema.model_fields}


@dataclass(frozen=True)
class LogOptions:
    """Every option for reading a log, by purpose. Users give them as one flat list, which ``log_options`` sorts.

    Attributes
    ----------
    rules : dict
        The options that state the auction's rules. Each mechanism declares its own.
    """

    rules: Mapping[str, Any]
    columns: ColumnOptions
    money: MoneyOptions
    inputs: InputOptions
    files: FileOptions
    resources: Resources

    @property
    def mechanism(self) -> Mechanism | None:
        """The auction's rules, if they are stated."""
        return mechanism_of(self.rules)

    @property
    def given(self) -> dict[str, Any]:
        """The options that differ from their defaults, as a flat list."""
        options = dict(self.rules)
        for group in (self.columns, self.money, self.inputs, self.files, self.resources):
            options |= group.model_dump(exclude_defaults=True)
        return options

    @property
    def given_texts(self) -> list[str]:
        """Each text that an option was given, which may be the name of a column."""
        values = (value if isinstance(value, list) else [value] for value in self.given.values())
        return [item for items in values for item in items if isinstance(item, str)]

    def changed(self, **options: Any) -> LogOptions:
        """Return these options with some replaced. None brings back the default."""
        return log_options(self.given | options)

    def with_defaults(self, **options: Any) -> LogOptions:
        """Return these options, with those that the user left unset filled in."""
        return log_options(options | self.given)


def log_options(given: Mapping[str, Any], settings: PathLike | None = None) -> LogOptions:
    """Check and sort the options. Those ``given``, unless None, win over the TOML file ``settings``."""
    stored = {} if settings is None else read_toml(settings)
    if isinstance(stored.get("log"), dict):  # the nightly job's file serves too
        stored = stored["log"]
    flags = {name: value for name, value in given.items() if value is not None}
    return sorted_options(stored | flags, f"{settings}: ", flags)


def sorted_options(options: Mapping[str, Any], place: str, flags: Collection[str] = ()) -> LogOptions:
    """Sort options by purpose. An error names an option after ``place``, unless it is among the ``flags``."""
    unknown = [name for name in options if name not in GROUP_OF]
    if unknown:
        name = unknown[0]
        written = f"{name}=" if name in flags else f"{place}{name}"  # the command line refuses an unknown flag itself
        raise InputError("bad-option", f"{written} is not an option. {suggestion(name, GROUP_OF)}")
    groups: dict[str, Any] = {}
    for group, schema in OPTION_GROUPS.items():
        own = {name: value for name, value in options.items() if GROUP_OF[name] == group}
        groups[group] = validated(schema, own, place, flags)
    rules = {name: value for name, value in groups.pop("rules") if value is not None}
    return LogOptions(rules, **groups)
