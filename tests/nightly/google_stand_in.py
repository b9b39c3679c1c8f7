"""A stand-in for AdMob and Ad Manager on loopback.

Every request and reply is checked against the specification in the clients' own wheels: AdMob's discovery document,
and Ad Manager's protocol buffers with their documentation.
"""

import json
import re
import threading
import traceback
from collections import defaultdict
from contextlib import contextmanager
from datetime import date, timedelta
from functools import lru_cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from google.ads import admanager_v1 as gam
from google.longrunning import operations_pb2
from google.protobuf import json_format
from googleapiclient.discovery_cache import get_static_doc

TOKEN, PUBLISHER, NETWORK = "a-fake-access-token", "pub-1234567890123456", "12345678"
ADMOB = json.loads(get_static_doc("admob", "v1"))
ADMOB_ACCOUNT = ADMOB["resources"]["accounts"]["methods"]["get"]
ADMOB_REPORT = ADMOB["resources"]["accounts"]["resources"]["networkReport"]["methods"]["generate"]
Definition = gam.ReportDefinition
STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def check_schema(value, schema):
    """Check JSON against a schema of the discovery document."""
    schema = ADMOB["schemas"][schema["$ref"]] if "$ref" in schema else schema
    assert type(value) is {"object": dict, "array": list, "string": str, "integer": int}[schema["type"]], value
    if schema["type"] == "object":
        for key, part in value.items():
            check_schema(part, schema.get("additionalProperties") or schema["properties"][key])
    elif schema["type"] == "array":
        for part in value:
            check_schema(part, schema["items"])
    elif "enum" in schema:
        assert value in schema["enum"][1:], value  # the first is "Do not use"
    elif schema.get("format") == "int64":
        assert re.fullmatch(r"-?\d+", value), value


@lru_cache(typed=True)  # a dimension and a metric may have the same number
def data_format(member):
    """Return the format that Ad Manager documents for a dimension or a metric, which must suit a historical report."""
    entry = re.search(rf"\b{member.name} \(\d+\):(.*?)Data\s+format:\s+``(\w+)``", type(member).__doc__, re.DOTALL)
    assert "``HISTORICAL``" in entry[1], member
    return entry[2]


def report_value(member, content):
    kind = data_format(member)
    if content is None:
        return {}
    if kind == "DATE":
        return {"int_value": int(f"{content:%Y%m%d}")}
    if kind == "MONEY":
        return {"double_value": content / 1e6}
    return {"int_value": int(content)} if kind in ("IDENTIFIER", "INTEGER") else {"string_value": content}


def usual_traffic(day):
    """Return a day's requests, impressions and micros, by ad unit and country. NA is Namibia."""
    cells = [(unit, country) for unit in ("111", "222") for country in ("DE", "NA", "US")]
    return {
        cell: (1000 * at + day.day, 700 * at + 3, 1_234_567 * at * at + day.day) for at, cell in enumerate(cells, 1)
    }


class StandIn:
    """One account at each vendor, with the same traffic. A test changes its attributes to make things go wrong."""

    def __init__(self):
        self.zone = "America/Los_Angeles"
        self.traffic = usual_traffic
        self.unit_name = 'Banner, "top"'
        self.warn = lambda first, last: []
        self.alter = lambda reply: reply  # applied to rows once they have been checked
        self.failures = defaultdict(list)  # by a part of the path: the status of each coming call, or None to serve it
        self.polls_needed = 2
        self.run_error = None
        self.page_rows = 50
        self.spans, self.paths, self.faults, self.definitions = [], [], [], []

    def answer(self, method, url, token, body):
        path, query = urlsplit(url).path, dict(parse_qsl(urlsplit(url).query))
        self.paths.append(path)
        if path == "/token":
            return 400, {"error": "invalid_grant", "error_description": f"Revoked: {body.decode()}"}
        assert token == f"Bearer {TOKEN}"

        for part, statuses in self.failures.items():
            if part in path and statuses and (status := statuses.pop(0)):
                error = {"error": {"code": status, "status": STATUSES[status], "message": f"Not for {TOKEN}."}}
                return status, [error] if path.endswith(":generate") else error

        def route(spec):
            return spec["httpMethod"], "/" + spec["flatPath"].format(accountsId=PUBLISHER)

        if (method, path) == route(ADMOB_ACCOUNT):
            account = {"name": f"accounts/{PUBLISHER}", "reportingTimeZone": self.zone, "currencyCode": "EUR"}
            check_schema(account, ADMOB_ACCOUNT["response"])
            return 200, account
        if (method, path) == route(ADMOB_REPORT):
            return 200, self.generate(json.loads(body))
        return 200, self.ad_manager(f"{method} {path.removeprefix(f'/v1/networks/{NETWORK}')}", query, body)

    def rows(self, first, last, dimensions, filters):
        """Return the totals by these dimensions of either vendor, as a dictionary of their values and a tuple."""
        assert first <= last and len(set(dimensions)) == len(dimensions)
        self.spans.append((str(first), str(last)))
        groups = defaultdict(list)
        for day in (first + timedelta(offset) for offset in range((last - first).days + 1)):
            for (unit, country), totals in self.traffic(day).items():
                known = {"DATE": day, "COUNTRY": country, "COUNTRY_CODE": country, "AD_UNIT_ID": unit}
                known |= {"AD_UNIT": f"ca-app-{PUBLISHER}/{unit}", "AD_UNIT_NAME": self.unit_name}
                if all(known[name] in values for name, values in filters.items()):
                    groups[tuple(known.get(name, "other") for name in dimensions)].append(totals)
        return [
            (
                dict(zip(dimensions, key, strict=True)),
                [None if None in each else sum(each) for each in zip(*parts, strict=True)],
            )
            for key, parts in groups.items()
        ]

    def generate(self, request):
        check_schema(request, ADMOB_REPORT["request"])
        spec = request["reportSpec"]
        assert spec["metrics"] == ["AD_REQUESTS", "IMPRESSIONS", "ESTIMATED_EARNINGS"]
        assert 1 <= spec["maxReportRows"] <= 100_000 and "timeZone" not in spec and "AD_TYPE" not in spec["dimensions"]
        first, last = date(**spec["dateRange"]["startDate"]), date(**spec["dateRange"]["endDate"])
        filters = {each["dimension"]: each["matchesAny"]["values"] for each in spec["dimensionFilters"]}
        rows = self.rows(first, last, spec["dimensions"], filters)

        header = {key: spec[key] for key in ("dateRange", "localizationSettings")} | {"reportingTimeZone": self.zone}
        messages = [{"header": header}]
        for cell, totals in rows[: spec["maxReportRows"]]:
            dimensions = {name: {"value": value} for name, value in cell.items()}
            dimensions["DATE"] = {"value": f"{cell['DATE']:%Y%m%d}"}
            if "AD_UNIT" in cell:
                dimensions["AD_UNIT"]["displayLabel"] = self.unit_name
                dimensions.setdefault("APP", {"value": f"ca-app-{PUBLISHER}~1", "displayLabel": "Chess"})
            typed = zip(spec["metrics"], ("integerValue", "integerValue", "microsValue"), totals, strict=True)
            metrics = {name: {kind: str(total)} for name, kind, total in typed if total is not None}
            messages.append({"row": {"dimensionValues": dimensions, "metricValues": metrics}})
        # The count need not be that of the rows.
        messages.append({"footer": {"matchingRowCount": str(len(rows) + 1), "warnings": self.warn(first, last)}})

        for message in messages:
            check_schema(message, ADMOB_REPORT["response"])
        return self.alter(messages)

    def ad_manager(self, call, query, body):
        """Parse and build each message with the client's own types, which refuse an unknown field."""
        network = f"networks/{NETWORK}"
        report = f"{network}/reports/{len(self.definitions)}"
        if call == "GET ":
            return as_json(gam.Network(name=network, time_zone=self.zone, currency_code="EUR"))
        if call == "POST /reports":
            created = gam.Report.from_json(body)
            self.definitions.append(created.report_definition)
            created.name = f"{network}/reports/{len(self.definitions)}"
            return as_json(created)
        if call == f"POST /reports/{len(self.definitions)}:run":
            self.polls, self.result = 0, self.run(self.definitions[-1])
            return self.operation(report)
        if call == "GET /operations/reports/runs/1":
            self.polls += 1
            return self.operation(report)

        assert call == f"GET /reports/{len(self.definitions)}/results/1:fetchRows", call
        query.pop("$alt", None)
        request = gam.FetchReportResultRowsRequest.from_json(json.dumps(query))
        assert 0 < request.page_size <= 10_000
        start = int(request.page_token or 0)
        stop = start + min(request.page_size, self.page_rows)
        page = gam.FetchReportResultRowsResponse(
            rows=self.result[start:stop],
            total_row_count=0 if request.page_token else len(self.result),
            next_page_token=str(stop) if stop < len(self.result) else "",
        )
        return self.alter(as_json(page))

    def run(self, definition):
        assert definition.report_type == Definition.ReportType.HISTORICAL
        assert definition.time_zone_source == Definition.TimeZoneSource.PUBLISHER and not definition.time_zone
        names = [metric.name.removeprefix("AD_EXCHANGE_") for metric in definition.metrics]
        assert names == ["TOTAL_REQUESTS", "IMPRESSIONS", "REVENUE"]

        filters = {}
        for each in (each.field_filter for each in definition.filters):
            assert each.operation == Definition.Filter.Operation.IN
            is_id = data_format(each.field.dimension) == "IDENTIFIER"
            filters[each.field.dimension.name] = [str(v.int_value) if is_id else v.string_value for v in each.values]

        fixed = definition.date_range.fixed
        first, last = (date(day.year, day.month, day.day) for day in (fixed.start_date, fixed.end_date))
        dimensions, metrics = list(definition.dimensions), list(definition.metrics)
        return [
            gam.ReportDataTable.Row(
                dimension_values=list(map(report_value, dimensions, cell.values())),
                metric_value_groups=[{"primary_values": list(map(report_value, metrics, totals))}],
            )
            for cell, totals in self.rows(first, last, [dimension.name for dimension in dimensions], filters)
        ]

    def operation(self, report):
        name = f"networks/{NETWORK}/operations/reports/runs/1"
        operation = operations_pb2.Operation(name=name, done=self.polls >= self.polls_needed)
        if operation.done and self.run_error:
            operation.error.code, operation.error.message = self.run_error
        elif operation.done:
            operation.response.Pack(gam.RunReportResponse.pb()(report_result=f"{report}/results/1"))
        return json_format.MessageToDict(operation)


def as_json(message):
    return json_format.MessageToDict(type(message).pb(message))


@contextmanager
def serving(stand_in):
    """Yield the port on which the stand-in listens. A breach of a specification is noted in its ``faults``."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            try:
                status, reply = stand_in.answer(self.command, self.path, self.headers["Authorization"], body)
            except Exception:
                stand_in.faults.append(traceback.format_exc())
                status, reply = 400, {"error": {"message": stand_in.faults[-1][-300:]}}
            if reply is None:  # hang up
                return
            content = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = respond

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
            thread.join()
