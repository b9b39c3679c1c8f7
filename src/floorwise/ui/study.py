"""A study: some files, and what the user has answered about them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from floorwise import guide
from floorwise.auction.mechanisms import MECHANISMS
from floorwise.core.choices import CHOICES
from floorwise.ui.uploads import free_place

#: The answer to what the winner pays, from someone who has only a report of totals.
REPORT = "report"


@dataclass
class Study:
    """Answers are kept as they were typed, so that a wrong one is still there to be mended.

    Attributes
    ----------
    logs : list of Path
    files : dict
        The file that was given for an option, such as ``against``; and a saleroom's next ``catalogue``.
    answers : dict
        The text of each control, by the name of its option. Those that do not apply to the sale are kept but not used.
    corrections, found : dict
        The roles that the user has given to columns, and those that the reader found for them by itself.
    guessed_floors : str or None
        A column that the reader took for the floors in force, and wants confirmed.
    """

    id: str
    folder: Path
    logs: list[Path] = field(default_factory=list)
    files: dict[str, Path] = field(default_factory=dict)
    answers: dict[str, str] = field(default_factory=dict)
    corrections: dict[str, str] = field(default_factory=dict)
    found: dict[str, str] = field(default_factory=dict)
    guessed_floors: str | None = None
    is_example: bool = False

    # Files

    def place_for(self, name: str) -> Path:
        """Return where a new file of that name is to go."""
        return free_place(self.folder, name)

    def add_file(self, slot: str, path: Path) -> None:
        """Add a log, or put a file in the place of any other for that option."""
        if slot == "logs":
            self.logs.append(path)
            return
        if slot in self.files:
            _discard(self.files[slot])
        self.files[slot] = path

    def remove_file(self, name: str) -> None:
        """Forget the file of that name, if there is one."""
        for path in [*self.logs, *self.files.values()]:
            if path.name == name:
                _discard(path)
        self.logs = [path for path in self.logs if path.name != name]
        self.files = {slot: path for slot, path in self.files.items() if path.name != name}

    def take_example(self, options: Mapping[str, str]) -> None:
        """Fill in the answers that are true of an example."""
        self.is_example = True
        self.answers = {"auction": REPORT, "winner": "highest", **options}
        for name, option in self.options.items():
            if option.kind == "role" and name in self.answers:
                self.corrections[self.answers.pop(name)] = name

    # Answers

    @property
    def sale(self) -> guide.Sale | None:
        """The kind of sale, once it has been stated."""
        auction = self.answers.get("auction")
        winner = self.answers.get("winner")
        if auction == REPORT:
            return guide.Sale(None)
        if auction in MECHANISMS and winner in ("highest", "lowest"):
            return guide.Sale(auction, winner)
        return None

    @property
    def options(self) -> dict[str, guide.Option]:
        """The options that apply."""
        return guide.options_for(self.sale) if self.sale else {}

    @property
    def choice(self) -> str:
        """Which of the three choices is wanted."""
        wanted = self.answers.get("choose")
        return wanted if wanted in CHOICES else "most"

    @property
    def job_name(self) -> str:
        """For a report, what its weekly job is to be called."""
        return self.answers.get("job_name", "").strip() or self.logs[0].stem

    def correct_roles(self, roles: Mapping[str, str]) -> None:
        """Take the role that was chosen for each column, or "" where there is none.

        All other columns are forgotten. They are those of a file that has gone, and have no menu to be mended in.
        """
        self.corrections = {column: role for column, role in roles.items() if role}
        self.found = {column: role for column, role in self.found.items() if column in roles}

    def confirm_floors(self) -> None:
        """Take going on from the columns for the confirmation that the reader asked for, unless it was corrected."""
        if self.guessed_floors and "floor" not in self.corrections.values():
            self.corrections.setdefault(self.guessed_floors, "floor")
        self.guessed_floors = None

    def reading(self) -> dict[str, Any]:
        """Return the options of ``read_log`` that the answers stand for."""
        assert self.sale is not None
        applies = {*self.options, "feature", "unused"}
        corrections = {column: role for column, role in self.corrections.items() if role in applies}
        stated = self._values(option for option in self.options.values() if option.is_for_reading)
        return self.sale.options | stated | guide.options_of_roles(corrections, self.found)

    def terms(self) -> dict[str, Any]:
        """Return the other options. A file is given by its plain name."""
        assert self.sale is not None
        terms = self._values(option for option in self.options.values() if not option.is_for_reading)
        if self.choice != "most" and not self.sale.is_report:
            terms["choose"] = self.choice
        return terms

    def inputs(self) -> list[Path]:
        """Return the logs, and the files that ``terms`` names."""
        return [*self.logs, *(path for slot, path in self.files.items() if slot in self.options)]

    def _values(self, options: Iterable[guide.Option]) -> dict[str, Any]:
        values = {}
        for option in options:
            typed = self.answers.get(option.name, "").strip()
            if option.name in self.files:
                values[option.name] = self.files[option.name].name
            elif typed and option.kind != "role":
                values[option.name] = option.parse(typed)
        return values


def _discard(path: Path) -> None:
    with suppress(PermissionError):  # Windows keeps a file that a task is reading, until the scratch folder goes
        path.unlink()
