"""The routes. Nothing in a request ever names a file: only the live file and the page's script are served."""

from __future__ import annotations

import asyncio
import hashlib
import json
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import lru_cache
from importlib import resources
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from floorwise.auction.auctions import NOT_FLOORED
from floorwise.core.dates import seconds
from floorwise.core.errors import InputError
from floorwise.exports.targets import TARGETS
from floorwise.nightly.settings import ServerSettings, Settings
from floorwise.policy.prebid_file import layers_of
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.read.files.documents import parse
from floorwise.serve.collector import POST_TIMEOUT, PREFLIGHT_HEADERS, Collector
from floorwise.serve.events import Shape, event_shape
from floorwise.serve.journal import Journal

_SYNC_SECONDS = 1.0  # between pushes of the journal to the disk
_ANY_ORIGIN = {"Access-Control-Allow-Origin": "*"}


class ImpatientProtocol(AutoHTTPProtocol):  # type: ignore[misc,valid-type]
    """uvicorn closes a connection that is idle after a request. This also closes one that never sends anything."""

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self.timeout_keep_alive_task = self.loop.call_later(POST_TIMEOUT, self.timeout_keep_alive_handler)


class _Files:
    """Hands out the live floors file and the page's script."""

    def __init__(self, settings: Settings, shape: Shape) -> None:
        self.live = Path(settings.live)
        self.is_csv = settings.target == "csv"
        self._max_age = round(seconds(settings.serve.cache, "cache"))
        self._script = _render_script(settings, shape)
        self._no_floors = _render_no_floors(settings)

    async def floors(self, request: Request) -> Response:
        """Answer with the live file, unless it is incomplete. The job replaces it in one step, but a person may not."""
        try:
            content = self.live.read_bytes()
        except FileNotFoundError:
            content = self._no_floors
        except OSError:
            content = b""
        if not _is_complete(content, self.is_csv):
            return PlainTextResponse("The floors file is being written, or is damaged.", 503, _ANY_ORIGIN)
        return self._respond(request, content, "text/csv" if self.is_csv else "application/json")

    async def script(self, request: Request) -> Response:
        """Answer with the page's script."""
        return self._respond(request, self._script, "text/javascript")

    def _respond(self, request: Request, content: bytes, media_type: str) -> Response:
        etag = f'"{hashlib.sha256(content).hexdigest()[:32]}"'
        # With a header named max-age, Prebid Server Go would drop the floors until its next hourly fetch.
        headers = {"ETag": etag, "Cache-Control": f"public, max-age={self._max_age}"} | _ANY_ORIGIN
        if request.method == "OPTIONS":
            return Response(status_code=204, headers=headers | PREFLIGHT_HEADERS)
        if etag in request.headers.get("if-none-match", ""):
            return Response(status_code=304, headers=headers)
        return Response(content, 200, headers, media_type)


def _render_script(settings: Settings, shape: Shape) -> bytes:
    """Return the page's script, with the server's settings written into it."""
    for_script = {
        "shape": shape,
        "largestPost": settings.serve.max_event_bytes,
        "customFields": settings.custom_fields or [],
        "patience": round(1000 * seconds(settings.serve.wait, "wait")),
        "sample": settings.serve.sample,
    }
    template = (resources.files(__package__) / "floorwise.js").read_text(encoding="utf-8")
    return template.replace("SETTINGS_OF_THE_SERVER", json.dumps(for_script)).encode()


def _render_no_floors(settings: Settings) -> bytes:
    """Return a file that says "no floors yet". It is no 404, since Prebid Server Go gives up after ten failures."""
    table = RuleTable.constant(0.0).changed(name=NOT_FLOORED)
    model = RulesModel(tables=[table], currency=settings.log.money.currency or "USD")
    return TARGETS[settings.target].render(model)[0].encode()


@lru_cache(maxsize=2)  # so that a file is parsed once, and not for each request
def _is_complete(content: bytes, is_csv: bool) -> bool:
    if is_csv:
        return content.endswith(b"\n")
    try:
        return layers_of(parse(content.decode("utf-8-sig"), "")) is not None
    except (InputError, UnicodeError):
        return False


async def _maintain_journal(journal: Journal, collector: Collector, settings: ServerSettings) -> None:
    """Keep pushing the journal to the disk. When that is due, turn it into a log file and delete old ones."""
    period = seconds(settings.rotate, "rotate")
    due = time.monotonic() + period
    while True:
        await asyncio.sleep(min(period, _SYNC_SECONDS))
        try:
            journal.sync()
            if time.monotonic() >= due:
                due = time.monotonic() + period
                journal.rotate()
                if settings.keep:
                    journal.forget(seconds(settings.keep, "keep"))
        except OSError as error:
            collector.cannot_store(error)


def make_app(settings: Settings, journal: Journal) -> Starlette:
    """Return the application. It closes the journal when it stops."""
    shape = event_shape(settings.custom_fields or ())
    collector = Collector(settings.serve, journal, shape)
    files = _Files(settings, shape)

    async def health(_: Request) -> Response:
        facts = {
            "ok": collector.is_storing,
            "floors": files.live.is_file(),
            "events": collector.events,
            "refused": collector.refused,
        }
        return JSONResponse(facts, 200 if collector.is_storing else 503)

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        task = asyncio.create_task(_maintain_journal(journal, collector, settings.serve))
        yield
        task.cancel()
        journal.close()

    routes = [
        Route("/events", collector.post, methods=["POST", "OPTIONS"]),
        Route("/floors", files.floors, methods=["GET", "OPTIONS"]),
        Route("/floors.csv" if files.is_csv else "/floors.json", files.floors, methods=["GET", "OPTIONS"]),
        Route("/floorwise.js", files.script),
        Route("/health", health),
    ]
    return Starlette(routes=routes, lifespan=lifespan)
