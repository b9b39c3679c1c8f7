"""Policies from what users name: a model file, a floors file in any target's form, or a number."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from floorwise.core.errors import InputError
from floorwise.core.names import FieldMap, as_field_map
from floorwise.core.numbers import Mark
from floorwise.core.outputs import PathLike
from floorwise.policy.linear import ConstantModel
from floorwise.policy.migrations import MODEL_FILE
from floorwise.policy.policy import Policy
from floorwise.policy.prebid_file import layers_of, rules_from_prebid
from floorwise.read.files import caps
from floorwise.read.files.documents import dig, parse
from floorwise.read.files.spreadsheet import is_spreadsheet
from floorwise.read.files.text import encoding_beside, read_small

PolicyLike = Policy | PathLike | float


def load(path: PathLike) -> Policy:
    """Read a model file, a Prebid floors file or a floors CSV, and check all of it.

    Raises
    ------
    InputError
        If the file is missing, damaged, or from a newer floorwise.
    """
    return _load(path, {})


def _load(path: PathLike, spelling: Mapping[str, str]) -> Policy:
    text = read_small(path, caps.MODEL_BYTES, spelling.get("encoding"))
    is_model = MODEL_FILE.name in text[:200]
    if not is_model and len(text) > caps.SMALL_FILE_BYTES and MODEL_FILE.name not in text:
        raise InputError("too-large", f"{path} is no model, and is over the limit of a floors file. Check the path.")
    if text.lstrip().startswith(("{", "[")):
        document = parse(text, path, "bad-model" if is_model else "bad-floors")
        if dig(document, "format") == MODEL_FILE.name:
            return MODEL_FILE.read(Policy, document, path)
        layers = layers_of(document)
        rules = None if layers is None else rules_from_prebid(layers, path)
    elif "\0" in text:
        rules = None
    else:
        from floorwise.policy.table_file import (
            read_floors_table,  # the reader is slow to import, and a model needs none
        )

        encoding = None if is_spreadsheet(Path(path)) else encoding_beside(Path(path), spelling.get("encoding"))
        rules = read_floors_table(Path(path), encoding, cast("Mark | None", spelling.get("decimal")))
    if rules is None:
        raise InputError(
            "bad-model",
            f"{path} is not a floorwise model file, a Prebid floors file, or a CSV with a column 'floor'; or it is "
            "damaged. `floorwise fit -o` writes a model.",
        )
    return Policy(method="rules", model=rules)


def as_policy(source: PolicyLike, field_map: FieldMap = None, spelling: Mapping[str, str] | None = None) -> Policy:
    """Return the policy that a user named: itself, a fitted estimator, a file, or one floor for all.

    ``field_map`` says which column holds each field of a floors file. ``spelling`` has the ``encoding`` and the
    ``decimal`` mark of the log that it comes with, which settle what the file leaves unclear.
    """
    policy = getattr(source, "policy_", source)
    if not isinstance(policy, Policy):
        try:
            reserve = float(policy)  # type: ignore[arg-type]
        except (TypeError, ValueError):
            if not isinstance(policy, str | os.PathLike):
                raise InputError(
                    "bad-policy", f"A {type(policy).__name__} is no policy. Give a fitted model, a file or one number."
                ) from None
            policy = _load(policy, spelling or {})
        else:
            if not 0 <= reserve < math.inf:
                raise InputError("bad-policy", f"{source} cannot be a floor. Give a number, at least 0, or a file.")
            policy = Policy(method="constant", model=ConstantModel(reserve=reserve))
    if field_map:
        return policy.model_copy(update={"model": policy.model.on_columns(as_field_map(field_map))})
    return policy
