"""``--help`` is short, and ``--help-all`` has every option that applies."""

import re

import pytest

from floorwise.cli.help import FIRST_OPTIONS, OUT_OF_PLACE
from tests.manual import commands, options_page

COMMANDS = dict(commands())


@pytest.fixture(scope="module")
def page():
    return options_page()


def options_in(done):
    assert done.status == 0
    return set(re.findall(r"^│ (?:\*  |   )?(--[a-z-]+)", done.out, re.MULTILINE))


@pytest.mark.parametrize("name", COMMANDS)
def test_help_is_short_and_help_all_has_the_rest(cli, page, name, monkeypatch):
    monkeypatch.setattr("typer.rich_utils.MAX_WIDTH", 200)
    monkeypatch.setenv("COLUMNS", "200")
    command = COMMANDS[name]
    accepted = {own.opts[0] for own in command.params if own.opts[0].startswith("-")} | {"--help"}
    required = {own.opts[0] for own in command.params if own.required} & accepted
    short, full = options_in(cli(f"{name} --help")), options_in(cli(f"{name} --help-all"))

    assert len(short) <= 25 and {"--help-all", "--json", *required} <= short <= full
    assert full == accepted - OUT_OF_PLACE.get(command.name, set())
    assert OUT_OF_PLACE.get(command.name, set()) <= accepted
    assert set(re.findall(r"--[a-z-]+", command.epilog)) <= short
    assert set(FIRST_OPTIONS.get(command.name, "").split()) <= short
    assert all(f"`{flag}`" in page for flag in accepted - {"--help", "--help-all", "--json"})


def test_no_list_of_first_options_is_too_long():
    assert max(len({*listed.split(), "--help", "--help-all"}) for listed in FIRST_OPTIONS.values()) <= 25


def test_a_catalogue_lists_nothing_of_ads(cli):
    listed = options_in(cli("catalogue --help-all"))
    assert {"--increment", "--buy-now", "--relist"} <= listed
    assert not listed & {"--slots", "--quality", "--budget", "--strategy", "--requests", "--per-buyer"}
