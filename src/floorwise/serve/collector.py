"""Taking posts of auction events from pages."""

from __future__ import annotations

import asyncio
import time
from collections import Counter

from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response

from floorwise.core.errors import InputError
from floorwise.core.progress import LOGGER
from floorwise.nightly.settings import ServerSettings
from floorwise.serve.events import Shape, count_slots, event_line, parse_events
from floorwise.serve.journal import Journal

POST_TIMEOUT = 10  # seconds for a post to arrive
PREFLIGHT_HEADERS = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "Content-Type, If-None-Match",
    "Access-Control-Max-Age": "86400",
}


class _Refused(Exception):
    """A post is not taken. The health route counts refusals by their ``reason``."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.message = message


class Collector:
    """Takes posts of events, and counts what becomes of them."""

    def __init__(self, settings: ServerSettings, journal: Journal, shape: Shape) -> None:
        self._shape = shape
        self._settings = settings
        self._journal = journal
        self._origins = {origin.rstrip("/").lower() for origin in settings.origins}
        # An address is kept for this second only.
        self._second = 0
        self._events_by_address = Counter[str]()
        self.events = 0
        self.refused = Counter[str]()
        self.is_storing = True

    async def post(self, request: Request) -> Response:
        """Store a post's events, and only then answer 204."""
        origin = request.headers.get("origin", "")
        if origin.lower() not in self._origins:
            return self._refuse(_Refused(403, "origin", "This origin is not in [serve] origins."), headers={})
        headers = _cors_headers(origin)
        if request.method == "OPTIONS":
            return Response(status_code=204, headers=PREFLIGHT_HEADERS | headers)
        try:
            await self._store(request)
        except _Refused as refusal:
            return self._refuse(refusal, headers)
        return Response(status_code=204, headers=headers)

    async def _store(self, request: Request) -> None:
        received = int(time.time() * 1000)
        address = request.client.host if request.client else ""
        # A post counts as one event before it is read, and the rest of its events count once they are known.
        self._limit_rate(address, 1)
        body = await self._read_body(request)
        try:
            events = parse_events(body, self._shape)
            self._limit_rate(address, sum(map(count_slots, events)) - 1)
            self._journal.append([event_line(event, received) for event in events])
        except InputError as error:
            raise _Refused(400, "content", error.message) from None
        except OSError as error:
            self.cannot_store(error)
            raise _Refused(507, "storage", "The event could not be stored.") from None
        self.events += len(events)
        self.is_storing = True

    async def _read_body(self, request: Request) -> bytes:
        """Return a post's body, unless it is too large or too slow."""
        self._limit_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(POST_TIMEOUT):
                async for chunk in request.stream():
                    body += chunk
                    self._limit_size(len(body))  # a post need not state its length
        except (TimeoutError, ClientDisconnect):
            raise _Refused(408, "unfinished", "The post did not arrive whole.") from None
        return bytes(body)

    def _limit_size(self, size: int) -> None:
        most = self._settings.max_event_bytes
        if size > most:
            raise _Refused(413, "size", f"A post may have {most:,} bytes.")

    def _limit_rate(self, address: str, events: int) -> None:
        """Count so many more events, and refuse them if the address has passed its rate for this second."""
        second = int(time.time())
        if second != self._second:
            self._second = second
            self._events_by_address = Counter()
        self._events_by_address[address] += events
        if self._events_by_address[address] > self._settings.max_rate:
            raise _Refused(429, "rate", "Too many events from this address.")

    def _refuse(self, refusal: _Refused, headers: dict[str, str]) -> Response:
        self.refused[refusal.reason] += 1
        return PlainTextResponse(refusal.message, refusal.status, headers | {"Connection": "close"})

    def cannot_store(self, error: OSError) -> None:
        """Say once that the disk refuses events. The health route says so until it takes one again."""
        if self.is_storing:
            LOGGER.error("Events cannot be stored: %s. They are refused until there is room.", error.strerror)
        self.is_storing = False


def _cors_headers(origin: str) -> dict[str, str]:
    if not origin:
        return {}
    return {"Access-Control-Allow-Origin": origin, "Access-Control-Allow-Credentials": "true", "Vary": "Origin"}
