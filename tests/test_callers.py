"""A message names an option as its caller does, and only one that the caller has."""

import ast
import inspect
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

import floorwise as fw
from floorwise.core.callers import PROSE, PYTHON, TERMINAL, as_typed, called_by, flag_of, without_options
from floorwise.core.errors import Notice
from floorwise.experiments.opportunities import filled_only
from floorwise.nightly.ad_server import read_revenue_report
from floorwise.nightly.settings import SETTINGS_FILE, ReportSettings
from floorwise.policy.seller import SellerOptions
from floorwise.read.options import GROUP_OF, log_options
from tests.manual import commands

SOURCE = Path(fw.__file__).parent
FLAG = r"(?<![\w-])--[a-z]+(?:-[a-z]+)*(?![\w{-])"
#: What prints or runs only from the command line. The page turns flags into its own controls.
FOR_THE_TERMINAL = ("cli", "nightly", "present", "serve", "simulate", "ui")
#: The plain words that messages give as an option's value.
VALUES = """
    agent ascending auction bidder budget cluster comma control cpm csv dmy eager first fixed floors impression keep
    known linear lowest mdy no none outside own period point position prebid quality rules second sql yes
"""
NO_TIMES = "auction_id,bid\n" + "".join(f"{row // 2},{1 + row % 7}\n" for row in range(400))


@pytest.fixture(scope="module")
def texts():
    """Every string in the source but docstrings, with the file that it is in."""
    found = []
    for path in SOURCE.rglob("*.py"):
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        strings = [node for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]
        found += [(path.relative_to(SOURCE), node.value) for node in strings if node not in docstrings]
    return found


@pytest.fixture(scope="module")
def shared_texts(texts):
    """The strings that any caller may see, without the commands that they quote."""
    return [(path, re.sub("`[^`]*`", "", text)) for path, text in texts if path.parts[0] not in FOR_THE_TERMINAL]


@pytest.fixture(scope="module")
def flags():
    return {flag for _, command in commands() for option in command.params for flag in option.opts}


def test_every_flag_in_the_source_is_an_option_of_some_command_or_of_the_job(texts, flags):
    real = flags | {"--help", "--help-all", "--version"}
    named = {(str(path), flag) for path, text in texts for flag in re.findall(FLAG, re.sub("pip install .*", "", text))}
    assert len(named) > 200
    unknown = [(path, flag) for path, flag in named if flag not in real]
    # The job writes its own settings as flags too, which reach its user as the keys of its file.
    assert [
        (path, flag) for path, flag in unknown if not (path.startswith("nightly") and flag in SETTINGS_FILE.keys)
    ] == []


def test_python_has_every_option_that_a_shared_message_names(shared_texts):
    named = [(str(path), flag) for path, text in shared_texts for flag in re.findall(FLAG, text)]
    assert [(path, flag) for path, flag in named if flag not in PYTHON.keys] == []


def test_every_argument_that_has_a_flag_is_respelled(flags):
    functions = [fw.fit, fw.backtest, fw.what_if, fw.export, fw.lint, fw.price_catalogue, fw.read_log]
    arguments = [name for function in functions for name in inspect.signature(function).parameters]
    shared = {flag_of(name) for name in [*arguments, *GROUP_OF, *SellerOptions.__annotations__]} & flags
    assert shared - PYTHON.keys.keys() == set()


def test_a_word_after_a_flag_is_known_as_prose_or_as_a_value(shared_texts):
    words = {(str(path), word) for path, text in shared_texts for word in re.findall(f"{FLAG} ([a-z]+)", text)}
    assert [(path, word) for path, word in words if word not in {*PROSE, *VALUES.split()}] == []


@pytest.mark.parametrize(
    ("written", "in_python", "in_settings"),
    [
        ("Lower --min-floor.", "Lower min_floor=.", "Lower min_floor."),
        ("--time needs a column.", "time= needs a column.", "[log] time needs a column."),
        ("Pass --for csv or sql.", 'Pass target="csv" or sql.', 'Pass target = "csv" or sql.'),
        ("Pass --revenue net, or", 'Pass revenue="net", or', 'Pass [log] revenue = "net", or'),
        ("--min-floor 0.5 is high", "min_floor=0.5 is high", "min_floor = 0.5 is high"),
        ("Try --slots 1,0.5.", "Try slots=[1, 0.5].", "Try [log] slots = [1, 0.5]."),
        ("--overwrite replaces it", "overwrite=True replaces it", "[log] overwrite = true replaces it"),
        ("--bid 'it'\"'\"'s --time'.", 'bid="it\'s --time".', '[log] bid = "it\'s --time".'),
        ("the log's --bid, the bids' id", "the log's bid=, the bids' id", "the log's [log] bid, the bids' id"),
        (
            "--currency USD --rate EUR=<its worth>.",
            'currency="USD", rate="EUR=<its worth>".',
            '[log] currency = "USD", [log] rate = "EUR=<its worth>".',
        ),
    ],
)
def test_an_option_is_spelled_for_each_caller(written, in_python, in_settings):
    for caller, expected in [(TERMINAL, written), (PYTHON, in_python), (SETTINGS_FILE, in_settings)]:
        with called_by(caller):
            assert Notice("code", written).message == str(fw.InputError("code", written)) == expected
            assert as_typed(expected) == expected


def test_shares_are_a_dict_in_python():
    assert as_typed("like --shares control=0.1,test=0.9.") == 'like shares={"control": 0.1, "test": 0.9}.'


def test_a_limit_on_change_asks_for_the_floors_by_the_name_that_the_call_has(exchange):
    log = fw.read_log(exchange, auction="second-price")
    with pytest.raises(fw.InputError, match=r"^max_change= needs the current floors\. Name them with against=\.$"):
        fw.fit(log, max_change=0.2)
    with pytest.raises(fw.InputError, match=r"Give them as current=\.$"):
        fw.fit(log, fw.RuleReserve(max_change=0.2))


@pytest.mark.parametrize(
    "text",
    [
        "The column 'a --time b' is empty.",
        'The column "it\'s --time" is empty.',
        "Run `floorwise fit --for gam`.",
        "logs/--time, a--time and --time.csv are files.",
        "Run: pip install --upgrade tzdata",
        "Run once with --resume.",
    ],
)
def test_users_text_and_commands_stay(text):
    for caller in (PYTHON, SETTINGS_FILE):
        with called_by(caller):
            assert as_typed(text) == text


def test_a_worker_thread_writes_for_the_same_caller():
    with called_by(TERMINAL), ThreadPoolExecutor(1) as pool:
        assert pool.submit(as_typed, "Pass --time.").result() == "Pass --time."
    assert as_typed("Pass --time.") == "Pass time=."


def test_one_fault_reaches_three_callers(cli):
    Path("log.csv").write_text(NO_TIMES)
    Path("job.toml").write_text('logs = "log.csv"\nlive = "floors.csv"\ntarget = "csv"\n[log]\nincrement = 0.1\n')
    assert "--increment needs --auction " in cli("audit log.csv --increment 0.1 --json").json["error"]["message"]
    assert "[log] increment needs [log] auction = " in cli("run job.toml --json").json["error"]["message"]
    with pytest.raises(fw.InputError, match=r"^increment= needs auction="):
        fw.read_log("log.csv", increment=0.1)


def test_an_audit_in_python_names_no_flag(write):
    rows = pd.read_csv(write("log.csv", NO_TIMES)).assign(site="a", device="b")
    log = fw.read_log(rows, features="site")
    assert log.audit.not_features["device"] == "not named in features="
    assert "name it with time=" in log._repr_html_()


def test_an_unknown_argument_is_named_as_it_was_typed():
    with pytest.raises(fw.InputError, match=r"^auction_ids= is not an option\. Did you mean 'auction_id'"):
        fw.read_log("log.csv", auction_ids="id")


def test_the_revenue_report_is_mended_in_its_own_table(write):
    path = write("revenue.csv", "day,variant_x,revenue\n2026-01-01,a,1\n2026-01-02,b,2\n")
    report = read_revenue_report(ReportSettings(files=str(path)), log_options({}))
    assert "Name it with [revenue] arm." in report.fault


def test_a_remedy_is_left_out_for_a_caller_that_lacks_its_option():
    assert "--shares" in filled_only().template
    with called_by(SETTINGS_FILE):
        assert filled_only().template.endswith("Log those too.")
    with called_by(TERMINAL), without_options("--shares"):
        assert filled_only().template.endswith("Log those too.")


def test_each_report_spells_options_for_its_own_caller(exchange, tmp_path):
    result = fw.fit(exchange, "constant", auction="second-price")
    for caller, spelled in [(PYTHON, "pass price_unit="), (TERMINAL, "pass --price-unit")]:
        with called_by(caller):
            fw.write_report(result, tmp_path / "report.html")
        assert spelled in (tmp_path / "report.html").read_text("utf-8")
