"""The live file, its earlier versions, and the state file.

A night's files cannot be replaced in one step. So the job first writes them all to the state folder, and the state file
records what it is about to become. Replacing the live file then decides the matter. If the job dies, the next run sees
from the live file's hash whether the night came to pass, and if it did, puts the rest of its files in place.
"""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import Field

from floorwise.core.errors import CheckFailed, InputError, Notice, redacted
from floorwise.core.outputs import Output, remove_leftovers, seen_from
from floorwise.core.records import Record
from floorwise.nightly.migrations import STATE_FILE
from floorwise.nightly.states import Memory
from floorwise.read.files.documents import dig, parse
from floorwise.read.files.stores import get, in_store, put
from floorwise.read.files.text import read_small
from floorwise.read.sources.spill import scratch_folder

_STAGED = "staged-"  # how the names of files that are not yet in place begin


class StateFile(Record):
    """What is stored.

    Attributes
    ----------
    live : str
        The file that it belongs to.
    pending : Memory or None
        What takes the place of ``memory`` once the live file has its hash.
    staged : dict
        The files that go with ``pending``: for each one's name in the folder, its place as seen from there.
    """

    live: str
    memory: Memory = Memory()
    pending: Memory | None = None
    staged: dict[str, str] = Field(default_factory=dict)


@dataclass(frozen=True)
class Writes:
    """All that a night writes: the new memory, the live file's content if that changes, and other ``files``."""

    memory: Memory
    content: bytes | None = None
    files: Mapping[Path, bytes] = field(default_factory=dict)


class Store:
    """A live file, and the folder that goes with it. If the file lives at a ``url``, ``live`` is a scratch copy."""

    def __init__(self, live: Path, folder: Path, url: str | None = None) -> None:
        self.live = live
        self.folder = folder
        self._state = folder / "state.json"
        self._before = folder / "state-before.json"
        self.notices: list[Notice] = []
        self.is_damaged = False
        self._url = url
        self._name = redacted(url) if url else seen_from(folder, live).as_posix()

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
                if lock:
                    store._finish_interrupted_night()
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
        self.is_damaged = True
        self.notices.append(Notice("state-damaged", f"{self._state} is damaged, so {self._before} was used."))
        return memory

    def releases_on_disk(self) -> list[int]:
        """Return the numbers of the files that were ever live."""
        return sorted(int(path.stem) for path in self.folder.glob(f"[0-9][0-9][0-9][0-9][0-9]{self.live.suffix}"))

    def _read(self, path: Path) -> Memory:
        stored = self._read_file(path)
        return stored.pending if stored.pending and self._has_come_to_pass(stored.pending) else stored.memory

    def _read_file(self, path: Path) -> StateFile:
        document = parse(read_small(path), path, "bad-model")
        if dig(document, "format") != STATE_FILE.name:
            raise InputError("bad-model", f"{path} is not the nightly job's state. Set `state` to another folder.")
        stored = STATE_FILE.read(StateFile, document, path)
        if stored.live != self._name:
            remedy = "Give each job a `state` folder of its own."
            raise InputError(
                "bad-option", f"{self.folder} belongs to the live file {stored.live}, not {self._name}. {remedy}"
            )
        return stored

    def _has_come_to_pass(self, pending: Memory) -> bool:
        return pending.releases.live_hash == self.live_hash()

    def kept(self, number: int) -> Path:
        """Return where a release's copy is."""
        return self.folder / f"{number:05}{self.live.suffix}"

    def is_edited(self, memory: Memory) -> bool:
        """Return whether the live file is not as the job left it."""
        return memory.releases.live_hash != self.live_hash()

    def take_over(self, memory: Memory) -> Memory:
        """Keep a copy of a live file that the job did not write, and return the memory that knows it as a release."""
        if self.live.is_file():
            return self.keep_release(memory, self.live.read_bytes())
        releases = replace(memory.releases, live_hash=None, stack=[*memory.releases.stack, 0])
        return replace(memory, releases=releases)

    def keep_release(self, memory: Memory, content: bytes) -> Memory:
        """Keep a copy of a floors file under a new number, and return the memory in which it is live."""
        number = max([memory.releases.highest, *self.releases_on_disk()]) + 1
        _own(self.kept(number)).write(content)
        stack = [*memory.releases.stack, number]
        return replace(memory, releases=replace(memory.releases, live_hash=_hash(content), stack=stack, highest=number))

    def commit(self, before: Memory, change: Writes) -> None:
        """Replace the live file, the state and the night's other files: all of them, or none."""
        after = change.memory
        if change.content is not None:
            after = replace(after, releases=replace(after.releases, live_hash=_hash(change.content)))
        staged = {}
        for path, content in change.files.items():
            name = _STAGED + secrets.token_hex(8)  # unlike any that an earlier night's state may still name
            _own(self.folder / name).write(content)
            staged[name] = seen_from(self.folder, path).as_posix()
        pending = StateFile(live=self._name, memory=before, pending=after, staged=staged)
        self._write(pending)

        if change.content is not None and self._url:
            put(self._url, change.content)
        elif change.content is not None:
            _own(self.live).write(change.content)
        self._finish(pending)

    def _finish(self, stored: StateFile) -> None:
        """Put a night's other files in place. The night stands already, so what fails here waits for the next run."""
        assert stored.pending is not None
        is_complete = True
        for name, place in stored.staged.items():
            staged = self.folder / name
            path = Path(os.path.normpath(self.folder / place))
            try:
                if staged.exists():
                    _own(path).write(staged.read_bytes())
                    staged.unlink()
            except (OSError, InputError) as error:
                is_complete = False
                self.notices.append(Notice("no-report", f"Cannot write {path}: {error}. The next run tries again."))
        if is_complete:
            with suppress(OSError):
                self._write(StateFile(live=self._name, memory=stored.pending))

    def _finish_interrupted_night(self) -> None:
        try:
            stored = self._read_file(self._state)
        except InputError:  # there is no state, or reading the memory will say what is wrong with it
            return
        waiting = {}
        if stored.pending is not None and self._has_come_to_pass(stored.pending):
            waiting = {name: place for name, place in stored.staged.items() if (self.folder / name).exists()}
            self._finish(stored)
        for staged in self.folder.glob(f"{_STAGED}*"):
            if staged.name not in waiting:
                staged.unlink()

        placed = [Path(place).name for name, place in waiting.items() if not (self.folder / name).exists()]
        if placed:
            message = f"The last run was cut short once it had decided. These are now in place: {', '.join(placed)}."
            self.notices.append(Notice("night-finished", message))

    def _write(self, stored: StateFile) -> None:
        if self._state.exists() and not self.is_damaged:
            shutil.copyfile(self._state, self._before)
        STATE_FILE.write(stored, _own(self._state))


def _own(path: Path) -> Output:
    """The job has read what it replaces: its own state, or live floors of which it keeps a copy."""
    return Output(path, overwrite=True)


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
