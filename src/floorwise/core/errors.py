"""The one error that bad input raises, and the warnings that results carry."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec


class InputError(ValueError):
    """Something that the user can mend. The message names the place, the cause and the remedy.

    Attributes
    ----------
    code : str
        A stable name for the kind of fault, such as ``missing-column``.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class CheckFailed(InputError):
    """The input was understood, and a guard refused it. The command line exits with 1."""


@dataclass(frozen=True)
class Notice:
    """A warning: a stable ``code`` for scripts, and a ``message`` for people."""

    code: str
    message: str


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of the ``known`` names, and lists them."""
    names = list(known)
    folded = {each.casefold(): each for each in names}
    wanted = name.casefold()
    near = difflib.get_close_matches(wanted, folded, n=1) or [each for each in folded if wanted in each]
    listing = ", ".join(each[:60] for each in names[:25]) + (", ..." if len(names) > 25 else "")
    hint = f"Did you mean {folded[near[0]]!r}? " if near else ""
    return f"{hint}There are: {listing or 'none'}."


def need_extra(extra: str, *modules: str) -> None:
    """Say how to install an optional part of floorwise, if any of its modules is missing."""
    if not all(map(find_spec, modules)):
        raise InputError(
            "missing-extra", f"This needs the extra {extra!r}. Install it with: pip install 'floorwise[{extra}]'"
        )
