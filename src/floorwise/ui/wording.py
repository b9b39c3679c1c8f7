"""Messages in the page's own terms: they name its controls, and never a flag or a command."""

from __future__ import annotations

import re
from dataclasses import replace

from floorwise import guide
from floorwise.core.callers import Caller, flag_of, flags_in

#: The controls that are not made from the list of options.
_OWN_CONTROLS = {
    "--auction": "What the winner pays",
    "--winner": "Who wins",
    "--choose": "Choice",
    "--exclude": "Not used",
    "--features": "Something to go by",
    "--settle": "Settle on the best floors",
    "--resume": "Explore again",
}
_SENTENCE_BREAK = re.compile(r"(?<=[.?]) (?=[A-Z`-])")
_PLACEHOLDER = re.compile(": (COLUMN|AMOUNT|NAME|FILE)”")
_PASS = re.compile(r"\b([Pp])ass (?=--)")


class Wording:
    """Rewrites messages that were made for the command line."""

    def __init__(self, sale: guide.Sale) -> None:
        options = guide.options_for(sale)
        titles = {flag_of(name): option.title for name, option in options.items()}
        self._menu_entries = {
            f"“{option.title}: {value}”": f"“{option.title}: {entry}”"
            for option in options.values()
            for value, entry in option.choices.items()
        }
        self._caller = Caller(titles | _OWN_CONTROLS, alone="“{key}”", with_value="“{key}: {word}”", true="yes")

    def of(self, message: str) -> str:
        """Return a message with controls for its flags. A later sentence that needs a terminal is left out."""
        first, *later = _SENTENCE_BREAK.split(message)
        text = " ".join([first, *filter(self._can_be_followed, later)])
        text = _PASS.sub(lambda match: "Set " if match[1] == "P" else "set ", text)

        # The first sentence gives the cause and must stay, so a flag in it that has no control becomes plain words.
        in_words = {flag: flag.removeprefix("--").replace("-", " ") for flag in flags_in(text)}
        text = replace(self._caller, keys=in_words | dict(self._caller.keys)).respell(text)
        text = _PLACEHOLDER.sub("”", text)
        return re.sub("“[^”]*”", lambda control: self._menu_entries.get(control[0], control[0]), text)

    def _can_be_followed(self, sentence: str) -> bool:
        return "`floorwise" not in sentence and all(flag in self._caller.keys for flag in flags_in(sentence))
