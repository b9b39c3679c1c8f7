"""The command to run after a fit, written out with the user's own files and options."""

from __future__ import annotations

from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import typer

from floorwise.auction.sides import SIDES
from floorwise.cli.help import OUT_OF_PLACE
from floorwise.core.errors import redacted
from floorwise.core.shell import shell_line, shell_word

if TYPE_CHECKING:
    from floorwise.fitting import FitResult

_LONGEST = 220  # characters of logs and options that are worth repeating
_MODEL = "model.json"
#: The parameters of ``fit`` that say what to write or print, which another command must not inherit.
_OF_OUTPUTS = ("model", "report", "statement", "checklist", "rejects", "overwrite", "by", "verbose")


def next_step(context: typer.Context, result: FitResult) -> str:
    """Return what to do about the verdict of the ``fit`` that ``context`` ran."""
    advice = result.policy.advice
    assert advice is not None
    if advice.blames_the_log:
        return f"see how the log was read, with floorwise audit {_repeated(context, ['audit'])}"
    if advice.verdict == "keep":
        return "change nothing, and run floorwise fit again when you have more data."
    if advice.verdict == "experiment":
        return _experiment(context, result)

    model = context.params["model"]
    if not model:
        return _fit_again(context, f"-o {_MODEL}")
    from floorwise.exports.targets import file_suffix

    target = context.params["target"] or ("csv" if result.policy.is_table else "onnx")
    name = "new-ceilings" if _is_a_buyers(result) else "new-floors"  # not a name that the live file is likely to have
    return f"floorwise export {shell_word(str(model))} --for {target} -o {name}.{file_suffix(target)}"


def _experiment(context: typer.Context, result: FitResult) -> str:
    """Return the command that tries floors out, in the way that suits the kind of sale."""
    # These are slow to import.
    from floorwise.experiments.follow_up import lift_to_plan_for, target_to_test_on
    from floorwise.exports.targets import file_suffix
    from floorwise.totals.result import HistoryResult

    model = context.params["model"]
    target = target_to_test_on(context.params["target"])
    unusable = [] if target == context.params["target"] else ["target"]
    if isinstance(result.backtest, HistoryResult):
        return f"floorwise init {_repeated(context, ['init'], unusable)}"

    # A saleroom has too few lots for a test with arms.
    sells_lots = result.backtest.scope.auction == "ascending" and not _is_a_buyers(result)
    if sells_lots and context.params["multiple_of"]:
        return f"floorwise catalogue NEXT-SALE.csv {_repeated(context, ['catalogue'])} -o sheet.csv"

    if not result.policy.is_table:  # a test's arms are tables
        return _fit_again(context, f"--for csv -o {shell_word(str(model or _MODEL))}", ["method", "target", "model"])
    if not model:
        return _fit_again(context, f"-o {_MODEL}")
    inputs = _repeated(context, ["experiment", "plan"], unusable)
    if lift := lift_to_plan_for(result.choices, result.policy.side):
        inputs += f" --lift {lift:g}"
    return f"floorwise experiment plan {shell_word(str(model))} {inputs} -o plan.{file_suffix(target)}"


def _is_a_buyers(result: FitResult) -> bool:
    return result.policy.side is SIDES["lowest"]


def _fit_again(context: typer.Context, added: str, without: Collection[str] = ()) -> str:
    return f"floorwise fit {_repeated(context, ['fit'], without)} {added}"


def _repeated(context: typer.Context, path: list[str], without: Collection[str] = ()) -> str:
    """Return the fit's logs, and those of its options that the command at ``path`` takes too, as a shell reads them."""
    command: Any = context.find_root().command
    for name in path:
        command = command.commands[name]
    taken = {own.name for own in command.params if own.opts[0] not in OUT_OF_PLACE.get(path[-1], ())}

    words = list(context.params["logs"])
    for option in context.command.params:
        name = option.name or ""
        value = context.params[name]
        is_given = value not in (None, (), [], option.default)
        if not is_given or name not in taken or name in ("logs", *_OF_OUTPUTS, *without):
            continue
        if value is True:
            words.append(option.opts[0])
            continue
        for each in value if isinstance(value, list | tuple) else [value]:
            words += [option.opts[0], str(each)]

    line = shell_line(map(redacted, words))
    return line if len(line) <= _LONGEST else "LOG... [the same options for the log]"
