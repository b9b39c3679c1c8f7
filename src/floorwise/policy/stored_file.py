"""The envelope of a model file or the nightly state: its name, version and checksum."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic import ValidationError

from floorwise.core.errors import InputError
from floorwise.core.outputs import Output, PathLike
from floorwise.core.records import Record

Document = dict[str, Any]
R = TypeVar("R", bound=Record)


def checksum(body: dict[str, Any]) -> str:
    """Hash the content, so that indenting, reordering keys or writing 1.0 as 1 changes nothing."""
    # Adding 0.0 turns -0.0 into 0.0.
    plain = json.loads(json.dumps(body), parse_int=float, parse_float=lambda text: float(text) + 0.0)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class StoredFormat:
    """A kind of stored file. The first of the ``migrations`` turns version 1 into version 2, and so on."""

    name: str
    migrations: tuple[Callable[[Document], Document], ...]

    @property
    def version(self) -> int:
        """The version that is written."""
        return len(self.migrations) + 1

    def write(self, record: Record, output: Output) -> None:
        """Write a record in its envelope, atomically."""
        body = record.model_dump(mode="json", by_alias=True)
        document = {"format": self.name, "version": self.version, "checksum": checksum(body), **body}
        output.write(json.dumps(document, indent=1, allow_nan=False) + "\n")

    def read(self, schema: type[R], document: Document, path: PathLike) -> R:
        """Check the document that any release wrote to ``path``, and return it in the present format."""

        def damaged(cause: str) -> InputError:
            return InputError("bad-model", f"{path} is damaged: {cause}. Restore it from a copy, or make it anew.")

        version = document.get("version")
        if type(version) is not int or version < 1:
            raise damaged("it has no valid version")
        if version > self.version:
            raise InputError(
                "newer-model",
                f"{path} has format version {version}, which is newer than the {self.version} that this floorwise "
                "reads. Upgrade floorwise.",
            )
        body = {key: value for key, value in document.items() if key not in ("format", "version", "checksum")}
        if checksum(body) != document.get("checksum"):
            raise damaged("its content has changed since it was saved")
        try:
            for migrate in self.migrations[version - 1 :]:
                body = migrate(body)
        except (KeyError, TypeError, AttributeError):
            raise damaged(f"it lacks a part that version {version} has") from None
        try:
            return schema.model_validate(body)
        except ValidationError as error:
            first = error.errors()[0]
            raise damaged(f"at {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
