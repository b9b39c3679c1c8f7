"""Findings: what a step noticed, and how far that holds the verdict back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from floorwise.core.errors import Notice
from floorwise.core.words import Words

Verdict = Literal["adopt", "keep", "experiment"]


@dataclass(frozen=True)
class Finding:
    """Something that the user should know. It becomes a warning or a note, and it may be the reason for the verdict.

    Attributes
    ----------
    code : str
        A stable name for scripts, such as ``few-days``.
    template, values
        The sentence and what fills it. A template may also use the terms of ``Words``, such as ``{floors}``. Users'
        text goes in ``values``, and never in the template.
    allows : {"adopt", "experiment", "keep"}
        The best verdict that is still possible.
    is_remark : bool
        Whether it only says how a figure came about. It is then a note, since a warning asks for something.
    """

    code: str
    template: str
    values: Mapping[str, object] = field(default_factory=dict)
    allows: Verdict = "adopt"
    is_remark: bool = False

    def notice(self, words: Words) -> Notice:
        """Return the warning, in a seller's or a buyer's words."""
        return Notice(self.code, words.say(self.template, **self.values))


def warnings_among(findings: Iterable[Finding], words: Words) -> list[Notice]:
    """Return the findings that ask for something, in the user's words."""
    return [finding.notice(words) for finding in findings if not finding.is_remark]


def notes_among(findings: Iterable[Finding], words: Words) -> list[Notice]:
    """Return the findings that are only remarks, in the user's words."""
    return [finding.notice(words) for finding in findings if finding.is_remark]
