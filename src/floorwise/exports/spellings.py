"""The ways in which another program may write a label that floorwise takes for one."""

from __future__ import annotations

import re
from collections.abc import Collection
from itertools import product

import numpy as np

from floorwise.core.columns import respelled

_MOST_LETTERS = 4  # with more letters outside ASCII, not every mix of cases is listed


def spellings(label: str, others: Collection[str], lowers_only_ascii: bool = False) -> list[str]:
    """Return what a lower-case label may come to once a program has turned it to text and lowered it.

    Programs lower İ and a final Σ differently, write 7 as 7.0, and keep no-break spaces. A spelling that is among the
    ``others`` is theirs.
    """
    plain = label.replace("i\u0307", "i")
    variants = [plain.replace("\u03c2", "\u03c3"), plain, respelled(label), label.replace(" ", "\N{NO-BREAK SPACE}")]
    if re.fullmatch(r"-?[1-9]\d{7,14}", label):
        variants.append(scientific(float(label)))
    if lowers_only_ascii and not label.isascii():
        cases = [label.upper(), label.title(), label.capitalize()]
        if sum(not letter.isascii() for letter in label) <= _MOST_LETTERS:
            cases += map(
                "".join, product(*({letter, letter if letter.isascii() else letter.upper()} for letter in label))
            )
        cases += [case.replace("I\u0307", "\u0130") for case in cases]
        variants += sorted(case.encode().lower().decode() for case in cases if case.lower() == label)
    return list(dict.fromkeys([label, *(variant for variant in variants if variant not in others)]))


def scientific(number: float) -> str:
    """Return a number as Java writes a large one, but in lower case: 1.2e7."""
    return np.format_float_scientific(number, exp_digits=1).replace(".e", ".0e").replace("+", "")
