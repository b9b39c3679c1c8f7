"""Policies from what users name: a model file, a floors file in any target's form, or a number."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, cast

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

if TYPE_CHECKING:
    from floorwise.read.options import LogOptions


class Fitted(Protocol):
    """A fitted estimator, or the result of ``fit``."""

    @property
    def policy_(self) -> Policy: ...


PolicyLike = Policy | Fitted | PathLike | float
#: A model file, as it is written, names its format within this many characters.
_HEADER_LENGTH = 200


def load(path: PathLike) -> Policy:
    """Read a model file, a Prebid floors file or a floors CSV, and check all of it.

    Parameters
    ----------
    path : path

    Returns
    -------
    Policy

    Raises
    ------
    InputError
        If the file is missing, damaged, or from a newer floorwise.

    Examples
    --------
    >>> import floorwise as fw
    >>> result = fw.fit(fw.datasets.make_bids(), "constant", auction="second-price")
    >>> result.save("model.json")
    >>> fw.load("model.json") == result.policy
    True
    """
    return _load(path, {})


def _load(path: PathLike, spelling: Mapping[str, str]) -> Policy:
    text = read_small(path, caps.MODEL_BYTES, spelling.get("encoding"))
    is_model = MODEL_FILE.name in text[:_HEADER_LENGTH]
    if not is_model and len(text) > caps.SMALL_FILE_BYTES and MODEL_FILE.name not in text:
        raise InputError("too-large", f"{path} is no model, and is over the limit of a floors file. Check the path.")
    if text.lstrip().startswith(("{", "[")):
        document = parse(text, path, "bad-model" if is_model else "bad-floors")
        if dig(document, "format") == MODEL_FILE.name:
            return MODEL_FILE.read(Policy, document, path)
        layers = layers_of(document)
        rules = None if layers is None else rules_from_prebid(layers, path)
    elif "\0" in text:  # a binary file
        rules = None
    else:
        # The reader of tables is slow to import, and a model needs none.
        from floorwise.policy.table_file import read_floors_table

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
    policy = _resolve(source, spelling or {})
    if field_map:
        return policy.model_copy(update={"model": policy.model.on_columns(as_field_map(field_map))})
    return policy


def _resolve(source: PolicyLike, spelling: Mapping[str, str]) -> Policy:
    given = getattr(source, "policy_", source)
    if isinstance(given, Policy):
        return given

    reserve = _as_number(given)
    if reserve is not None:
        if not 0 <= reserve < math.inf:
            raise InputError("bad-policy", f"{source} cannot be a floor. Give a number, at least 0, or a file.")
        return Policy(method="constant", model=ConstantModel(reserve=reserve))

    if isinstance(given, str | os.PathLike):
        return _load(given, spelling)
    raise InputError("bad-policy", f"A {type(given).__name__} is no policy. Give a fitted model, a file or one number.")


def _as_number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def code_columns(*policies: Policy | None) -> list[str]:
    """Return the columns that the policies know as categories, so that a log's codes are read as they were."""
    features = (feature for policy in policies if policy for feature in policy.model.features)
    limits = (name for policy in policies if policy for name in policy.seller.contracts.labelled_fields)
    return [*(feature.column for feature in features if feature.kind == "category"), *limits]


def as_fitted(options: LogOptions, policy: Policy) -> LogOptions:
    """Return the options with the rules of the auction that a model was fitted for, unless they give others."""
    training = policy.training
    if training is None or training.auction != options.rules.get("auction"):
        return options
    return options.with_defaults(**training.mechanism)
