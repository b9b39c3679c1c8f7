"""The live file, its earlier versions, and what the job remembers.

The live file and the state cannot be replaced in one step. So the state first records what it is about to become. If
the job dies in between, the next run sees from the live file's hash whether that came to pass.
"""

from __future__ import annotations

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import Field

from floorwise.bidders.automatic.responses import Response
from floorwise.core.errors import CheckFailed, InputError, Notice, redacted
from floorwise.core.outputs import Output, remove_leftovers
from floorwise.core.records import Record
from floorwise.nightly.ledger import Day
from floorwise.policy.rules import RuleTable
from floorwise.policy.stored_file import Document, StoredFormat
from floorwise.read.files.documents import dig, parse
from floorwise.read.files.stores import get, in_store, put
from floorwise.read.files.text import read_small
from floorwise.read.sources.spill import scratch_folder


def _from_version_1(state: Document) -> Document:
    """Version 1 lacks only keys that have defaults."""
    return state


def _from_version_2(state: Document) -> Document:
    """So does version 2."""
    return state


STATE_FILE = StoredFormat("floorwise-nightly", (_from_version_1, _from_version_2))


class Norms(Record):
    """What the logs were like on the last good night."""

    daily_auctions: float
    typical_bid: float
    currency: str | None
    filled: dict[str, float]  # the share of auctions that have each column


class Memory(Record):
    """What one night leaves for the next. Times are microseconds since 1970, on the logs' clock.

    Attributes
    ----------
    live_hash : str or None
        Of the live file as the job left it.
    releases : list of int
        The numbers of the files that a rollback goes back through. The last is live; 0 stands for no file.
    seen_until, usual_since, test_since, rest_until : int
        The last auction read; from when on ``--resume`` accepted the logs; when the running test began; and until
        when no new one may.
    test_resized, stepped_down
        Whether the running test's shares have changed; and the day on which floors last stepped down.
    ledger : list
        What the floors earned on each day. All running estimates are worked out from it.
    responses, strategies : dicts
        How each campaign of unknown strategy bid on recent days, and the strategies that this has shown.
    probe_cost : float
        The share of revenue that changes which were made only to learn those may cost.
    changed_at : int or None
        When the floors in force last took a step.
    has_gained : bool
        Whether some step has shown a gain. Until then, a floor that the logs do not state may lie above the job's.
    levels, floors_level
        The logarithm of the price level on recent days, and of the one that the floors in force are meant for.
    replaced : RuleTable or None
        The floors that ran before the job did.
    schedule, guess
        For a report of totals: the release that went live on each day, and the floors that are thought best.
    """

    live_hash: str | None = None
    releases: list[int] = Field(default_factory=list)
    last_release: int = 0
    held: bool = False
    norms: Norms | None = None
    seen_until: int | None = None
    usual_since: int | None = None
    test_since: int | None = None
    rest_until: int | None = None
    lost_tests: int = 0
    test_resized: bool = False
    stepped_down: int | None = None
    ledger: list[Day] = Field(default_factory=list)
    responses: dict[str, list[Response]] = Field(default_factory=dict)
    strategies: dict[str, str] = Field(default_factory=dict)
    changed_at: int | None = None
    has_gained: bool = False
    probe_cost: float = 0.0
    levels: dict[int, float] = Field(default_factory=dict)
    floors_level: float | None = None
    replaced: RuleTable | None = None
    schedule: dict[int, int] = Field(default_factory=dict)
    guess: RuleTable | None = None


class State(Record):
    """The state file. ``live`` names the file that it belongs to."""

    live: str
    memory: Memory = Memory()
    pending: Memory | None = None


class Store:
    """A live file, and the folder that goes with it. If the file lives at a ``url``, ``live`` is a scratch copy."""

    def __init__(self, live: Path, folder: Path, url: str | None = None) -> None:
        self.live = live
        self.folder = folder
        self._state = folder / "state.json"
        self._before = folder / "state-before.json"
        self.notices: list[Notice] = []
        self._url = url
        self._name = redacted(url) if url else Path(os.path.relpath(live, folder)).as_posix()

    @classmethod
    @contextmanager
    def opened(cls, live: str, folder: Path, lock: bool) -> Iterator[Store]:
        """Yield the store of a live file or URL. With ``lock``, no other run can open it meanwhile."""
        with scratch_folder() as scratch:
            url = live if in_store(live) else None
            store = cls(scratch / Path(live.partition("?")[0]).name if url else Path(live), folder, url)
            with store.locked() if lock else nullcontext():
                if url and (content := get(url)) is not None:
                    store.live.write_bytes(content)
                try:
                    yield store
                except InputError as error:
                    raise type(error)(error.code, error.message.replace(str(store.live), live)) from None

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep any other run out. The system frees the lock if this one dies."""
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.folder / "lock").acquire(blocking=False)
        except Timeout:
            raise CheckFailed("already-running", f"Another run holds {self.folder / 'lock'}. Let it finish.") from None
        with lock:
            remove_leftovers(self.live)
            for scratch in self.folder.glob(".*.part"):
                scratch.unlink()
            yield

    def live_hash(self) -> str | None:
        """Return the hash of the live file, or None if there is none."""
        return _hash(self.live.read_bytes()) if self.live.is_file() else None

    def memory(self) -> Memory:
        """Return the state that goes with the live file. If that is damaged, the one before serves, with a notice."""
        if not self._state.exists():
            return Memory()
        try:
            return self._read(self._state)
        except InputError as error:
            if error.code != "bad-model" or not self._before.exists():
                raise
        memory = self._read(self._before)
        self.notices.append(Notice("state-damaged", f"{self._state} is damaged, so {self._before} was used."))
        return memory

    def releases_on_disk(self) -> list[int]:
        """Return the numbers of the files that were ever live."""
        return sorted(int(path.stem) for path in self.folder.glob(f"[0-9][0-9][0-9][0-9][0-9]{self.live.suffix}"))

    def _read(self, path: Path) -> Memory:
        document = parse(read_small(path), path, "bad-model")
        if dig(document, "format") != STATE_FILE.name:
            raise InputError("bad-model", f"{path} is not the nightly job's state. Set `state` to another folder.")
        state = STATE_FILE.read(State, document, path)
        if state.live != self._name:
            remedy = "Give each job a `state` folder of its own."
            raise InputError(
                "bad-option", f"{self.folder} belongs to the live file {state.live}, not {self._name}. {remedy}"
            )
        return state.pending if state.pending and state.pending.live_hash == self.live_hash() else state.memory

    def remember(self, memory: Memory) -> None:
        """Save the state, leaving the live file alone."""
        self._write(State(live=self._name, memory=memory))

    def _write(self, state: State) -> None:
        if self._state.exists() and not self.notices:
            shutil.copyfile(self._state, self._before)
        STATE_FILE.write(state, _own(self._state))

    def kept(self, number: int) -> Path:
        """Return where a release's copy is."""
        return self.folder / f"{number:05}{self.live.suffix}"

    def taken_over(self, memory: Memory) -> Memory:
        """Keep a copy of a live file that the job did not write, and return the state that knows it as a release."""
        if not self.live.is_file():
            return memory.model_copy(update={"live_hash": None, "releases": [*memory.releases, 0]})
        return self._released(memory, self.live.read_bytes())

    def publish(self, before: Memory, after: Memory, text: str, diff: str) -> Path:
        """Make the text live, and return where its diff is."""
        after = self._released(after, text.encode())
        path = self.folder / f"{after.last_release:05}-diff.csv"
        _own(path).write(diff)
        self.switch(before, after, text.encode())
        return path

    def switch(self, before: Memory, after: Memory, content: bytes) -> None:
        """Replace the live file and the state together."""
        after = after.model_copy(update={"live_hash": _hash(content)})
        self._write(State(live=self._name, memory=before, pending=after))
        put(self._url, content) if self._url else _own(self.live).write(content)
        with suppress(OSError):  # the pending state already stands, so a full disk no longer matters
            self.remember(after)

    def write_checklist(self, text: str) -> Path:
        """Replace the list of changes to make by hand, and return where it is."""
        _own(self.folder / "checklist.csv").write(text)
        return self.folder / "checklist.csv"

    def next_release(self, memory: Memory) -> int:
        """Return a number that no release has had."""
        return max([memory.last_release, *self.releases_on_disk()]) + 1

    def _released(self, memory: Memory, content: bytes) -> Memory:
        number = self.next_release(memory)
        _own(self.kept(number)).write(content)
        update = {"live_hash": _hash(content), "releases": [*memory.releases, number], "last_release": number}
        return memory.model_copy(update=update)


def _own(path: Path) -> Output:
    """The job has read what it replaces: its own state, or live floors of which it keeps a copy."""
    return Output(path, overwrite=True)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
