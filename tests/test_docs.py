"""The manual's commands and code run, its links lead somewhere, and it names every option."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import floorwise as fw
from floorwise.cli.app import app
from floorwise.jobs.nightly.settings import Settings

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
TEXTS = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}


@pytest.mark.parametrize("page", [name for name, text in TEXTS.items() if re.search("```(sh|python)", text)])
def test_what_a_page_shows_runs(cli, page):
    for language, block in re.findall(r"```(\w+)\n(.*?)```", TEXTS[page], re.DOTALL):
        if language in ("toml", "csv"):  # its first line names the file
            name, content = block.split("\n", 1)
            Path(name.removeprefix("# ")).write_text(content, encoding="utf-8")
        elif language == "python" and "pyspark" in block:
            if not shutil.which("java") and not os.environ.get("CI"):
                pytest.skip("Java is not installed, so Spark cannot run")
            local = {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
            local["PYSPARK_SUBMIT_ARGS"] = "--master local[1] --conf spark.ui.enabled=false pyspark-shell"
            subprocess.run([sys.executable, "-c", block], check=True, env=os.environ | local)
        elif language == "python":
            exec(block, {})
        elif language == "sh":
            for program, *arguments in map(shlex.split, block.replace("\\\n", "").splitlines()):
                if program == "floorwise":
                    done = cli(*arguments)
                    assert done.status == 0, (arguments, done.err)
                else:
                    subprocess.run([program, *arguments], check=True)


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for target, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", TEXTS[page]):
        path = PAGES[page].parent / (target or page)
        assert path.exists(), target
        titles = re.findall("^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE) if heading else [""]
        assert heading in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles]


def test_every_option_setting_and_public_name_is_in_the_manual():
    def flags(command):
        own = [flag for option in command.params for flag in option.opts if flag.startswith("--")]
        return own + [flag for each in getattr(command, "commands", {}).values() for flag in flags(each)]

    words = set(re.findall(r"[\w-]+", "".join(TEXTS.values())))
    assert {*flags(typer.main.get_command(app)), *Settings.model_fields, *fw.__all__} - words == set()
