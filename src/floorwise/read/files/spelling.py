"""How people spell numbers. The patterns serve Python here, and SQL in ``logs.numbers``."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable

POINT = r"[+-]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][+-]?\d+)?"
COMMA = r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?"


#: The codes of ISO 4217, and RMB. Any other word beside a number, as in ERR 404, makes the cell no number.
CURRENCY_CODE = r"\b(?:{})\b".format(
    "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD CDF CHF "
    "CLP CNH CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL "
    "HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD "
    "MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR "
    "RMB RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS "
    "UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XOF XPF YER ZAR ZMW ZWG".replace(" ", "|")
)


def _bare(cell: str) -> str:
    signs = "".join("$" if unicodedata.category(char) == "Sc" else char for char in cell)
    return re.sub(rf"[A-Z]{{0,2}}\$|{CURRENCY_CODE}|[\s'\u2019]", "", signs).replace("\N{MINUS SIGN}", "-")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return ``point`` or ``comma``, as most of the cells that can only be read one way have it; None if none can."""
    votes = sum(bool(re.fullmatch(POINT, bare)) - bool(re.fullmatch(COMMA, bare)) for bare in map(_bare, cells))
    return None if not votes else "point" if votes > 0 else "comma"


def read_number(cell: str, mark: str | None) -> float | None:
    """Return a cell's number; None if it is none, or is like 1,234 with no ``mark`` to settle it."""
    bare = _bare(cell)
    if not re.fullmatch(COMMA if mark == "comma" else POINT, bare) or (mark is None and "," in bare):
        return None
    try:
        value = float(bare.replace(".", "").replace(",", ".") if mark == "comma" else bare.replace(",", ""))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
