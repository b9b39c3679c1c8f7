"""AdMob's network report, as ``admob.v1.json`` in google-api-python-client specifies it.

The mediation report is not used. It counts a request once for each network that was asked, and includes waterfall
lines, on which floors do not act.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from http.client import HTTPException
from typing import Any

from googleapiclient import discovery
from googleapiclient.errors import HttpError
from httplib2 import HttpLib2Error

from floorwise.nightly.pull.settings import DIMENSIONS, PullSettings
from floorwise.nightly.pull.vendor import Account, Reply, Row, Span, Vendor, as_google_date

_DIMENSIONS = DIMENSIONS["admob"]
_MAX_ROWS = 100_000  # the most that a reply can hold. There are no further pages
_RETRIES = 6  # the client's waits double, and come to about a minute in all


class AdMob(Vendor):
    """An AdMob account."""

    name = "AdMob"
    scope = "https://www.googleapis.com/auth/admob.report"

    def __init__(self, settings: PullSettings) -> None:
        super().__init__(settings)
        self._account = f"accounts/{settings.account}"
        with self._explaining_errors():
            self._client = discovery.build("admob", "v1", credentials=self.credentials, static_discovery=True)

    def close(self) -> None:
        self._client.close()

    def fetch_account(self) -> Account:
        with self._explaining_errors():
            account = self._client.accounts().get(name=self._account).execute(num_retries=_RETRIES)
            return Account(account["reportingTimeZone"], account["currencyCode"])

    def fetch_days(self, span: Span, currency: str) -> Reply:
        body = {"reportSpec": self._specify_report(span, currency)}
        with self._explaining_errors():
            request = self._client.accounts().networkReport().generate(parent=self._account, body=body)
            return self._read_reply(request.execute(num_retries=_RETRIES))

    def _specify_report(self, span: Span, currency: str) -> dict[str, Any]:
        """Return a ``NetworkReportSpec``. It names no zone, so the account's own applies."""
        return {
            "dateRange": {"startDate": as_google_date(span.first), "endDate": as_google_date(span.last)},
            "dimensions": ["DATE", *(_DIMENSIONS[label] for label in self.settings.labels)],
            "metrics": ["AD_REQUESTS", "IMPRESSIONS", "ESTIMATED_EARNINGS"],
            "dimensionFilters": [
                {"dimension": _DIMENSIONS[label], "matchesAny": {"values": values}}
                for label, values in self.settings.filters.items()
            ],
            "localizationSettings": {"currencyCode": currency},
            "maxReportRows": _MAX_ROWS,
        }

    def _read_reply(self, messages: list[dict[str, Any]]) -> Reply:
        """Read a stream of a header, rows and a footer."""
        if "footer" not in messages[-1]:  # the stream broke off, though its status said that all was well
            raise self.unreadable()
        footer = messages[-1]["footer"]
        rows = [self._read_row(message["row"]) for message in messages if "row" in message]

        # The specification warns that the footer's count may differ from the rows even of a whole reply.
        row_count = max(len(rows), int(footer.get("matchingRowCount", 0)))
        warnings = footer.get("warnings", [])
        others = [warning for warning in warnings if warning.get("type") != "DATA_DELAYED"]
        return Reply(
            rows,
            is_cut=row_count >= _MAX_ROWS,
            is_delayed=len(others) < len(warnings),
            warnings=[self.quote(warning.get("description") or warning.get("type", "")) for warning in others],
        )

    def _read_row(self, row: dict[str, Any]) -> Row:
        dimensions = row["dimensionValues"]
        cell = {label: dimensions.get(_DIMENSIONS[label], {}) for label in self.settings.labels}

        def total(metric: str, kind: str) -> int | None:
            value = row.get("metricValues", {}).get(metric)
            return int(value[kind]) if value else None

        return Row(
            day=date.fromisoformat(dimensions["DATE"]["value"]),
            labels={label: dimension.get("value", "") for label, dimension in cell.items()},
            names={label: dimension.get("displayLabel", "") for label, dimension in cell.items()},
            requests=total("AD_REQUESTS", "integerValue"),
            impressions=total("IMPRESSIONS", "integerValue"),
            revenue_micros=total("ESTIMATED_EARNINGS", "microsValue"),
        )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        with self.explaining_shared_errors():
            try:
                yield
            except HttpError as error:
                raise self.refusal(error.status_code, error.reason) from None
            except (HttpLib2Error, HTTPException):
                raise self.unreachable() from None
