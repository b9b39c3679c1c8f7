"""What macOS and Windows do differently, acted out on any system."""

import errno
import json
import logging
import ntpath
import os
import subprocess
import sys
import tomllib
from contextlib import ExitStack, nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest
from pyarrow.fs import LocalFileSystem

import floorwise as fw
from floorwise.core import outputs, shell
from floorwise.core.callers import as_typed
from floorwise.core.errors import redacted
from floorwise.core.outputs import Output, check_apart
from floorwise.nightly.init import nightly_schedule
from floorwise.nightly.pushing import _find_program
from floorwise.nightly.states import Memory
from floorwise.nightly.store import Store, Writes
from floorwise.read.files import stores
from floorwise.read.sources import json_rows, spill
from floorwise.read.sources.paths import expand, partition_of
from floorwise.serve.journal import Journal
from floorwise.ui import tasks, work

NO_LIBOMP = "dlopen(lib_lightgbm.dylib, 0x0006): Library not loaded: @rpath/libomp.dylib\n  Reason: tried: '/opt'"


@pytest.fixture
def system(monkeypatch):
    """Name another system to floorwise alone, since libraries that believed it would fail."""

    def become(platform):
        for module in ("core.shell", "bidders.level.booster"):
            monkeypatch.setattr(f"floorwise.{module}.sys", SimpleNamespace(platform=platform))

    return become


@pytest.fixture
def without_openmp(tmp_path, monkeypatch):
    (tmp_path / "lightgbm.py").write_text(f"raise OSError({NO_LIBOMP!r})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "lightgbm", raising=False)


def is_open(path):
    return any(os.path.realpath(link) == os.path.realpath(path) for link in Path("/proc/self/fd").iterdir())


@pytest.fixture
def open_files_stay(monkeypatch):
    """As on Windows, a file that is open can be neither renamed, replaced nor deleted."""
    if sys.platform != "linux":
        pytest.skip("only Linux lists the open files")

    def guarded(call):
        def attempt(*paths, dir_fd=None):
            folder = "" if dir_fd is None else f"/proc/self/fd/{dir_fd}"
            if any(is_open(Path(folder, path)) for path in paths):
                raise PermissionError(errno.EACCES, "It is being used by another process")
            return call(*(Path(folder, path) for path in paths))

        return attempt

    for name in ("replace", "rename", "unlink"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))


@pytest.mark.parametrize(
    ("platform", "target", "remedy"),
    [("darwin", "", "brew install libomp"), ("linux", "--for csv", "libgomp1"), ("win32", "", "Visual C++")],
)
def test_a_fit_without_openmp_names_the_remedy(platform, target, remedy, without_openmp, system, cli, exchange):
    exchange.to_parquet("bids.parquet")
    system(platform)
    done = cli(f"fit bids.parquet --auction second-price --json {target}")
    assert (done.status, done.json["error"]["code"]) == (3, "missing-library")
    assert remedy in done.err and "libomp.dylib" in done.err and "Reason" not in done.err


def test_so_does_the_page(without_openmp, system, exchange, tmp_path, monkeypatch):
    (tmp_path / work.FILES).mkdir()
    exchange.to_parquet(tmp_path / work.FILES / "bids.parquet")
    arguments = {"logs": ["bids.parquet"], "reading": {"auction": "second-price"}, "options": {}}
    (tmp_path / work.TASK).write_text(json.dumps(["fit", arguments]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tasks, "LOGGER", logging.Logger("worker"))
    system("darwin")
    tasks.main(tmp_path)
    assert "brew install libomp" in json.loads((tmp_path / work.OUTCOME).read_bytes())["error"]


def test_time_zones_are_known_without_the_systems_list():
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))["project"]
    assert any(each.startswith("tzdata") for each in project["dependencies"])
    program = "import zoneinfo; assert 'Asia/Tokyo' in zoneinfo.available_timezones()"
    subprocess.run([sys.executable, "-c", program], env=os.environ | {"PYTHONTZPATH": ""}, check=True)


def test_the_collector_rotates_and_loses_nothing_while_a_scanner_holds_its_file(open_files_stay, tmp_path):
    journal = Journal(tmp_path)
    journal.append(["1\n"])
    journal.rotate()
    journal.append(["2\n"])
    with (tmp_path / ".collecting").open("rb"), pytest.raises(PermissionError):
        journal.rotate()
    journal.append(["3\n"])
    journal.close()
    assert sorted(path.read_text() for path in tmp_path.glob("events-*")) == ["1\n", "2\n3\n"]


def test_an_output_that_is_open_is_waited_for_and_then_named(open_files_stay, write, monkeypatch):
    path = write("floors.txt", "old")
    with path.open("rb") as held:
        monkeypatch.setattr(outputs, "time", SimpleNamespace(sleep=lambda _: None))
        with pytest.raises(fw.InputError, match=r"floors\.txt: it is open in another program"):
            Output(path).write("new")
        assert list(path.parent.iterdir()) == [path] and path.read_text() == "old"

        outputs.time.sleep = lambda seconds: seconds and held.close()
        Output(path).write("new")
    assert path.read_text() == "new"


def test_duckdb_is_given_json_in_a_closed_file(open_files_stay, write, monkeypatch):
    were_open = []
    literal = json_rows.file_literal
    monkeypatch.setattr(json_rows, "file_literal", lambda path: were_open.append(is_open(path)) or literal(path))
    path = write("bids.json", json.dumps([{"auction_id": row // 2, "bid": 1 + row} for row in range(20)]))
    assert len(fw.read_log(path, auction="second-price")) == 10
    assert set(were_open) == {False}


def test_scratch_folders_are_cleared_and_an_open_file_hides_no_error(open_files_stay, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    lock = tmp_path / "floorwise-scratch-abandoned" / "in-use"
    lock.parent.mkdir()
    lock.touch()
    os.utime(lock, (0, 0))
    with ExitStack() as still_open, pytest.raises(fw.InputError, match="damaged"), spill.scratch_folder() as folder:
        still_open.enter_context((folder / "copy").open("wb"))
        raise fw.InputError("bad-file", "It is damaged.")
    assert not lock.parent.exists()


def test_the_page_leaves_a_jobs_folder_when_its_run_fails(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    with pytest.raises(fw.InputError):
        tasks.run_job(str(write("job.toml", "nonsense")), None)
    assert Path.cwd() == tmp_path.parent


def test_a_jobs_files_may_be_on_another_drive_than_its_state(tmp_path, monkeypatch):
    monkeypatch.setattr(os.path, "relpath", lambda *_: ntpath.relpath(r"D:\floors.csv", r"C:\state"))
    with Store.opened(str(tmp_path / "floors.csv"), tmp_path / "state", lock=True) as store:
        store.commit(Memory(), Writes(Memory(), b"floor\n1\n", {tmp_path / "report.txt": b"done"}))
        assert not store.is_edited(store.memory())
    assert (tmp_path / "report.txt").read_bytes() == b"done"


def test_outputs_that_differ_only_in_case_are_refused():
    with pytest.raises(fw.InputError, match="named for two outputs"):
        check_apart([Output("Floors.csv"), Output("floors.csv")])


def test_what_the_desktop_leaves_in_a_folder_is_no_log(write, tmp_path):
    for name in ("desktop.ini", "Thumbs.db", ".DS_Store", "~$week.xlsx"):
        write(name, "x")
    report = write("week.xlsx", "x")
    assert expand(tmp_path) == expand(tmp_path / "*.xlsx") == [report]


def test_objects_get_names_that_windows_allows_and_never_overwrite_each_other(system, tmp_path, monkeypatch):
    def download(hour, copies):
        (tmp_path / "bucket" / hour).mkdir(parents=True)
        (tmp_path / "bucket" / hour / "bids.csv").touch()
        return stores.download("s3://bucket", tmp_path / copies)

    monkeypatch.setattr(stores, "_opened", lambda _: nullcontext((LocalFileSystem(), f"{tmp_path}/bucket")))
    system("win32")
    (copy,) = download("hour=10:00", "first")
    assert ":" not in str(copy) and partition_of(copy) == {"hour": "10:00"}
    with pytest.raises(fw.InputError, match="from another object's name"):
        download("hour=10%3A00", "second")


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("bids.csv", "bids.csv"),
        ("R&D", '"R&D"'),
        ("it's the bid", '"it\'s the bid"'),
        ('19" rack', '"19"" rack"'),
        ("C:\\my logs\\", '"C:\\my logs\\\\"'),
    ],
)
def test_windows_gets_double_quotes_which_python_is_told_without(text, word, system):
    system("win32")
    assert shell.shell_word(text) == word
    assert as_typed(f"Pass --bid {word}.") == f"Pass bid={json.dumps(text)}."


def test_windows_is_told_of_its_own_scheduler(system, tmp_path):
    system("win32")
    advice, line = nightly_schedule(tmp_path / "shop" / "job.toml")
    assert "cron" not in advice and line.startswith('schtasks /create /sc daily /st 03:30 /tn "floorwise shop job"')
    assert line.endswith(f'''/tr "'{sys.executable}' -m floorwise run '{tmp_path / "shop" / "job.toml"}'"''')


def test_a_pushing_program_is_found_from_the_jobs_folder(tmp_path):
    assert _find_program("./set-floors", tmp_path) == str(tmp_path / "set-floors")
    assert Path(_find_program("sh", tmp_path)).is_absolute()


def test_a_drive_is_not_taken_for_a_url_with_a_password():
    message = "C:/bids.csv: line 3 has ann@shop.example."
    assert redacted(message) == message
