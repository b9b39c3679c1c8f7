"""Ad Manager's historical report, as ``report_definition.py`` in google-ads-admanager specifies it.

A report is created, run and polled, and its rows are then read in pages.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from typing import Any

from google.ads import admanager_v1
from google.api_core.exceptions import GoogleAPICallError, RetryError
from google.api_core.retry import Retry
from google.protobuf.json_format import ParseError

from floorwise.core.errors import InputError
from floorwise.nightly.pull.settings import DIMENSIONS, PullSettings
from floorwise.nightly.pull.vendor import Account, Reply, Row, Span, Vendor, as_google_date

_DIMENSIONS = DIMENSIONS["ad-manager"]
#: The dimension with the name for display, for each label whose values are ids.
_NAME_DIMENSIONS = {"ad_unit": "AD_UNIT_NAME", "app": "MOBILE_APP_NAME"}
#: Ad Exchange's alone, since the network's totals include line items on which pricing rules do not act.
_METRICS = ("AD_EXCHANGE_TOTAL_REQUESTS", "AD_EXCHANGE_IMPRESSIONS", "AD_EXCHANGE_REVENUE")
_PAGE_ROWS = 10_000  # the most that a page can hold
_MICROS = 1_000_000

#: The client neither retries nor times out unless it is told to. By default, ``Retry`` takes quota errors, passing
#: faults of the server and lost connections.
_RETRY = Retry(timeout=120)
_CALL_SECONDS = 120
_REPORT_SECONDS = 1800


class AdManager(Vendor):
    """An Ad Manager network."""

    name = "Ad Manager"
    scope = "https://www.googleapis.com/auth/admanager"  # not the one for reading, since a report has to be created

    def __init__(self, settings: PullSettings) -> None:
        super().__init__(settings)
        self._network = f"networks/{settings.account}"
        self._named = [label for label in settings.labels if label in _NAME_DIMENSIONS]
        self._dimensions = [
            "DATE",
            *(_DIMENSIONS[label] for label in settings.labels),
            *(_NAME_DIMENSIONS[label] for label in self._named),
        ]
        with self._explaining_errors():
            self._networks = admanager_v1.NetworkServiceClient(credentials=self.credentials)
            self._reports = admanager_v1.ReportServiceClient(credentials=self.credentials)

    def close(self) -> None:
        self._networks.transport.close()
        self._reports.transport.close()

    def fetch_account(self) -> Account:
        with self._explaining_errors():
            network = self._networks.get_network(name=self._network, retry=_RETRY, timeout=_CALL_SECONDS)
            return Account(network.time_zone, network.currency_code)

    def fetch_days(self, span: Span, currency: str) -> Reply:
        report = admanager_v1.Report(
            display_name=f"floorwise {span}", visibility="HIDDEN", report_definition=self._define_report(span, currency)
        )
        with self._explaining_errors():
            result = self._run_report(report)
            request = admanager_v1.FetchReportResultRowsRequest(name=result, page_size=_PAGE_ROWS)
            pager = self._reports.fetch_report_result_rows(request, retry=_RETRY, timeout=_CALL_SECONDS)
            row_count = pager.total_row_count  # only the first page has it
            rows = [self._read_row(admanager_v1.ReportDataTable.Row.pb(row)) for row in pager]

        if len(rows) < row_count:
            raise self.unreadable()
        return Reply(rows)

    def _define_report(self, span: Span, currency: str) -> admanager_v1.ReportDefinition:
        return admanager_v1.ReportDefinition(
            report_type="HISTORICAL",
            date_range={"fixed": {"start_date": as_google_date(span.first), "end_date": as_google_date(span.last)}},
            dimensions=self._dimensions,
            metrics=_METRICS,
            filters=[_define_filter(label, values) for label, values in self.settings.filters.items()],
            time_zone_source="PUBLISHER",
            currency_code=currency,
        )

    def _run_report(self, report: admanager_v1.Report) -> str:
        """Create a report, wait for it to run, and return the name of its result."""
        created = self._reports.create_report(parent=self._network, report=report, retry=_RETRY, timeout=_CALL_SECONDS)
        operation = self._reports.run_report(name=created.name, retry=_RETRY, timeout=_CALL_SECONDS)
        try:
            return operation.result(timeout=_REPORT_SECONDS, retry=_RETRY).report_result
        except TimeoutError:
            raise self.unavailable(f"did not finish the report within {_REPORT_SECONDS // 60} minutes") from None

    def _read_row(self, row: Any) -> Row:
        """Read the protocol buffer of a row, whose values come in the order in which they were asked for."""
        dimensions = dict(zip(self._dimensions, map(_read_text, row.dimension_values), strict=True))
        requests, impressions, revenue = map(_read_value, row.metric_value_groups[0].primary_values)

        # The specification gives no unit for money. A whole number might be micros, so only a double is believed.
        if revenue and not isinstance(revenue, float):
            raise InputError(
                "bad-source",
                f"Ad Manager gave a revenue as {revenue!r}, whose unit is unclear. Export the report by hand instead.",
            )
        return Row(
            day=date.fromisoformat(dimensions["DATE"]),
            labels={label: dimensions[_DIMENSIONS[label]] for label in self.settings.labels},
            names={label: dimensions[_NAME_DIMENSIONS[label]] for label in self._named},
            requests=None if requests is None else int(requests),
            impressions=None if impressions is None else int(impressions),
            revenue_micros=None if revenue is None else round(revenue * _MICROS),
        )

    @contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        with self.explaining_shared_errors():
            try:
                yield
            except RetryError as error:
                if isinstance(error.cause, GoogleAPICallError):
                    raise self.refusal(error.cause.code, error.cause.message) from None
                raise self.unreachable() from None
            except GoogleAPICallError as error:
                raise self.refusal(error.code, error.message) from None
            except ParseError:
                raise self.unreadable() from None


def _define_filter(label: str, texts: list[str]) -> dict[str, Any]:
    """Return the ``Filter`` that keeps these values of a label. Only an ad unit's are numbers."""
    values = [{"int_value": int(text)} if label == "ad_unit" else {"string_value": text} for text in texts]
    return {"field_filter": {"field": {"dimension": _DIMENSIONS[label]}, "operation": "IN", "values": values}}


def _read_value(value: Any) -> Any:
    """Return whichever field of a ``ReportValue`` is set, or None."""
    kind = value.WhichOneof("value")
    return getattr(value, kind) if kind else None


def _read_text(value: Any) -> str:
    content = _read_value(value)
    return "" if content is None else str(content)
