"""Every public name explains itself, and an editor can see what its results hold."""

import dataclasses
import inspect
import subprocess
import sys
import typing

import pytest

import floorwise as fw
from floorwise.backtesting.figures.breakdown import ScenarioResult
from floorwise.bidders.registry import WITH_OWN_KEYS
from floorwise.core.results import PART, UNLISTED, FlatResult
from floorwise.policy.seller import SellerOptions
from floorwise.read.options import OPTION_GROUPS
from tests.docstrings import PUBLIC, names_in, run_example, sections_of


@pytest.mark.parametrize("name", PUBLIC)
def test_a_docstring_has_its_sections(name):
    """A type that only floorwise makes lists its attributes, and anything that users call lists its parameters."""
    public, sections = PUBLIC[name], sections_of(name)
    assert ">>>" in sections["Examples"]
    if inspect.isfunction(public):
        assert sections["Returns"].strip()
    elif not hasattr(public, "fit"):
        assert sections["Attributes"].strip()
        return
    named = {own.name for own in inspect.signature(public).parameters.values() if own.kind != own.VAR_KEYWORD}
    assert named - names_in(sections["Parameters"]) == set()


@pytest.mark.parametrize("name", [name for name in PUBLIC if not name.startswith("spark.")])
def test_the_example_runs(name, tmp_path, monkeypatch):
    """Those that need Spark run with its other tests."""
    monkeypatch.chdir(tmp_path)
    run_example(name)


def test_read_log_lists_every_option_and_fit_every_term():
    listed = sections_of("read_log")["Parameters"]
    options = {name: option for group in OPTION_GROUPS.values() for name, option in group.model_fields.items()}
    assert set(options) <= names_in(listed) and "--" not in listed
    assert all(option.description for option in options.values())
    assert f"bid\n    {options['bid'].description}\n" in listed
    assert set(SellerOptions.__annotations__) <= names_in(sections_of("fit")["Parameters"])


def types_of_keys(record):
    hints = typing.get_type_hints(record)
    for member in dataclasses.fields(record):
        if member.metadata == PART:
            yield from types_of_keys(hints[member.name])
        elif member.metadata != UNLISTED:
            yield member.name, hints[member.name]


@pytest.mark.parametrize(
    "result", [public for public in PUBLIC.values() if inspect.isclass(public) and issubclass(public, FlatResult)]
)
def test_every_key_of_a_result_is_declared_with_its_type(result):
    keys = dict(types_of_keys(result))
    if result is fw.Backtest:
        figures = typing.get_type_hints(ScenarioResult)
        keys |= {key: figures[name] | None for scenario in WITH_OWN_KEYS for key, name in scenario.own_keys.items()}
    no_keys = {member.name for member in dataclasses.fields(result) if member.metadata in (PART, UNLISTED)}
    assert {name: hint for name, hint in typing.get_type_hints(result).items() if name not in no_keys} == keys


def test_a_type_checker_is_shown_every_public_name():
    source = inspect.getsource(fw)
    assert [name for name in dir(fw) if f"import {name} as {name}\n" not in source] == ["__version__"]


def test_importing_floorwise_imports_nothing_else():
    code = "import sys, floorwise; print([name for name in sys.modules if name.startswith(('floorwise.', 'numpy'))])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
