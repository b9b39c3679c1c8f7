"""The manual's examples run and print what it shows, its links lead somewhere, and its reference is complete."""

import ast
import dataclasses
import importlib.util
import os
import pkgutil
import re
import shlex
import shutil
import subprocess
import sys
import typing
from pathlib import Path

import pytest

import floorwise as fw
from floorwise.backtesting import verdict
from floorwise.backtesting.explain import Explanation
from floorwise.backtesting.figures.baselines import Method
from floorwise.backtesting.figures.breakdown import OtherMean, RuleUse, ScenarioResult
from floorwise.backtesting.figures.segments import Group
from floorwise.backtesting.gain_sources import BuyerGain
from floorwise.backtesting.results import Backtest
from floorwise.catalogue.pricing import PricedCatalogue, PricedLot
from floorwise.catalogue.sale import SaleTotals
from floorwise.checks.agreement import Agreement
from floorwise.core.findings import Finding
from floorwise.core.results import PART, UNLISTED
from floorwise.experiments.jobs import Reading
from floorwise.experiments.measurement import Arm
from floorwise.experiments.plan import Plan, PlannedArm
from floorwise.learn.theory import Bound
from floorwise.nightly.result import Night
from floorwise.policy.changes import Change
from floorwise.read.audit import Audit
from floorwise.simulate.writing import Simulation
from floorwise.totals.projection import CellResult, Projection
from tests.manual import options_page, transitions_table

ROOT = Path(__file__).parents[1]
PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
TEXTS = {name: path.read_text(encoding="utf-8") for name, path in PAGES.items()}


NUMBER = r"[+-]?\d[\d,]*(?:\.\d+)?"


def says_the_same(printed, shown):
    """Compare words exactly, and numbers with their signs. Another processor may move a number's last digit."""
    ours, theirs = (re.findall(rf"{NUMBER}|[A-Za-z]+", re.sub(r"candidate-\S+", "", text)) for text in (printed, shown))

    def is_close(one, other):
        if not (re.fullmatch(NUMBER, one) and re.fullmatch(NUMBER, other) and "." in other):
            return one == other
        last_digit = 10.0 ** -len(other.partition(".")[2])
        return abs(float(one.replace(",", "")) - float(other.replace(",", ""))) <= 1.5 * last_digit

    return len(ours) == len(theirs) and all(map(is_close, ours, theirs))


def test_a_figure_that_moved_is_noticed():
    assert says_the_same("Lift: +81.4%", "Lift:  +81.3%")
    assert not any(says_the_same(f"Lift: {lift}", "Lift: +81.3%") for lift in ("-8.3%", "-81.3%", "+82.3%", ""))


@pytest.mark.slow
@pytest.mark.parametrize("page", [name for name, text in TEXTS.items() if re.search("```(sh|python)", text)])
def test_what_a_page_shows_runs(cli, page, request, monkeypatch):
    monkeypatch.setattr("floorwise.bidders.registry.FOR_EVERY_AUCTION", [])  # a page adds to it
    done = None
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
        elif language == "text":  # the start of what the last command printed, or all of a fit's one screen
            is_one_screen = "Add --verbose for" in done.out
            lines = done.out.splitlines()[: None if is_one_screen else block.count("\n")]
            printed = "".join(f"{line.rstrip()}\n" for line in lines)
            if request.config.getoption("--update-golden"):
                PAGES[page].write_text(
                    PAGES[page].read_text("utf-8").replace(f"```text\n{block}```", f"```text\n{printed}```", 1), "utf-8"
                )
            else:
                assert says_the_same(printed, block), printed
        elif language == "sh":
            for program, *arguments in map(shlex.split, block.replace("\\\n", "").splitlines()):
                if program == "floorwise":
                    done = cli(*arguments)
                    assert done.status == 0, (arguments, done.err)
                else:
                    subprocess.run([program, *arguments], check=True)


@pytest.mark.parametrize("page", PAGES)
def test_links(page):
    for target, heading in re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", TEXTS[page]):
        path = PAGES[page].parent / (target or page)
        assert path.exists(), target
        titles = re.findall("^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE) if heading else [""]
        assert heading in [re.sub(r"[^\w-]", "", title.lower().replace(" ", "-")) for title in titles]


def test_the_options_page_is_current(request):
    if request.config.getoption("--update-golden"):
        (ROOT / "docs" / "options.md").write_text(options_page(), "utf-8")
    assert (ROOT / "docs" / "options.md").read_text("utf-8") == options_page()


def test_the_nightly_jobs_table_is_current(request):
    (shown,) = re.findall(r"^\| From \| When .*\n(?:\|.*\n)*", TEXTS["nightly.md"], re.MULTILINE)
    if request.config.getoption("--update-golden"):
        PAGES["nightly.md"].write_text(
            PAGES["nightly.md"].read_text("utf-8").replace(shown, transitions_table()), "utf-8"
        )
    else:
        assert shown == transitions_table()


def named_in(page):
    return set(re.findall(r"`([\w-]+)", TEXTS[page]))


def test_every_public_name_and_reason_is_explained():
    assert set(fw.__all__) <= named_in("reference.md")
    reasons = {reason.code for reason in vars(verdict).values() if isinstance(reason, Finding)} | set(verdict.GRAVEST)
    assert reasons <= named_in("evidence.md") | named_in("trust.md") | named_in("live-tests.md")


def printed_keys(record):
    for member in dataclasses.fields(record):
        if member.metadata == PART:
            yield from printed_keys(typing.get_type_hints(record)[member.name])
        elif member.metadata != UNLISTED:
            yield member.name


def test_every_json_key_is_explained():
    of_logs = (Audit, Agreement, Simulation)
    of_backtests = (Backtest, ScenarioResult, OtherMean, BuyerGain, RuleUse, Group, Method, Bound, Explanation)
    of_backtests += (Projection, CellResult)
    of_backtests += (PricedCatalogue, PricedLot, SaleTotals)
    of_tests = (Plan, PlannedArm, Reading, Arm, Change, Night)
    keys = {key for record in (*of_logs, *of_backtests, *of_tests) for key in printed_keys(record)}
    assert keys - named_in("json.md") == {"tables"}  # which a plan writes to its file


def test_every_message_code_is_explained():
    makers = "Finding|InputError|CheckFailed|NoBids|Notice|print_error|_error|_warning"
    source = "".join(path.read_text("utf-8") for path in Path(fw.__file__).parent.rglob("*.py"))
    codes = set(re.findall(rf'\b(?:{makers})[(,]\s*"([a-z-]+)",', source))
    assert (
        len(codes) > 150
        and codes - named_in("messages.md") - named_in("evidence.md") - named_in("trust.md") - named_in("live-tests.md")
        == set()
    )


def stated_findings():
    """Yield the code of each finding in the source, and each verdict that it may allow."""
    for module in pkgutil.walk_packages(fw.__path__, "floorwise."):
        tree = ast.parse(Path(importlib.util.find_spec(module.name).origin).read_text("utf-8"))
        for call in ast.walk(tree):
            if isinstance(call, ast.Call) and getattr(call.func, "id", None) == "Finding":
                code = call.args[0]
                if isinstance(code, ast.Name):
                    code = ast.Constant(getattr(importlib.import_module(module.name), code.id))
                allows = next(
                    (keyword.value for keyword in call.keywords if keyword.arg == "allows"), ast.Constant("adopt")
                )
                pattern = "".join(
                    part.value if isinstance(part, ast.Constant) else ".*" for part in getattr(code, "values", [code])
                )
                yield from ((pattern, node.value) for node in ast.walk(allows) if isinstance(node, ast.Constant))


def test_each_warning_shows_the_best_verdict_that_it_allows():
    findings = list(stated_findings())
    rows = re.findall(r"^\| (`.*`) \| `(keep|experiment|adopt)` \|", TEXTS["messages.md"], re.MULTILINE)
    shown = {code: best for codes, best in rows for code in re.findall(r"[\w-]+", codes)}
    order = ["keep", "experiment", "adopt"]
    allowed = {
        code: max(
            (allows for pattern, allows in findings if re.fullmatch(pattern, code)), key=order.index, default="adopt"
        )
        for code in shown
    }
    assert len(shown) > 50 and shown == allowed
    capping = {pattern for pattern, allows in findings if allows != "adopt" and "gain-if" not in pattern}
    assert {pattern for pattern in capping if not any(re.fullmatch(pattern, code) for code in shown)} == set()
