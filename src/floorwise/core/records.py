"""Building blocks of the model file's schema."""

from __future__ import annotations

import base64
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from floorwise.core.arrays import Bytes, Codes, Floats, Keys, Singles

Price = Annotated[float, Field(ge=0)]


class Record(BaseModel):
    """Plain data that never changes, holds no NaN, and refuses keys it does not know."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def require(condition: object, fault: str) -> None:
    """Fail a record's validation unless ``condition`` holds."""
    if not condition:
        raise ValueError(fault)


def _read_vector(value: Any) -> Floats:
    try:
        array = np.array(value, np.float64)
    except (TypeError, OverflowError):
        raise ValueError("must be a list of numbers") from None
    require(array.ndim == 1 and np.isfinite(array).all(), "must be a flat list of finite numbers")
    return array


def _unpacker(dtype: str) -> PlainValidator:
    """Return a validator that takes an array, or reads one of this dtype as ``_PACK`` wrote it."""

    def unpack(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            require(isinstance(value, dict) and value.get("dtype") == dtype, f"must be an array of {dtype}")
            try:
                value = np.frombuffer(base64.b64decode(value["base64"], validate=True), dtype).reshape(value["shape"])
            except (KeyError, TypeError):
                raise ValueError("must have a shape and base64 data") from None
        require(not np.isnan(value).any(), "must not hold NaN")
        return np.require(value, dtype, ["C_CONTIGUOUS", "ALIGNED", "WRITEABLE"])

    return PlainValidator(unpack)


_PACK = PlainSerializer(
    lambda array: {
        "dtype": array.dtype.str,
        "shape": list(array.shape),
        "base64": base64.b64encode(array.tobytes()).decode(),
    }
)

#: Short arrays that a person may want to read are JSON lists; long ones are little-endian bytes in base64.
Vector = Annotated[Floats, PlainValidator(_read_vector), PlainSerializer(lambda array: array.tolist())]
PackedFloats = Annotated[Floats, _unpacker("<f8"), _PACK]
PackedSingles = Annotated[Singles, _unpacker("<f4"), _PACK]
PackedBytes = Annotated[Bytes, _unpacker("|u1"), _PACK]
PackedCodes = Annotated[Codes, _unpacker("<i4"), _PACK]
PackedKeys = Annotated[Keys, _unpacker("<u8"), _PACK]
