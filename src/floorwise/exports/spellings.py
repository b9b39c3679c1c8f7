"""The ways in which another program may write a label that floorwise takes for one."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import product

import numpy as np

from floorwise.core.columns import respelled

#: With more letters outside ASCII than this, not every mix of cases is listed.
_MOST_LETTERS = 4
#: What Python lowers İ to.
_DOTTED_I = "i\N{COMBINING DOT ABOVE}"
#: A whole number of 8 to 15 digits, which Java writes in scientific notation if it is a double.
_LARGE_NUMBER = re.compile(r"-?[1-9]\d{7,14}")


def spellings(label: str, others: Collection[str], lowers_only_ascii: bool = False) -> list[str]:
    """Return what a lower-case label may come to once a program has turned it to text and lowered it.

    Programs lower İ and a final Σ differently, write 7 as 7.0, and keep no-break spaces. A spelling that is among the
    ``others`` is theirs.
    """
    no_dot = label.replace(_DOTTED_I, "i")
    variants = [
        no_dot.replace("\N{GREEK SMALL LETTER FINAL SIGMA}", "\N{GREEK SMALL LETTER SIGMA}"),
        no_dot,
        respelled(label),
        label.replace(" ", "\N{NO-BREAK SPACE}"),
    ]
    if _LARGE_NUMBER.fullmatch(label):
        variants.append(scientific(float(label)))
    if lowers_only_ascii and not label.isascii():
        variants += _with_capitals_left(label)
    return list(dict.fromkeys([label, *(variant for variant in variants if variant not in others)]))


def _with_capitals_left(label: str) -> list[str]:
    """Return what is left of the label's capitalised forms by a program that lowers only ASCII letters."""
    cases = [label.upper(), label.title(), label.capitalize()]
    if sum(not letter.isascii() for letter in label) <= _MOST_LETTERS:
        choices = [{letter} if letter.isascii() else {letter, letter.upper()} for letter in label]
        cases += ["".join(letters) for letters in product(*choices)]
    cases += [case.replace(_DOTTED_I.upper(), "\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}") for case in cases]
    # Lowering bytes touches only ASCII.
    return sorted(case.encode().lower().decode() for case in cases if case.lower() == label)


def scientific(number: float) -> str:
    """Return a number as Java writes a large one, but in lower case: 1.2e7."""
    return np.format_float_scientific(number, exp_digits=1).replace(".e", ".0e").replace("+", "")
