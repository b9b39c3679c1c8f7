"""The envelope of a model file or the nightly state: its name, version and checksum."""

from __future__ import annotations

import hashlib
import json
from typing import Any, TypeVar

from pydantic import ValidationError

from floorwise.core.errors import InputError
from floorwise.core.outputs import PathLike, write_text
from floorwise.core.records import Record

FORMAT = "floorwise-model"
VERSION = 2  # version 1 lacks only keys that have defaults
R = TypeVar("R", bound=Record)


def checksum(body: dict[str, Any]) -> str:
    """Hash the content, so that indenting, reordering keys or writing 1.0 as 1 changes nothing."""
    plain = json.loads(json.dumps(body), parse_int=float, parse_float=lambda text: float(text) + 0.0)
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode()).hexdigest()


def write_model_file(record: Record, path: PathLike, format: str = FORMAT, version: int = VERSION) -> None:
    """Write a record in its envelope, atomically."""
    body = record.model_dump(mode="json")
    document = {"format": format, "version": version, "checksum": checksum(body), **body}
    write_text(path, json.dumps(document, indent=1, allow_nan=False) + "\n")


def read_model(schema: type[R], body: dict[str, Any], path: PathLike, newest: int = VERSION) -> R:
    """Validate the document that ``write_model_file`` wrote to ``path``."""

    def damaged(cause: str) -> InputError:
        return InputError("bad-model", f"{path} is damaged: {cause}. Restore it from a copy, or make it anew.")

    del body["format"]
    version, expected = body.pop("version", None), body.pop("checksum", None)
    if type(version) is not int or version < 1:
        raise damaged("it has no valid version")
    if version > newest:
        raise InputError(
            "newer-model",
            f"{path} has format version {version}, which is newer than the {newest} that this floorwise "
            "reads. Upgrade floorwise.",
        )
    try:
        record = schema.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        raise damaged(f"at {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    if checksum(body) != expected:
        raise damaged("its content has changed since it was saved")
    return record
