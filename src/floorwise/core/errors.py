"""The one error that bad input raises, and the warnings that results carry."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from urllib.parse import unquote

from floorwise.core.callers import as_typed

#: Each has two groups: what leads up to a secret, and the secret.
_SECRETS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        # In a URL's query: ?token=...
        r"([?&][\w-]*(?:password|secret|token|sig|key)[\w-]*=)((?:[^&\n]*?(?=&|: |\. |\.?$))|[^&\s]*)",
        # In a connection string: password=...
        r"((?<![?&\w])(?:\w*password|passwd|pwd) *= *)('(?:\\.|[^'])*'|\"[^\"]*\"|.*?(?=[ ;]+\w+ *=|: |\. |\.?$))",
        # Before a URL's host: scheme://user:...@host. A single letter is a drive, and no scheme.
        r"(\w\w:/{1,2}[^/:\s]*:)(?!\d+(?:/[^@\s]*)?(?:[:.,]? |$))((?:(?!://).)*)(?=@)",
    )
]
#: A shorter piece of a secret is left in a message, where it would match innocent text.
_MIN_SECRET_PIECE = 3
#: A suggestion lists this many names, and this many characters of each.
_MAX_LISTED = 25
_MAX_NAME_LENGTH = 60


def redacted(text: str, mark: str = "***") -> str:
    """Return text with any password replaced, be it in a URL or in a string like ``host=db password=...``."""
    for pattern in _SECRETS:
        text = pattern.sub(lambda match: match[1] + mark, text)
    return text


def without_secrets(text: str, source: str) -> str:
    """Remove a source's password from a library's message, which may quote it decoded, or cut into pieces."""
    secrets = [match[2] for pattern in _SECRETS for match in pattern.finditer(source)]
    decoded = [unquote(secret) for secret in secrets]
    pieces = [piece for secret in secrets for piece in re.split("[@/:?#' ]", secret) if len(piece) >= _MIN_SECRET_PIECE]
    for secret in [*secrets, *decoded, *pieces]:
        if secret:
            text = text.replace(secret, "***")
    return text


class InputError(ValueError):
    """Something that the user can mend. The message names the place, the cause and the remedy.

    Attributes
    ----------
    code : str
        A stable name for the kind of fault, such as ``missing-column``.

    Examples
    --------
    >>> import floorwise as fw
    >>> try:
    ...     fw.fit(fw.datasets.make_bids(100))
    ... except fw.InputError as error:
    ...     print(error.code)
    missing-auction-type
    """

    def __init__(self, code: str, message: str) -> None:
        message = as_typed(redacted(message))
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class CheckFailed(InputError):
    """The input was understood, and a guard refused it. The command line exits with 1."""


class MissingLibrary(ImportError):
    """A library of the system is not installed. The input is not at fault, so no step may carry on in another way."""


@dataclass(frozen=True)
class Notice:
    """A warning as results show it: a stable ``code`` for scripts, and a ``message`` for people."""

    code: str
    message: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", as_typed(self.message))


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest of the ``known`` names, and lists them."""
    names = list(known)
    by_folded = {known_name.casefold(): known_name for known_name in names}
    wanted = name.casefold()
    near = difflib.get_close_matches(wanted, by_folded, n=1)
    if not near:
        near = [folded for folded in by_folded if wanted in folded]
    hint = f"Did you mean {by_folded[near[0]]!r}? " if near else ""

    listing = ", ".join(known_name[:_MAX_NAME_LENGTH] for known_name in names[:_MAX_LISTED])
    if len(names) > _MAX_LISTED:
        listing += ", ..."
    return f"{hint}There are: {listing or 'none'}."


def need_extra(extra: str, *modules: str) -> None:
    """Say how to install an optional part of floorwise, if any of its modules is missing."""
    if not all(map(find_spec, modules)):
        raise InputError(
            "missing-extra", f"This needs the extra {extra!r}. Install it with: pip install 'floorwise[{extra}]'"
        )
