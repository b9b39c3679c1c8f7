"""`floorwise serve`, as a process of its own on loopback; and the whole circle, with Prebid.js in Chromium."""

import http.client
import json
import re
import resource
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

import floorwise as fw
from benchmarks.serving import EVENT
from floorwise.core.frames import as_table
from floorwise.exports.ad_manager import arm_value

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
SITE = "https://www.example.com"


@pytest.fixture
def serve(cli):
    """Write settings with `init`, and return what starts a server on them."""
    assert cli(f"init --origins {SITE}").status == 0
    started = []

    def start(more="", port=0, **popen):
        text = Path("floorwise.toml").read_text()
        Path("floorwise.toml").write_text(text.replace("[serve]", f"[serve]\n{more}"))
        line = [sys.executable, "-m", "floorwise", "serve", "floorwise.toml", "--port", str(port), "--json"]
        started.append(process := subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **popen))
        url = json.loads(process.stdout.readline())["url"]

        def ask(path, body=None, **headers):
            connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=30)
            headers = {name.replace("_", "-"): value for name, value in ({"Origin": SITE} | headers).items()}
            connection.request("GET" if body is None else "POST", path, body, headers)
            reply = connection.getresponse()
            return SimpleNamespace(status=reply.status, headers=reply.headers, body=reply.read())

        return SimpleNamespace(url=url, ask=ask, process=process)

    yield start
    for process in started:
        process.kill()
        process.communicate()


def stop(server):
    server.process.terminate()
    assert b"Traceback" not in server.process.communicate(timeout=30)[1]


def stored():
    return [json.loads(line) for path in Path("logs").glob("*.jsonl") for line in path.read_text().splitlines()]


def test_the_live_file_is_served_whole_and_nothing_else_is(serve):
    server = serve()
    (none_yet,) = json.loads(server.ask("/floors.json").body)["modelGroups"]
    assert (server.url.startswith("http://127.0.0.1:"), none_yet["values"]) == (True, {"*": 0})
    fw.export(0.5, "floors.json", target="prebid-js", currency="USD")
    reply = server.ask("/floors.json")
    assert reply.body == Path("floors.json").read_bytes()
    wanted = {"Access-Control-Allow-Origin": "*", "Cache-Control": "public, max-age=600", "max-age": None}
    assert {name: reply.headers[name] for name in wanted} == wanted
    assert server.ask("/floors.json", If_None_Match=reply.headers["ETag"]).status == 304
    fw.export(0.6, "floors.json", target="prebid-js", currency="USD")
    assert server.ask("/floors.json", If_None_Match=reply.headers["ETag"]).status == 200
    Path("floors.json").write_bytes(reply.body[:40])
    assert server.ask("/floors.json").status == 503
    assert {server.ask(path).status for path in ("/floorwise.toml", "/../floorwise.toml", "/logs")} == {404}


def test_refusals_are_counted_and_only_named_fields_are_kept(serve):
    server = serve("max_event_bytes = 5000\nmax_rate = 10")
    event = json.loads(EVENT) | {"ip": "secret"}
    event["bidsReceived"][0] |= {"ad": "<p>secret</p>", "dealId": {"nested": "secret"}}
    posts = [json.dumps(event), "x" * 5001, "[" * 2000 + "]" * 2000, "{}", b"\xff"]
    assert [server.ask("/events", each, Origin=SITE, Cookie="secret").status for each in posts] == [
        204,
        413,
        400,
        400,
        400,
    ]
    assert server.ask("/events", EVENT, Origin="https://other.example").status == 403
    statuses = [server.ask("/events", EVENT, Origin=SITE).status for _ in range(100)]
    health = json.loads(server.ask("/health").body)
    assert health["refused"] == {"size": 1, "content": 3, "origin": 1, "rate": statuses.count(429)}
    stop(server)
    assert len(stored()) == health["events"] == 1 + statuses.count(204)
    assert "secret" not in json.dumps(stored()) and "127.0.0.1" not in json.dumps(stored())


def test_no_site_may_post_until_it_is_listed(serve, cli):
    assert [warning["code"] for warning in cli("init --overwrite --json").json["warnings"]] == ["no-origins"]
    server = serve()
    assert {server.ask("/events", EVENT, Origin=origin).status for origin in (SITE, "", "null")} == {403}


def test_the_rate_counts_events_and_not_posts(serve):
    server = serve("max_rate = 100")
    many_events = [{"auctionId": f"a{number}", "adUnitCodes": ["top"]} for number in range(101)]
    many_slots = {"auctionId": "a", "adUnitCodes": [f"slot-{number}" for number in range(101)]}
    assert server.ask("/events", json.dumps(many_events[:60])).status == 204
    assert [server.ask("/events", json.dumps(post)).status for post in (many_events, many_slots)] == [429, 429]
    stop(server)
    assert len(stored()) == 60


def test_acknowledged_events_survive_a_kill(serve):
    server = serve()
    assert {server.ask("/events", EVENT).status for _ in range(25)} == {204}
    server.process.kill()
    server.process.wait()
    with Path("logs/.collecting").open("ab") as file:
        file.write(EVENT[:50])
    assert not stored()
    stop(serve())
    assert len(stored()) == 25


def test_a_full_disk_is_an_error_and_leaves_whole_lines(serve):
    server = serve(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000)))
    statuses = [server.ask("/events", EVENT).status for _ in range(10)]
    assert (statuses[0], statuses[-1], server.ask("/health").status) == (204, 507, 503)
    stop(server)
    assert len(stored()) == statuses.count(204)


def test_a_second_server_on_one_folder_is_refused(serve, cli):
    serve()
    assert cli("serve floorwise.toml --port 0 --json").json["error"]["code"] == "already-running"


PAGE = """async (auctions) => {
  const codes = [...new Set(auctions.flat().map((slot) => slot.code))];
  const marks = Object.fromEntries(codes.map((code) => [code, {}]));
  const slots = codes.map((code) => ({
    getSlotElementId: () => code, getAdUnitPath: () => "/1", setTargeting: (key, value) => (marks[code][key] = value),
  }));
  Object.assign(googletag, { cmd: { push: (work) => work() }, pubads: () => ({ getSlots: () => slots }) });
  BIDDERS.forEach((bidder) => pbjs.registerBidAdapter(stub(bidder), bidder));
  window.floorwise = { country: 276 };
  const found = [];
  let amazon;
  pbjs.onEvent("auctionEnd", (end) => found.push(...end.adUnitCodes.map((code) => ({
    code,
    ...marks[code],
    amazon: amazon?.slots.find((slot) => slot.slotID === code).floor?.value ?? 0,
    bids: end.bidsReceived.filter((bid) => bid.adUnitCode === code).map((bid) => bid.cpm),
  }))));
  for (const asked of auctions) {
    pbjs.setConfig({ userSync: { syncEnabled: false }, floors: { enforcement: { floorDeals: false } } });
    apstag.fetchBids({ slots: asked.map((slot) => ({ slotID: slot.code })) }, (request) => (amazon = request));
    await pbjs.requestBids({ adUnits: asked.map(adUnit), timeout: 20000 });
    await new Promise((resolve) => setTimeout(resolve, 0));
  }
  return found;
}"""


@pytest.fixture
def site(serve, browser, program, rng):
    """Return what starts the server, and then what visits a page and says how each slot fared."""
    bundle = (
        f"require('esbuild').buildSync({{entryPoints: ['entry.js'], bundle: true, outfile: "
        f"{json.dumps(str(Path('prebid.js').resolve()))}}})"
    )
    subprocess.run([program("node"), "-e", bundle], cwd=HERE, check=True)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    text = Path("floorwise.toml").read_text().replace(SITE, f"http://localhost:{port}").replace("prebid-js", "gam", 1)
    Path("floorwise.toml").write_text('unsold_value = 1.0\nfields = "country"\n' + text)
    server = serve('rotate = "1s"\nmax_event_bytes = 100000\nmax_rate = 5000\nwait = "1s"', port)

    def slot(at):
        bids = [{"bidder": name, "size": "300x250", "cpm": round(rng.lognormal(-0.7, 0.8), 3)} for name in "ab"]
        return {"code": f"slot-{at}", "bids": bids}

    def visit(*sizes, stalls=False):
        before = sum(len(each["adUnitCodes"]) for each in stored())
        with browser.new_page() as page:
            if stalls:
                page.route("**/floors.json", lambda route: None)
            page.goto(f"{server.url.replace('127.0.0.1', 'localhost')}/health")  # another origin than the server's
            page.evaluate("window.apstag = { fetchBids: (request, done) => done(request) }")
            page.add_script_tag(url=f"{server.url}/floorwise.js")
            for path in (HERE / "stubs.js", "prebid.js"):
                page.add_script_tag(path=path)
            found = page.evaluate(PAGE, [[*map(slot, range(size))] for size in sizes])
            for _ in range(300):
                if sum(len(each["adUnitCodes"]) for each in stored()) == before + sum(sizes):
                    return found
                page.wait_for_timeout(100)
        pytest.fail("events were lost")

    return visit


def test_the_whole_circle(site, cli):
    """Bids under 1 are worth less than the fallback, so the job sets a floor, which all three buyers' paths enforce."""
    assert {slot["fw_arm"] for slot in site(*[30] * 60, 250)} == {"notfloored"}  # the last is over a beacon's 64 KiB
    night = cli("run floorwise.toml --json").json
    assert night["changed"], night["message"]
    (steps,) = Path("floorwise-state").glob("*setup.md")
    pricing_rules = dict(re.findall(r"fw_floor is (\S+) \| (\S+)", steps.read_text()))  # the stand-in ad server
    tables = fw.load("floors.json").model.tables
    floors = {arm_value(table.name): table.predict(as_table([{"country": "276"}]))[0] for table in tables}

    slots = site(*[3] * 150)
    assert {slot["fw_arm"] for slot in slots} >= {"control", *floors} and min(floors.values()) >= 1
    for slot in slots:
        floor = floors.get(slot["fw_arm"], 0)
        assert float(pricing_rules.get(slot["fw_floor"], 0)) == slot["amazon"] / 100 == floor
        assert min(slot["bids"], default=floor) >= floor and (floor or len(slot["bids"]) == 2)
    log = fw.read_log("logs", auction="first-price")
    assert {table.name for table in tables} <= set(log.auctions.arm.levels)
    assert log.columns.categories("country").levels == ["276"]

    assert [(slot["fw_arm"], len(slot["bids"])) for slot in site(1, 1, stalls=True)] == [("notfloored", 2)] * 2
