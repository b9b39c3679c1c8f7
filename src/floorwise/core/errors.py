"""The one error that bad input raises, and the warnings that results carry."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from importlib.util import find_spec
from urllib.parse import unquote

#: Each has two groups: what leads up to a secret, and the secret.
_SECRETS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        r"([?&][\w-]*(?:password|secret|token|sig|key)[\w-]*=)((?:[^&\n]*?(?=&|: |\. |\.?$))|[^&\s]*)",
        r"((?<![?&\w])(?:\w*password|passwd|pwd) *= *)('(?:\\.|[^'])*'|\"[^\"]*\"|.*?(?=[ ;]+\w+ *=|: |\. |\.?$))",
        r"(\w:/{1,2}[^/:\s]*:)(?!\d+(?:/[^@\s]*)?(?:[:.,]? |$))((?:(?!://).)*)(?=@)",
    )
]


def redacted(text: str, mark: str = "***") -> str:
    """Return text with any password replaced, be it in a URL or in a string like ``host=db password=...``."""
    return reduce(lambda left, secret: secret.sub(lambda match: match[1] + mark, left), _SECRETS, text)


def without_secrets(text: str, source: str) -> str:
    """Remove a source's password from a library's message, which may quote it decoded, or cut into pieces."""
    whole = [match[2] for secret in _SECRETS for match in secret.finditer(source)]
    pieces = [piece for secret in whole for piece in re.split("[@/:?#' ]", secret) if len(piece) > 2]
    return reduce(
        lambda left, secret: left.replace(secret, "***"), filter(None, [*whole, *map(unquote, whole), *pieces]), text
    )


class InputError(ValueError):
    """Something that the user can mend. The message names the place, the cause and the remedy.

    Attributes
    ----------
    code : str
        A stable name for the kind of fault, such as ``missing-column``.
    """

    def __init__(self, code: str, message: str) -> None:
        message = redacted(message)
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class CheckFailed(InputError):
    """The input was understood, and a guard refused it. The command line exits with 1."""


@dataclass(frozen=True)
class Notice:
    """A warning as results show it: a stable ``code`` for scripts, and a ``message`` for people."""

    code: str
    message: str


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of the ``known`` names, and lists them."""
    names = list(known)
    folded = {name.casefold(): name for name in names}
    wanted = name.casefold()
    near = difflib.get_close_matches(wanted, folded, n=1) or [
        known_name for known_name in folded if wanted in known_name
    ]
    listing = ", ".join(name[:60] for name in names[:25]) + (", ..." if len(names) > 25 else "")
    hint = f"Did you mean {folded[near[0]]!r}? " if near else ""
    return f"{hint}There are: {listing or 'none'}."


def need_extra(extra: str, *modules: str) -> None:
    """Say how to install an optional part of floorwise, if any of its modules is missing."""
    if not all(map(find_spec, modules)):
        raise InputError(
            "missing-extra", f"This needs the extra {extra!r}. Install it with: pip install 'floorwise[{extra}]'"
        )
