"""The table ``[pull]`` of the nightly job's settings."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator

from floorwise.read.files.caps import MOST_REPORT_DAYS

#: Each vendor's dimension for each label. It is an id or a code wherever a name could be edited.
DIMENSIONS = {
    "admob": {"ad_unit": "AD_UNIT", "app": "APP", "country": "COUNTRY", "format": "FORMAT", "platform": "PLATFORM"},
    "ad-manager": {
        "ad_unit": "AD_UNIT_ID",
        "app": "MOBILE_APP_ID",
        "country": "COUNTRY_CODE",
        "device": "DEVICE_CATEGORY_NAME",
        "format": "INVENTORY_FORMAT_NAME",
        "site": "SITE",
    },
}

_AD_MANAGER_ID = "[0-9]{1,18}"  # fits a signed integer of 64 bits


def _as_text(value: Any) -> Any:
    """Let an id be written without quotes."""
    return str(value) if type(value) is int else value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int) else value


_Text = Annotated[str, Field(min_length=1), BeforeValidator(_as_text)]
_Texts = Annotated[list[_Text], Field(min_length=1), BeforeValidator(_as_list)]


class PullSettings(BaseModel):
    """The table ``[pull]``."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, strict=True)

    source: Literal["admob", "ad-manager"] = Field(description="Where to fetch the report: admob or ad-manager.")
    account: _Text = Field(description="AdMob's publisher id, like pub-1234567890123456, or Ad Manager's network code.")
    labels: _Texts = Field(["ad_unit", "country"], description="The labels to split the report by.")
    filters: dict[str, _Texts] = Field(
        {}, description='The values to keep of any label, like { country = ["US", "DE"] }. Default: all.'
    )
    first_days: int = Field(28, ge=1, le=MOST_REPORT_DAYS, description="How many days to fetch the first time.")

    @field_validator("account")
    @classmethod
    def _check_account(cls, account: str, info: ValidationInfo) -> str:
        source = info.data.get("source")
        if source == "admob" and not re.fullmatch("pub-[0-9]+", account):
            raise ValueError("write the publisher id, like pub-1234567890123456")
        if source == "ad-manager" and not re.fullmatch(_AD_MANAGER_ID, account):
            raise ValueError("write the network code, like 12345678")
        return account

    @field_validator("labels")
    @classmethod
    def _check_labels(cls, labels: list[str], info: ValidationInfo) -> list[str]:
        _check_known(labels, info.data.get("source"))
        if len(set(labels)) < len(labels):
            raise ValueError("name each label once")
        return labels

    @field_validator("filters")
    @classmethod
    def _check_filters(cls, filters: dict[str, list[str]], info: ValidationInfo) -> dict[str, list[str]]:
        source = info.data.get("source")
        _check_known(filters, source)
        if source == "ad-manager" and not all(re.fullmatch(_AD_MANAGER_ID, id_) for id_ in filters.get("ad_unit", ())):
            raise ValueError("name each ad unit by its id, which is a number")
        return filters


def _check_known(labels: Collection[str], source: str | None) -> None:
    """Refuse a label that the vendor lacks. ``source`` is None if that setting was itself refused."""
    if source is None:
        return
    unknown = [label for label in labels if label not in DIMENSIONS[source]]
    if unknown:
        raise ValueError(f"{source} has no label {unknown[0]!r}. There are: {', '.join(DIMENSIONS[source])}")


def log_options_for(settings: PullSettings) -> dict[str, Any]:
    """Return the options of the table ``[log]`` with which the job reads the fetched files.

    The labels are named as features, so that the reader need not guess. None of them splits one request in several.
    In AdMob, an ad unit with no floor runs on Google's optimized ones.
    """
    baseline = "as-it-was" if settings.source == "admob" else "no-floor"
    return {"requests": "requests", "features": list(settings.labels), "baseline": baseline}
