"""The routes. Nothing in a request ever names a file: only the live file and the page's script are served."""

from __future__ import annotations

import asyncio
import hashlib
import json
import time
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from importlib import resources
from pathlib import Path
from typing import Any

from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from floorwise.auction.auctions import NOT_FLOORED
from floorwise.core.dates import seconds
from floorwise.core.errors import InputError
from floorwise.core.progress import LOGGER
from floorwise.exports.targets import TARGETS
from floorwise.nightly.settings import ServerSettings, Settings
from floorwise.policy.prebid_file import layers_of
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.read.files.documents import parse
from floorwise.serve.events import count_slots, event_line, events_in, shape_of
from floorwise.serve.journal import Journal

_PATIENCE = 10  # seconds for a post to arrive
_TOO_FAST = "Too many events from this address."
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Content-Type, If-None-Match",
    "Access-Control-Max-Age": "86400",
}


class ImpatientProtocol(AutoHTTPProtocol):  # type: ignore[misc,valid-type]
    """uvicorn closes a connection that is idle after a request. This also closes one that never sends anything."""

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(_PATIENCE, self.timeout_keep_alive_handler)


class Collector:
    """Takes posts of events, and counts what becomes of them."""

    def __init__(self, settings: ServerSettings, journal: Journal, shape: dict[str, Any]) -> None:
        self._shape = shape
        self._settings = settings
        self._journal = journal
        self._origins = {origin.rstrip("/").lower() for origin in settings.origins}
        # By address, which is kept for this second only.
        self._second = 0
        self._recent = Counter[str]()
        self.events = 0
        self.refused = Counter[str]()
        self.is_storing = True

    async def post(self, request: Request) -> Response:
        """Store a post's events, and only then answer 204."""
        origin = request.headers.get("origin", "")
        most = self._settings.max_event_bytes
        now = time.time()
        if origin.lower() not in self._origins:
            return self._refusal(403, "origin", "This origin is not in [serve] origins.")
        if request.method == "OPTIONS":
            return Response(status_code=204, headers=_PREFLIGHT | _cors(origin))
        address = request.client.host if request.client else ""
        if not self._admits(address, 1):
            return self._refusal(429, "rate", _TOO_FAST, origin)
        if int(request.headers.get("content-length", 0)) > most:
            return self._refusal(413, "size", f"A post may have {most:,} bytes.", origin)
        body = bytearray()
        try:
            async with asyncio.timeout(_PATIENCE):
                async for chunk in request.stream():
                    body += chunk
                    if len(body) > most:
                        return self._refusal(413, "size", f"A post may have {most:,} bytes.", origin)
        except (TimeoutError, ClientDisconnect):
            return self._refusal(408, "unfinished", "The post did not arrive whole.", origin)
        try:
            events = events_in(bytes(body), self._shape)
            if not self._admits(address, sum(map(count_slots, events)) - 1):
                return self._refusal(429, "rate", _TOO_FAST, origin)
            self._journal.append([event_line(event, int(now * 1000)) for event in events])
        except InputError as error:
            return self._refusal(400, "content", error.message, origin)
        except OSError as error:
            self.cannot_store(error)
            return self._refusal(507, "storage", "The event could not be stored.", origin)
        self.events += len(events)
        self.is_storing = True
        return Response(status_code=204, headers=_cors(origin))

    def cannot_store(self, error: OSError) -> None:
        """Say once that the disk refuses events. The health route says so until it takes one again."""
        if self.is_storing:
            LOGGER.error("Events cannot be stored: %s. They are refused until there is room.", error.strerror)
        self.is_storing = False

    def _admits(self, address: str, events: int) -> bool:
        """Count so many more events, and return whether the address is still within its rate for this second."""
        second = int(time.time())
        if second != self._second:
            self._second = second
            self._recent = Counter()
        self._recent[address] += events
        return self._recent[address] <= self._settings.max_rate

    def _refusal(self, status: int, reason: str, message: str, origin: str = "") -> Response:
        self.refused[reason] += 1
        return PlainTextResponse(message, status, _cors(origin) | {"Connection": "close"})


def _cors(origin: str) -> dict[str, str]:
    return (
        {"Access-Control-Allow-Origin": origin, "Access-Control-Allow-Credentials": "true", "Vary": "Origin"}
        if origin
        else {}
    )


def make_app(settings: Settings, journal: Journal) -> Starlette:
    """Return the application. It closes the journal when it stops."""
    shape = shape_of(settings.custom_fields or ())
    collector = Collector(settings.serve, journal, shape)
    live = Path(settings.live)
    age = round(seconds(settings.serve.cache, "cache"))
    for_script = {
        "shape": shape,
        "largestPost": settings.serve.max_event_bytes,
        "customFields": settings.custom_fields or [],
        "patience": round(1000 * seconds(settings.serve.wait, "wait")),
        "sample": settings.serve.sample,
    }
    template = (resources.files(__package__) / "floorwise.js").read_text(encoding="utf-8")
    script = template.replace("SETTINGS_OF_THE_SERVER", json.dumps(for_script))
    # Prebid Server Go stops fetching for good after ten failures, so "no floors yet" is a file too.
    none_yet = RulesModel(
        tables=[RuleTable.constant(0.0).changed(name=NOT_FLOORED)], currency=settings.log.money.currency or "USD"
    )
    no_floors = TARGETS[settings.target].render(none_yet)[0].encode()

    def served(request: Request, content: bytes, kind: str) -> Response:
        # With a header named max-age, Prebid Server Go would drop the floors until its next hourly fetch.
        headers = {
            "ETag": f'"{hashlib.sha256(content).hexdigest()[:32]}"',
            "Cache-Control": f"public, max-age={age}",
            "Access-Control-Allow-Origin": "*",
        }
        if request.method == "OPTIONS":
            return Response(status_code=204, headers=headers | _PREFLIGHT)
        is_known = headers["ETag"] in request.headers.get("if-none-match", "")
        return Response(status_code=304, headers=headers) if is_known else Response(content, 200, headers, kind)

    async def floors(request: Request) -> Response:
        try:
            content = live.read_bytes()  # the job replaces the file in one step, but a person may not
        except FileNotFoundError:
            content = no_floors
        except OSError:
            content = b""
        if not _is_whole(content, settings.target):
            return PlainTextResponse(
                "The floors file is being written, or is damaged.", 503, {"Access-Control-Allow-Origin": "*"}
            )
        return served(request, content, "text/csv" if settings.target == "csv" else "application/json")

    async def page_script(request: Request) -> Response:
        return served(request, script.encode(), "text/javascript")

    async def health(_: Request) -> Response:
        facts = {
            "ok": collector.is_storing,
            "floors": live.is_file(),
            "events": collector.events,
            "refused": collector.refused,
        }
        return JSONResponse(facts, 200 if collector.is_storing else 503)

    async def keep_files() -> None:
        period = seconds(settings.serve.rotate, "rotate")
        due = time.monotonic() + period
        while True:
            await asyncio.sleep(min(period, 1.0))
            try:
                journal.sync()
                if time.monotonic() >= due:
                    due = time.monotonic() + period
                    journal.rotate()
                    if settings.serve.keep:
                        journal.forget(seconds(settings.serve.keep, "keep"))
            except OSError as error:
                collector.cannot_store(error)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        task = asyncio.create_task(keep_files())
        yield
        task.cancel()
        journal.close()

    routes = [
        Route("/events", collector.post, methods=["POST", "OPTIONS"]),
        *(
            Route(path, floors, methods=["GET", "OPTIONS"])
            for path in ("/floors", "/floors.csv" if settings.target == "csv" else "/floors.json")
        ),
        Route("/floorwise.js", page_script),
        Route("/health", health),
    ]
    return Starlette(routes=routes, lifespan=lifespan)


@lru_cache(maxsize=2)
def _is_whole(content: bytes, target: str) -> bool:
    try:
        return (
            content.endswith(b"\n")
            if target == "csv"
            else layers_of(parse(content.decode("utf-8-sig"), "")) is not None
        )
    except (InputError, UnicodeError):
        return False
