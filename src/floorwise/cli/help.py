"""Which options a command's ``--help`` and ``--help-all`` show. A command accepts its options whether shown or not."""

from __future__ import annotations

import copy
from dataclasses import fields
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from floorwise.auction.ascending import Ascending
from floorwise.auction.mechanisms import RuleOptions
from floorwise.cli.options import Command, flag, in_place_of

_WANTS_ALL = "floorwise.help-all"  # a key of the context's ``meta``

_OF_A_LOG = "--auction --winner --auction-id --bid --floor --currency --price-unit --settings"
#: The options that a first run needs, for each command that has too many to show. With the two for help, at most 25.
FIRST_OPTIONS = {
    "audit": f"{_OF_A_LOG} --bidder --time --top --second --requests --features --exclude --where --rejects --json",
    "fit": f"{_OF_A_LOG} --output --for --choose --protect --against --report --verbose --json --slots --requests "
    "--fields --min-floor --min-sell-rate --multiple-of --unsold-value-column",
    "backtest": f"{_OF_A_LOG} --against --prices --by --statement --report --json --slots --unsold-value-column",
    "what-if": f"{_OF_A_LOG} --only --against --by --report --json --slots --unsold-value-column",
    "catalogue": "--auction --multiple-of --output --report --fields --price-step --vary --json --floor --paid "
    "--status --secret-reserve --currency --max-floor-column --acts-as --commission --buyers-premium --settings",
    "plan": f"{_OF_A_LOG} --output --for --against --design --unit --max-loss --lift --multiples --field-map --json",
    "read": f"{_OF_A_LOG} --plan --arm --control --current --unit --by --output --next --report --revenue --json",
    "init": f"{_OF_A_LOG} --output --for --origins --requests --per --json",
}

_OF_REPORTS = {"--requests", "--impressions", "--per", "--baseline"}
_RULES_OF_LOTS = {"auction", *(rule.name for rule in fields(Ascending))}
_OF_OTHER_AUCTIONS = {flag(name) for name in RuleOptions.model_fields if name not in _RULES_OF_LOTS}
_OF_ADS = {"--strategy", "--budget", "--deal", "--deals", "--arm", "--min-click-share"}
#: The options that a command shares with others, though they are for data that it does not work on.
OUT_OF_PLACE = {
    "backtest": _OF_REPORTS,
    "what-if": _OF_REPORTS,
    "plan": _OF_REPORTS,
    "catalogue": _OF_REPORTS | _OF_OTHER_AUCTIONS | _OF_ADS,
}


class ShortHelpCommand(TyperCommand):
    """A command whose help leaves out the options that its reader is unlikely to want."""

    def format_help(self, ctx: Any, formatter: Any) -> None:
        """Print the help of a copy that has only the parameters to show."""
        wants_all = ctx.meta.get(_WANTS_ALL, False)
        shown = copy.copy(self)
        shown.params = [own for own in self.params if self._shows(own.opts[0], wants_all)]
        TyperCommand.format_help(shown, ctx, formatter)

    def _shows(self, spelling: str, wants_all: bool) -> bool:
        name = self.name or ""
        is_argument = not spelling.startswith("-")
        if is_argument or spelling == "--help-all":
            return True
        if name in FIRST_OPTIONS and not wants_all:
            return spelling in FIRST_OPTIONS[name].split()
        return spelling not in OUT_OF_PLACE.get(name, ())


def _print_all_help(context: typer.Context, wanted: bool) -> None:
    if wanted:
        context.meta[_WANTS_ALL] = True
        typer.echo(context.get_help())
        raise typer.Exit


def with_help_all(command: Command) -> Command:
    """Give a command the option ``--help-all``."""

    def run(help_all: bool | None, **given: Any) -> None:
        command(**given)

    option = typer.Option("--help-all", is_eager=True, callback=_print_all_help, help="Show every option and exit.")
    return in_place_of(command, run, {"help_all": Annotated[bool | None, option]})
