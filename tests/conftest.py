import gc
import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from playwright.sync_api import sync_playwright

import floorwise as fw
from benchmarks.trials import frame_of
from floorwise.bidders.lots import ensemble, prospects, scenarios
from floorwise.catalogue import sale
from floorwise.cli.main import run
from floorwise.simulate.sample import draw
from tests.servers import postgres_server

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=150)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--update-golden", action="store_true", help="Store new golden results.")


@pytest.hookimpl(tryfirst=True)  # before -m chooses by the marks
def pytest_collection_modifyitems(items):
    for item in items:
        if "program" in item.fixturenames:
            item.add_marker("slow")


def pytest_collection_finish():
    """Spare the garbage collector from searching every imported module and collected test again and again."""
    gc.freeze()


@pytest.fixture(scope="module")
def no_comparison_forest():
    """Fit tables without the forest that is shown beside them, which changes no floor or verdict."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fw.RuleReserve, "benchmark", lambda _: None)
        yield


@pytest.fixture
def small_ensemble(monkeypatch):
    """Model an ascending auction's bidders with few members. Not for a test of the model's figures or intervals."""
    for module in (ensemble, prospects, scenarios, sale):
        monkeypatch.setattr(module, "ENSEMBLE_SIZE", 4)


@pytest.fixture(scope="session")
def exchange():
    """A simulated log, one row per bid. Copy it before changing it."""
    return frame_of(draw("exchange", 8000, seed=1).rows())


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run a command line in a scratch folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FLOORWISE_DEBUG", raising=False)

    def call(line, *more):
        status = run([*line.split(), *map(str, more)])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err, json=json.loads(out) if "--json" in line else None)

    return call


@pytest.fixture
def write(tmp_path):
    def file(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return file


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real sample files are not beside this checkout")
    return folder


@pytest.fixture
def by_bid():
    """Lay out an array of bids, a row for each auction and NaN for none, as a log with a row for each bid."""

    def frame(bids, named=True, **columns):
        kept = ~np.isnan(bids)
        kept[~kept.any(axis=1), 0] = True
        auction, seat = np.nonzero(kept)
        rest = {
            name: values[kept] if np.ndim(values) == 2 else np.broadcast_to(values, len(bids))[auction]
            for name, values in columns.items()
        }
        return pd.DataFrame(
            {
                "auction_id": auction,
                "bid": bids[kept],
                **({"bidder": [f"b{each}" for each in seat]} if named else {}),
                **rest,
            }
        )

    return frame


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def program():
    """Find an outside program by any of its names. Without it a test skips, except in CI. Such a test is slow."""

    def find(*names):
        if path := next(filter(None, map(shutil.which, names)), None):
            return path
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")

    return find


@pytest.fixture(scope="module")
def browser(program):
    path = program("chromium", "chromium-browser", "google-chrome")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=quiet) as running:
        yield running


@pytest.fixture(scope="module")
def postgres(program):
    with postgres_server(program("initdb", *map(str, Path("/usr/lib/postgresql").glob("*/bin/initdb")))) as url:
        yield url
