"""Events a second

The server runs on one core, as `floorwise serve` starts it. The peer is an empty Starlette route on the same uvicorn,
which reads the same post and answers 204. A client on another core keeps 16 connections busy for five seconds, with a
simulated event of two ad units and four bids. Each figure is the best of three turns.
"""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.harness import Results

PEER = """
import json, socket, uvicorn
from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
async def empty(request):
    await request.body()
    return Response(status_code=204)
listener = socket.create_server(("127.0.0.1", 0))
listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print(json.dumps({"url": f"http://127.0.0.1:{listener.getsockname()[1]}"}), flush=True)
app = Starlette(routes=[Route("/events", empty, methods=["POST"])])
uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="error", server_header=False)).run([listener])
"""
_FLOORS = {"floorValue": 0.5, "floorCurrency": "USD", "cpmAfterAdjustments": 1.2, "enforcements": {"enforceJS": True}}
EVENT = json.dumps(
    {
        "auctionId": "5f0c",
        "timestamp": 1767225600000,
        "domain": "example.com",
        "adUnitCodes": ["top", "side"],
        "bidderRequests": [
            {"bids": [{"adUnitCode": code, "floorData": {"modelVersion": "current-1"}} for code in ("top", "side")]}
        ],
        "bidsReceived": [
            {
                "adUnitCode": code,
                "bidderCode": name,
                "cpm": 1.2,
                "currency": "USD",
                "width": 300,
                "height": 250,
                "floorData": _FLOORS,
            }
            for code in ("top", "side")
            for name in "ab"
        ],
    }
).encode()


async def _load(port: int, seconds: float) -> int:
    post, end = (
        b"POST /events HTTP/1.1\r\nHost: x\r\nOrigin: https://a.example\r\nContent-Length: %d\r\n\r\n%s"
        % (len(EVENT), EVENT),
        time.monotonic() + seconds,
    )

    async def one() -> int:
        (reader, writer), count = await asyncio.open_connection("127.0.0.1", port), 0
        while time.monotonic() < end:
            writer.write(post)
            count += (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 204")
        writer.close()
        return count

    return sum(await asyncio.gather(*(one() for _ in range(16))))


def acknowledged(*command: str) -> list[int]:
    """Start a server, and return the events that it acknowledged in each turn. It is then killed outright."""
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        try:
            port = urlsplit(json.loads(server.stdout.readline())["url"]).port
            return [asyncio.run(_load(port, 5)) for _ in range(3)]
        finally:
            server.kill()


def run(results: Results) -> None:
    """Measure."""
    with tempfile.TemporaryDirectory() as folder:
        settings = Path(folder) / "floorwise.toml"
        settings.write_text(
            'logs = "logs"\nlive = "floors.json"\ntarget = "prebid-js"\n'
            '[serve]\nport = 0\norigins = "https://a.example"\nmax_rate = 1000000'
        )
        ours, peer = acknowledged("-m", "floorwise", "serve", str(settings), "--json"), acknowledged("-c", PEER)
        stored = sum(path.read_bytes().count(b"\n") for path in (Path(folder) / "logs").iterdir())
    results.table(
        "Events a second", ("floorwise", "an empty route"), [(f"{max(ours) / 5:,.0f}", f"{max(peer) / 5:,.0f}")]
    )
    results.at_least("Ours / the empty route's", max(ours) / max(peer), 0.5)
    results.at_most("Acknowledged events lost after a kill", sum(ours) - stored, 0)
