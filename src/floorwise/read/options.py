"""How to read a log: the options that the command line, a settings file and ``read_log`` share."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, BeforeValidator, ByteSize, ConfigDict, Field, InstanceOf, field_validator

from floorwise.auction.increments import increments
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.mechanisms import MECHANISMS, mechanism_named
from floorwise.core.errors import InputError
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


def _split(value: Any) -> Any:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


def _path(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Names = Annotated[list[str] | None, BeforeValidator(_split)]


class LogOptions(BaseModel):
    """Every option for reading a log. The descriptions are the command line's help."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    auction: InstanceOf[Mechanism] | str | None = Field(
        None, description="second-price, first-price, position or ascending. Never guessed."
    )
    format: Literal["table", "prebid-js", "prebid-server", "openrtb", "gam"] | None = Field(
        None, description="table, prebid-js, prebid-server, openrtb or gam. Detected where certain."
    )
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
    weight: str | None = Field(None, description="The column of how many auctions each stands for.")
    arm: str | None = Field(None, description="The column of each auction's experiment arm.")
    revenue: str | None = Field(None, description="The column of each auction's booked revenue.")
    deal: str | None = Field(None, description="The column that marks a deal's bids.")
    deals: Literal["leave-out", "keep"] = Field("leave-out", description="leave-out or keep: what to do with deals.")
    currency_column: str | None = Field(None, description="The column of each row's currency.")
    currency: str | None = Field(None, description="The currency of the results, such as USD.")
    rate: dict[str, Annotated[float, Field(gt=0)]] = Field(
        default_factory=dict, description="Another currency's worth, such as EUR=1.08. Repeatable."
    )
    price_unit: PriceUnit | None = Field(
        None, description="cpm, micros (of a CPM), impression, impression-micros, or item."
    )
    features: Names = Field(None, description="Columns A,B known before the auction. Default: all that can be.")
    exclude: Names = Field(None, description="Columns A,B that are not features.")
    categorical: Names = Field(None, description="Columns A,B whose numbers are codes.")
    increment: float | str = Field(
        0.0, description="What a winner pays above the second bid: 0.01, 5%, or a ladder such as 0:1,100:5."
    )
    winner: Literal["highest", "lowest"] | None = Field(
        None, description="highest (the default), or lowest for a buyer's tenders."
    )
    lower_limit: str | None = Field(None, description="In tenders, the column under which a bid is void, or none.")
    per_buyer: Literal["lazy", "eager"] | None = Field(
        None, description="lazy or eager: learn a reserve for each bidder."
    )
    slots: Annotated[list[float] | None, BeforeValidator(_split)] = Field(
        None, description="The slots' click weights, best first, such as 1,0.55,0.3."
    )
    quality: str | None = Field(None, description="The column of each ad's click rate. Default: all alike.")
    slot_count: str | None = Field(None, description="The column of how many slots each auction has. Default: all.")
    reserve_on: Literal["bid", "score"] | None = Field(
        None, description="bid (the default) or score: what a position auction's reserve applies to."
    )
    pricing: Literal["next", "own"] | None = Field(
        None, description="next (the default) or own: whose bid sets a slot's price."
    )
    clicks: str | None = Field(None, description="The column of each ad's clicks, from which to estimate slot weights.")
    rivals: Literal["hidden", "known"] = Field(
        "hidden", description="hidden or known: whether first-price bidders see how many rivals they have."
    )
    auction_span: str | None = Field(
        None, description="How long an auction can last, such as 7d. Default: it ends with its day."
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
    memory_limit: Annotated[ByteSize, Field(ge=10**6)] = Field(
        ByteSize(4 * 10**9), description="The memory for data, such as 2GB. Past it, work spills to disk. Default: 4GB."
    )
    engine: Literal["local", "spark"] = Field("local", description="local or spark.")

    @property
    def mechanism(self) -> Mechanism | None:
        """The auction's rules, if they are stated."""
        if self.auction is None and self.winner == "lowest":
            raise InputError(
                "missing-auction-type", "--winner lowest also needs --auction first-price or second-price."
            )
        return mechanism_named(self.auction, dict(self)) if isinstance(self.auction, str) else self.auction

    def remembering(self, auction: str, stored: Mapping[str, Any]) -> LogOptions:
        """Return the options, with those that are unset as a model of the same kind of auction had them."""
        if self.auction != auction:
            return self
        unset = {name: value for name, value in stored.items() if name not in self.model_fields_set}
        return self.model_copy(update=unset)

    @field_validator("increment")
    @classmethod
    def _step(cls, value: float | str) -> float | str:
        increments(value, np.zeros(0))
        return value if isinstance(value, str) and ("%" in value or ":" in value) else float(value)

    @field_validator("slots")
    @classmethod
    def _falling(cls, value: list[float] | None) -> list[float] | None:
        if value is not None and not (value and value[-1] > 0 and value == sorted(value, reverse=True)):
            raise ValueError("the weights must be above 0 and must not rise. List the best slot first, like 1,0.55,0.3")
        return value

    @field_validator("auction", mode="before")
    @classmethod
    def _known(cls, value: Any) -> Any:
        if not (value is None or isinstance(value, Mechanism) or value in list(MECHANISMS)):
            raise ValueError(f"it should be one of {', '.join(MECHANISMS)}")
        return value

    @field_validator("currency")
    @classmethod
    def _upper(cls, value: str | None) -> str | None:
        return value.strip().upper() if value else None

    @field_validator("rate", mode="before")
    @classmethod
    def _rates(cls, value: Any) -> Any:
        if isinstance(value, str | list | tuple):
            pairs = _split(value if isinstance(value, str) else ",".join(map(str, value)))
            if not all("=" in pair for pair in pairs):
                raise ValueError("write it like EUR=1.08")
            value = dict(pair.split("=", 1) for pair in pairs)
        return {str(code).strip().upper(): rate for code, rate in value.items()} if isinstance(value, dict) else value


def log_options(given: dict[str, Any], settings: PathLike | None = None) -> LogOptions:
    """Validate the options. Those ``given``, unless None, win over the TOML file ``settings``."""
    stored = {} if settings is None else read_toml(settings)
    stored = stored["log"] if isinstance(stored.get("log"), dict) else stored  # the nightly job's file serves too
    chosen = {name: value for name, value in given.items() if value is not None}
    return validated(LogOptions, stored | chosen, settings, chosen)
