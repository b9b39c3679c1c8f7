"""Trouble on the machine, not in the input."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from floorwise.core.errors import redacted, without_secrets

SWEEP = "import numpy as np, floorwise as fw; print(fw.best_reserve(np.arange(9.0), np.zeros(9)).reserve)"


@pytest.mark.slow
def test_a_damaged_cache_of_compiled_code_is_made_again(tmp_path):
    def run():
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        return subprocess.run([sys.executable, "-c", SWEEP], env=env, capture_output=True, text=True, check=True).stdout

    first, cached = run(), list(tmp_path.rglob("*.nb[ic]"))
    for path in cached:
        path.write_bytes(b"")
    assert (run(), bool(cached)) == (first, True)


def test_an_unwritable_output_is_refused_before_any_work(cli, monkeypatch):
    def refuse(_):
        raise PermissionError(13, "Permission denied")

    Path("empty.csv").touch()
    monkeypatch.setattr(Path, "touch", refuse)
    assert cli("fit empty.csv -o model.json --json").json["error"]["code"] == "bad-output"


def test_scratch_files_of_dead_writers_go(cli):
    with subprocess.Popen([sys.executable, "-c", ""]) as dead:
        pass
    for pid in (dead.pid, os.getpid()):
        Path(f".floors.csv.{pid}-ab.part").touch()
    cli("export 1 --for csv -o floors.csv")
    assert [path.name for path in Path().glob(".*.part")] == [f".floors.csv.{os.getpid()}-ab.part"]


def test_ctrl_c_during_the_first_imports_prints_no_traceback():
    code = (
        "import sys; from floorwise.cli.entry import main\n"
        "class Stop:\n  def find_spec(*_): raise KeyboardInterrupt\n"
        "sys.meta_path.insert(0, Stop()); main()"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (130, False)


@pytest.mark.parametrize(
    "url",
    [
        "s3://KEY:hunter2@b/m",
        "s3://KEY:hunter2/x+y@b/m",
        "pg://me@corp.com:hunter2@db/x",
        "pg://me:a hunter2@db/x",
        "pg://db/x?password=hunter2",
    ],
)
def test_a_password_is_never_printed(cli, url):
    assert "hunter2" not in redacted(f"Cannot read {url}.") + without_secrets("Cannot parse hunter2", url)
    for arguments in (["simulate", "level", "-o", url], ["audit", url.replace("s3", "other")]):
        found = cli("", *arguments)
        assert found.status == 2 and "hunter2" not in found.out + found.err
