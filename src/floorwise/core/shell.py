"""Words and commands as the user would type them into this system's shell."""

from __future__ import annotations

import re
import shlex
import sys
from collections.abc import Iterable

#: What both cmd and PowerShell take as it is.
_PLAIN_ON_WINDOWS = re.compile(r"[\w+=:./-]+")


def is_windows() -> bool:
    """Return whether this is Windows."""
    return sys.platform == "win32"


def shell_word(text: str) -> str:
    """Quote text as one word, if it needs that. On Windows it gets double quotes, since cmd knows no others."""
    if not is_windows():
        return shlex.quote(text)
    if _PLAIN_ON_WINDOWS.fullmatch(text):
        return text
    escaped = re.sub(r'(\\+)(?="|$)', r"\1\1", text)  # a single backslash would escape the quote after it
    return '"' + escaped.replace('"', '""') + '"'


def shell_line(words: Iterable[str]) -> str:
    """Join words into a command."""
    return " ".join(map(shell_word, words))


def text_of_word(word: str) -> str:
    """Return the text that ``shell_word`` made this word of, on any system."""
    if word.startswith('"'):
        return re.sub(r'(\\+)\1(?="|$)', r"\1", word[1:-1]).replace('""', '"')
    return " ".join(shlex.split(word)) if word.startswith("'") else word
