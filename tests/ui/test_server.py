"""What the page's server lets in, and what it leaves behind."""

import http.client
import json
import re
import socket
import subprocess
import sys
import time
from urllib.parse import quote, urlencode, urlsplit

import pytest

from floorwise.ui.uploads import MOST_BYTES, free_place
from tests.ui.served import served

pytestmark = pytest.mark.slow

STUDY = "study/0123456789abcdef"
BIDS = "auction_id,bid\n" + "".join(f"{row // 2},{1 + row % 7}\n" for row in range(400))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("page")) as running:
        yield running


def ask(url, address="", method="GET", body=None, **headers):
    """Send a request as the page would, but for the ``headers``. One that is None is left out."""
    parts = urlsplit(url)
    own = {"Host": parts.netloc, "Origin": None if method == "GET" else f"http://{parts.netloc}"} | headers
    connection = http.client.HTTPConnection(parts.netloc)
    path = address if address.startswith("/") else parts.path + address
    connection.request(method, path, body, {name: value for name, value in own.items() if value})
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


def once_read(url, address):
    while 'id="waiting"' in (text := ask(url, address).text):
        time.sleep(0.2)
    return text


def test_nothing_is_served_without_the_key_or_to_another_site(server):
    assert server.url.startswith("http://127.0.0.1:")
    welcome = ask(server.url)
    assert welcome.status == 200 and "default-src 'none'" in welcome.headers["Content-Security-Policy"]
    refused = [
        ask(server.url, "/"),
        ask(server.url, urlsplit(server.url).path[:-2] + "/"),
        ask(server.url, Host="shop.example"),
        ask(server.url, Origin="https://shop.example"),
        ask(server.url, "example/exchange", "POST", Origin=None),
        ask(server.url, f"{STUDY}/files/logs?name=a.csv", "PUT", BIDS, Origin="null"),
    ]
    assert [response.status for response in refused] == [403] * 6
    assert not any(urlsplit(server.url).path in response.text for response in refused)


def test_no_request_names_a_path_outside_its_folder(server, tmp_path):
    outside = tmp_path / "outside.csv"
    outside.write_text("floor\n3\n")
    study = "study/00000000000000aa"
    for name in ("../../up.csv", str(outside), "..\\up.csv", "*.csv", "-x.csv", ".."):
        assert ask(server.url, f"{study}/files/logs?name={quote(name)}", "PUT", BIDS).status == 200
    (folder,) = server.scratch.glob("*/00000000000000aa")
    assert len(list(folder.iterdir())) == 6 and outside.read_text() == "floor\n3\n"

    for address in (
        "study/..%2F../files",
        "job/..",
        "job/%2E%2E/download/settings",
        f"{study}/nothing",
        "work/0/files/x",
    ):
        assert ask(server.url, address).status == 404
    assert ask(server.url, f"{study}/files/settings?name=a.toml", "PUT", "").status == 404

    for form in (
        {"auction": "second-price", "winner": "highest"},
        {"against": outside, "rejects": outside, "go": "result"},
    ):
        ask(server.url, f"{study}/limits", "POST", urlencode(form))
    once_read(server.url, f"{study}/columns")
    assert "Write it like 0.5 or 1200" in ask(server.url, f"{study}/result").text


@pytest.mark.parametrize("name", ["con.csv", "a:b?.csv", "é" * 300 + ".csv", " . ", "app=chess.csv"])
def test_a_stored_name_suits_any_system(tmp_path, name):
    first = free_place(tmp_path, name)
    first.touch()
    second = free_place(tmp_path, name)
    assert first != second and first.parent == second.parent == tmp_path and first.suffix == second.suffix
    assert re.fullmatch(r"(?!con\.)\w[\w.]*", first.name)


def test_an_upload_over_the_limit_or_cut_short_is_not_kept(server):
    study = "study/00000000000000bb"
    too_large = ask(server.url, f"{study}/files/logs?name=big.csv", "PUT", **{"Content-Length": str(MOST_BYTES + 1)})
    assert "big.csv is over the page's limit of 2 GB" in json.loads(too_large.text)["error"]

    parts = urlsplit(server.url)
    with socket.create_connection((parts.hostname, parts.port)) as connection:
        head = f"PUT {parts.path}{study}/files/logs?name=cut.csv HTTP/1.1\r\nHost: {parts.netloc}\r\n"
        connection.sendall(f"{head}Origin: http://{parts.netloc}\r\nContent-Length: 99999\r\n\r\n{BIDS}".encode())
    assert ask(server.url, f"{study}/sale").headers["Location"].endswith("/files")


def test_a_file_that_is_no_table_gets_its_message_in_place(server):
    study = "study/00000000000000cc"
    ask(server.url, f"{study}/files/logs?name=scan.pdf", "PUT", b"%PDF-1.7\n\x00\x01\x02" * 50)
    assert re.search(r'role="alert"[^>]*>[^<]*scan\.pdf', once_read(server.url, f"{study}/sale"))


def test_uploads_and_work_are_gone_at_exit(tmp_path):
    with served(tmp_path) as server:
        ask(server.url, f"{STUDY}/files/logs?name=bids.csv", "PUT", BIDS)
        assert 'id="waiting"' in ask(server.url, f"{STUDY}/sale").text
        assert len(list(server.scratch.rglob("bids.csv"))) == 2
    assert list(server.scratch.iterdir()) == []


def test_the_command_prints_an_address_that_begins_with_its_file(tmp_path, cli):
    (tmp_path / "bids.csv").write_text(BIDS)
    command = [sys.executable, "-m", "floorwise", "ui", "bids.csv", "--no-browser", "--folder", "plans", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=tmp_path) as server:
        try:
            printed = ""
            while not printed.rstrip().endswith("}"):
                printed += server.stdout.readline()
            url = json.loads(printed)["url"]
            assert "How does the sale work?" in once_read(url, "")
            assert "Cannot listen" in cli(f"ui --no-browser --port {urlsplit(url).port}").err
        finally:
            server.terminate()
    assert (tmp_path / "bids.csv").read_text() == BIDS
    assert "Cannot read nothing.csv" in cli("ui nothing.csv --no-browser").err
