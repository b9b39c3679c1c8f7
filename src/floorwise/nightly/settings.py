"""The nightly job's settings file."""

from __future__ import annotations

import os
from collections.abc import Collection
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, InstanceOf

from floorwise.core.callers import Caller, keys_of
from floorwise.core.choices import ChoiceName
from floorwise.core.dates import seconds
from floorwise.core.errors import InputError, Notice
from floorwise.core.names import as_field_map
from floorwise.core.prices import PriceMenu
from floorwise.core.records import Price
from floorwise.nightly.pull.settings import PullSettings, log_options_for
from floorwise.policy.seller import Seller, SellerOptions
from floorwise.read.files.settings import read_toml, validated
from floorwise.read.options import GROUP_OF, LogOptions, Names, log_options, sorted_options
from floorwise.read.sources.paths import is_local


def _check_span(text: str) -> str:
    try:
        seconds(text, "")
    except InputError:
        raise ValueError("write a number and a unit, like 12h or 7d") from None
    return text


def _check_zone(name: str) -> str:
    if name not in available_timezones():
        raise ValueError("no time zone has that name. Write it like Europe/Berlin")
    return name


def _check_local(folder: str) -> str:
    if not is_local(folder):
        raise ValueError("this cannot be a URL. Name a folder on this machine")
    return folder


def _normalise_days(changes: dict[str, float]) -> dict[str, float]:
    return {date.fromisoformat(day).isoformat(): factor for day, factor in changes.items()}


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _parse_field_map(value: Any) -> Any:
    return as_field_map(value) if isinstance(value, str | list) else value


_STRICT = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, strict=True)

Span = Annotated[str, AfterValidator(_check_span)]
Zone = Annotated[str, AfterValidator(_check_zone)]
Name = Annotated[str, Field(min_length=1, max_length=4000, pattern=r"^[^\x00]*$")]
LocalFolder = Annotated[Name, AfterValidator(_check_local)]


class ReportSettings(BaseModel):
    """The table ``[revenue]``.

    A report with a row for each day, ad unit and arm, or a log with one for each impression.
    """

    model_config = _STRICT

    files: str = Field(description="The report: a file, folder or pattern.")
    day: str | None = Field(None, description="Its column of days or times. Default: a usual heading.")
    arm: str | None = Field(None, description="Its column of the arm, or of key-values. Default: a usual heading.")
    revenue: str | None = Field(
        None, description="Its column of money, in the log's currency. Default: a usual heading."
    )
    micros: bool | None = Field(None, description="Whether that money is in millionths. Default: as its heading shows.")
    ad_unit: str | None = Field(None, description="Its column of ad units, if it has one.")
    utc_offset: float = Field(0.0, ge=-14, le=14, description="The hours by which its days are ahead of UTC.")
    time_zone: Zone | None = Field(
        None, description="In place of that, the zone of its days, such as America/New_York."
    )


class PushSettings(BaseModel):
    """The table ``[push]``."""

    model_config = _STRICT

    command: list[Name] = Field(
        min_length=1, description='Your program and its arguments, like ["python", "set_floors.py"]. No shell is used.'
    )
    timeout: Span = Field("10m", description="How long it may take.")


class ServerSettings(BaseModel):
    """The table ``[serve]``."""

    model_config = _STRICT

    host: str = Field("127.0.0.1", description="The address to listen on.")
    port: int = Field(8080, ge=0, le=65_535, description="The port. With 0, the system picks one.")
    origins: Annotated[list[str], BeforeValidator(_as_list)] = Field(
        [], description="The sites that may post events, such as https://www.example.com. Default: none."
    )
    events: LocalFolder | None = Field(
        None, description="The folder for events. Default: that of the first of the logs."
    )
    rotate: Span = Field("10m", description="How often collected events become a file that the job reads.")
    max_event_bytes: int = Field(1 << 18, ge=1000, le=1 << 24, description="The largest post.")
    max_rate: int = Field(1000, ge=1, description="The events a second from one address. Each ad unit counts as one.")
    cache: Span = Field("10m", description="How long others may keep the floors file.")
    wait: Span = Field("0.2s", description="How long a page's first auction may wait for the floors.")
    sample: float = Field(1.0, ge=0.001, le=1, description="The share of page views that post their auctions.")
    keep: Span | None = Field(None, description="How long to keep collected events. Default: for ever.")
    proxies: Annotated[list[str], BeforeValidator(_as_list)] = Field(
        ["127.0.0.1"], description="The addresses of the proxies whose X-Forwarded-For is believed."
    )


NO_ORIGINS = Notice("no-origins", "No site may post events yet. List yours in [serve] origins.")


class Settings(BaseModel):
    """Every setting. Paths are relative to the file's folder."""

    model_config = _STRICT

    logs: Annotated[list[Name], BeforeValidator(_as_list)] = Field(description="The logs: files, folders or patterns.")
    live: Name = Field(description="The floors file that your auctions run on: a path, or a URL in an object store.")
    target: Literal["prebid-js", "prebid-server", "gam", "csv"] = Field(
        description="prebid-js, prebid-server, gam or csv."
    )
    state: LocalFolder = Field(
        "floorwise-state", description="The folder for the job's state, diffs and earlier files."
    )
    report: Name | None = Field(None, description="Where to write each night's HTML report.")
    window: Span = Field("7d", description="How far back to read, and how long a live test may run.")
    half_life: Span = Field("3d", description="The age at which an auction counts half.")
    max_change: float = Field(0.2, gt=0, le=1, description="How far any floor may move in a day.")
    calendar: Annotated[dict[str, Annotated[float, Field(gt=0)]], AfterValidator(_normalise_days)] = Field(
        {}, description="What all prices are expected to be multiplied by from each day on, like { 2027-01-01 = 0.7 }."
    )
    explore: float | None = Field(
        None,
        ge=0.01,
        le=0.5,
        description="The share of traffic that runs with no floor, or of a report's cells that run as before the job.",
    )
    max_loss: float = Field(0.02, gt=0, le=1, description="What a live test may lose if nobody reacts.")
    max_age: Span = Field("2d", description="Logs whose last auction is older are stale.")
    min_volume: float = Field(0.4, ge=0, le=1, description="The least share of a usual day's auctions.")
    max_price_shift: float = Field(5.0, gt=1, description="The factor by which typical bids may move overnight.")
    no_other_floors: bool = Field(
        False, description="Set it to true if no floor runs but those in the logs and the live file."
    )
    cadence: Span = Field("1d", description="For a report of totals: how often floors may change.")
    max_changes: int | None = Field(
        None, ge=1, description="For a report of totals: the most floors to change at once."
    )
    time_zone: Zone | None = Field(
        None, description="For a report of totals: the zone of its days. Default: the one that it names, or UTC."
    )
    groups: list[Annotated[list[str], Field(min_length=1)]] = Field(
        [], description='For a report of totals: labels that share a floor, like [["US", "CA"], ["DE", "AT"]].'
    )
    floor_history: Name | None = Field(None, description="As in fit, for the days before the job began.")
    choose: ChoiceName = Field("most", description="As in fit: careful, balanced or most.")
    fields: Names = Field(None, description="As in fit.")
    max_rules: int = Field(100, ge=1, description="How many rules, the catch-all included.")
    price_step: Price | None = Field(None, description="As in fit.")
    price_ladder: list[Price] | None = Field(None, description="As in fit.")
    field_map: Annotated[dict[str, str], BeforeValidator(_parse_field_map)] = Field({}, description="As in fit.")
    custom_fields: Names = Field(None, description="As in fit.")
    unsold_value: Price | None = Field(None, description="As in fit.")
    unsold_value_column: str | None = Field(None, description="As in fit.")
    min_sell_rate: float | None = Field(None, ge=0, le=1, description="As in fit.")
    min_click_share: float | None = Field(None, ge=0, le=1, description="As in fit.")
    sell_rate_by: str | None = Field(None, description="As in fit.")
    min_floor: Price | Name | None = Field(None, description="As in fit.")
    max_floor: Price | Name | None = Field(None, description="As in fit.")
    commission_column: str | None = Field(None, description="As in fit.")
    log: InstanceOf[LogOptions] = Field(
        default_factory=partial(log_options, {}), description="A table of the options for reading a log."
    )
    revenue: ReportSettings | None = Field(None, description="A table that names the ad server's revenue report.")
    pull: PullSettings | None = Field(None, description="A table that has the job fetch a report of totals itself.")
    push: PushSettings | None = Field(
        None, description="For a report of totals: a table for the command that sets floors."
    )
    serve: ServerSettings = Field(ServerSettings.model_validate({}), description="A table of the server's settings.")

    @property
    def reads_a_report(self) -> bool:
        """Whether the logs are a report of totals, and not of bids."""
        return bool(self.log.columns.requests)

    @property
    def menu(self) -> PriceMenu:
        """The prices that the job may publish, whatever its range."""
        return PriceMenu(self.price_step, self.price_ladder)

    @property
    def seller_options(self) -> dict[str, Any]:
        """The seller's terms as they are written."""
        return {name: value for name, value in self if name in SellerOptions.__annotations__}

    @property
    def seller(self) -> Seller:
        """The seller's terms. Any file of limits must have been loaded by ``with_limits_loaded``."""
        return Seller.of(**self.seller_options)


#: What a message calls the job, where it starts a sentence.
JOB_NAME = "The nightly job"
#: The defaults that differ for a report of totals, which teaches far less in a day and may come late.
_REPORT_DEFAULTS = {"window": "120d", "half_life": "42d", "max_age": "4d"}
#: The settings that only a report of totals takes.
_ONLY_FOR_REPORTS = {"cadence", "max_changes", "floor_history", "time_zone", "groups", "pull", "push"}
#: The settings that are paths when they are text. A limit on floors may also be a number.
_PATHS = ("live", "state", "report", "floor_history", "min_floor", "max_floor")
#: The schema of each table of the file but ``[log]``, whose options have several.
SCHEMAS: dict[str, type[BaseModel]] = {
    "revenue": ReportSettings,
    "pull": PullSettings,
    "push": PushSettings,
    "serve": ServerSettings,
}
#: The settings that belong in each table.
_TABLES: dict[str, Collection[str]] = {"log": GROUP_OF} | {name: own.model_fields for name, own in SCHEMAS.items()}
#: How the job's messages name options. The flags of ``run`` itself stay as they are.
SETTINGS_FILE = Caller(keys_of(Settings.model_fields) | keys_of(GROUP_OF, "log"))


def read_settings(path: Path) -> Settings:
    """Read the file, and resolve its paths."""
    return with_paths_resolved(validate_settings(read_toml(path), f"{path}: "), path)


def with_paths_resolved(settings: Settings, path: Path) -> Settings:
    """Return the settings of the file at ``path``, with their paths as seen from the working folder."""

    def resolved(name: str) -> str:
        return name if "://" in name else str(path.parent / os.path.expanduser(name))  # noqa: PTH111

    changes: dict[str, Any] = {"logs": [resolved(name) for name in settings.logs]}
    for name in _PATHS:
        value = getattr(settings, name)
        if isinstance(value, str):
            changes[name] = resolved(value)

    if settings.log.files.rejects:
        changes["log"] = settings.log.changed(rejects=resolved(settings.log.files.rejects))
    if settings.serve.events:
        changes["serve"] = settings.serve.model_copy(update={"events": resolved(settings.serve.events)})
    if settings.revenue:
        changes["revenue"] = settings.revenue.model_copy(update={"files": resolved(settings.revenue.files)})
    return settings.model_copy(update=changes)


def validate_settings(stored: dict[str, Any], prefix: str) -> Settings:
    """Return the settings that a file holds. An error's message starts with ``prefix``, and names the setting."""
    _check_layout(stored, prefix)

    checked = dict(stored)
    for table, schema in SCHEMAS.items():
        if table in stored:
            checked[table] = validated(schema, stored[table], f"{prefix}[{table}] ")
    for_fetched_files = log_options_for(checked["pull"]) if "pull" in stored else {}
    checked["log"] = sorted_options(for_fetched_files | stored.get("log", {}), f"{prefix}[log] ")

    reads_totals = checked["log"].columns.requests
    report_settings = stored.keys() & _ONLY_FOR_REPORTS
    if reads_totals:
        if "no_other_floors" in stored:
            raise InputError("bad-option", f"{prefix}no_other_floors is for logs of bids. Remove it.")
        checked = _REPORT_DEFAULTS | checked
    elif report_settings:
        raise InputError("bad-option", f"{prefix}{min(report_settings)} is for a report of totals. Set [log] requests.")

    settings = validated(Settings, checked, prefix)
    if settings.pull and not _is_one_folder(settings.logs):
        raise InputError("bad-option", f'{prefix}with [pull], logs must be one local folder, like logs = "reports".')
    if settings.revenue and settings.revenue.time_zone and "utc_offset" in settings.revenue.model_fields_set:
        raise InputError("bad-option", f"{prefix}[revenue] has both utc_offset and time_zone. Remove one.")
    needed = seconds(settings.window, "") + seconds(settings.max_age, "")
    if settings.serve.keep and seconds(settings.serve.keep, "") < needed:
        raise InputError("bad-option", f"{prefix}[serve] keep is shorter than window and max_age together. Raise it.")
    return settings


def _is_one_folder(logs: list[str]) -> bool:
    """Return whether these can name one local folder, which need not exist yet."""
    return len(logs) == 1 and is_local(logs[0]) and not set(logs[0]) & set("*?[")


def _check_layout(stored: dict[str, Any], prefix: str) -> None:
    """Refuse a setting that stands outside its table, and a table that is written as one value."""
    for name in stored.keys() - Settings.model_fields.keys():
        for table, names in _TABLES.items():
            if name in names:
                raise InputError("bad-option", f"{prefix}{name} is not an option. It belongs under [{table}].")
    for table in _TABLES.keys() & stored.keys():
        if not isinstance(stored[table], dict):
            raise InputError("bad-option", f"{prefix}{table} is {stored[table]!r}. Write it as a table: [{table}].")
