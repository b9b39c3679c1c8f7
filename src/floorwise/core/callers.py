"""Who called floorwise, and how that caller spells an option.

A message is written with the command line's flags. ``InputError`` and ``Notice`` pass it through ``as_typed``, so that
"Pass --auction position" reaches Python as ``auction="position"``, and the nightly job as
``[log] auction = "position"``. Text in quotes or backticks is a user's own, or a command, and stays as it is.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from floorwise.core.shell import text_of_word

#: The options that Python shares with the command line. They are listed here since their owners are slow to import.
_IN_PYTHON = """
    acts_as against arm auction auction_id auction_span baseline bid bidder bids budget buy_now buyers_premium by
    categorical choose clicks columns commission commission_column control csv currency currency_column
    current custom_fields date_order deal deals decimal design dialect encoding engine exclude features field_map
    fields floor floor_history force format groups half_life holdout impressions increment join lift limit_moves
    listing_fee lower_limit max_bid max_change max_floor max_floor_column max_loss max_rules memory_limit method
    min_click_share min_floor min_sell_rate multiple_of multiples next_plan only origins overwrite paid per per_buyer
    plan price_ladder price_step price_unit prices pricing protect quality query rate refit rejects relist requests
    reserve_on revenue rivals schedule second secret_reserve seed sell_rate_by settings shares sheet slot_count slots
    status status_map strategy table target time top unit unsold_value unsold_value_column varied_at_random vary weight
    where winner won
"""
#: The options whose flag is not their name.
_OTHER_FLAGS = {"target": "--for", "next_plan": "--next"}
#: The flags that take no value.
_SWITCHES = {"--force", "--overwrite", "--refit", "--varied-at-random"}
#: The words that go on with the sentence after a flag. Any other word there is the flag's value.
_PROSE = """
    and apply are as can cannot chooses column do does for from gives has if in is keeps lists makes may misses must
    name names need needs of on or out picks takes that the to was when with without works would
"""
PROSE = frozenset(_PROSE.split())

_QUOTED = r"""`[^`]*`|(?<!\w)(?P<quote>['"])(?:\\.|[^\\])*?(?P=quote)(?!\w)"""
#: One word as ``shell_word`` writes it, or with a <placeholder>. Punctuation at its end belongs to the sentence.
_VALUE = r"""(?!--)(?:[\w@%+=/-]|[.,:](?=[\w<])|'[^']*'|"[^"]*"|<[^>]*>)+"""
_MENTION = re.compile(
    rf"{_QUOTED}|(?<![^\s(])(?P<flag>--[a-z]+(?:-[a-z]+)*)(?![\w=/-]|\.\w)(?: (?P<word>{_VALUE}))?(?P<more>(?= --))?"
)
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?(e[+-]\d+)?|AMOUNT")


def flag_of(name: str) -> str:
    """Return the flag for an option's name in Python or in settings."""
    return _OTHER_FLAGS.get(name, f"--{name.replace('_', '-')}")


def keys_of(names: Iterable[str], table: str | None = None) -> dict[str, str]:
    """Return the key for each of these options' flags. A key in a ``table`` of a settings file is named with it."""
    return {flag_of(name): f"[{table}] {name}" if table else name for name in names}


@dataclass(frozen=True)
class Caller:
    """A way to give options.

    Attributes
    ----------
    keys : dict
        What the caller writes in place of each flag. Any other flag stays as it is.
    alone, with_value : str
        How it writes a ``{key}`` that is only named, and one that is given a value: a literal ``{value}``, or the bare
        ``{word}``.
    true : str
        The value that turns a switch on.
    lacks : tuple of str
        The flags that are of no use in the step at hand.
    """

    keys: Mapping[str, str]
    alone: str = "{key}"
    with_value: str = "{key} = {value}"
    true: str = "true"
    lacks: tuple[str, ...] = ()

    def spell(self, mention: re.Match[str]) -> str:
        """Write a flag, and the word after it, in this caller's way."""
        flag, word = mention["flag"], mention["word"]
        if flag not in self.keys:
            return mention[0]

        key = self.keys[flag]
        rest = f" {word}" if word else ""
        if flag in _SWITCHES:
            return self.with_value.format(key=key, value=self.true, word=self.true) + rest
        if word is None or word in PROSE:
            return self.alone.format(key=key) + rest
        comma = "" if mention["more"] is None else ","  # another option follows at once
        value = _mapping(word) if flag == "--shares" else _literal(word)
        return self.with_value.format(key=key, value=value, word=word) + comma

    def respell(self, message: str) -> str:
        """Return a message with its flags as this caller would type them."""
        return _MENTION.sub(self.spell, message) if "--" in message else message


TERMINAL = Caller({})
PYTHON = Caller(keys_of(_IN_PYTHON.split()), alone="{key}=", with_value="{key}={value}", true="True")

# A process has one caller, and its worker threads must see it too, which rules out a context variable.
_callers = [PYTHON]


@contextmanager
def called_by(caller: Caller) -> Iterator[None]:
    """Write the messages of a command for this caller. Outside of any, they are for Python."""
    _callers.append(caller)
    try:
        yield
    finally:
        _callers.pop()


@contextmanager
def without_options(*flags: str) -> Iterator[None]:
    """Keep these options out of remedies, in a step to which the caller cannot pass them."""
    caller = _callers[-1]
    with called_by(replace(caller, lacks=caller.lacks + flags)):
        yield


def as_typed(message: str) -> str:
    """Return a message with its flags as the caller would type them."""
    return _callers[-1].respell(message)


def flags_in(message: str) -> list[str]:
    """Return the flags that a message names, in order."""
    return list(dict.fromkeys(mention["flag"] for mention in _MENTION.finditer(message) if mention["flag"]))


def can_pass(flag: str) -> bool:
    """Return whether the caller has this option, so that a remedy may name it."""
    caller = _callers[-1]
    is_terminal = not caller.keys
    return (is_terminal or flag in caller.keys) and flag not in caller.lacks


def _mapping(word: str) -> str:
    """Write ``a=0.1,b=0.9`` as a dict."""
    pairs = (pair.partition("=") for pair in word.split(","))
    return "{" + ", ".join(f'"{name}": {number}' for name, _, number in pairs) + "}"


def _literal(word: str) -> str:
    """Write a word of a command line as a number, a list of numbers or a string. Python and TOML agree on those."""
    parts = word.split(",")
    if all(map(_NUMBER.fullmatch, parts)):
        return word if len(parts) == 1 else f"[{', '.join(parts)}]"
    return json.dumps(text_of_word(word), ensure_ascii=False)
