"""Reading a number in whatever format it was written: 1234.5, 1,234.50, 1.234,50 or $ 1 234.5."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from typing import Literal

Mark = Literal["point", "comma"]

#: Beyond this a number is a placeholder for infinity, and its square could overflow.
LARGEST_NUMBER = 1e100
#: What files write where a number is missing. A category keeps these as text: NA is Namibia.
MISSING_NUMBER = ("", "na", "n/a", "null", "none", "\\n", "-", "#n/a", "#div/0!", "#value!", "#ref!", "#num!")

#: A number under each decimal mark, with the other mark between thousands. The first also takes India's 12,34,567.
_FORMATS: dict[Mark, re.Pattern[str]] = {
    "point": re.compile(r"[+-]?(?=\.?\d)([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][+-]?\d+)?"),
    "comma": re.compile(r"[+-]?(?=,?\d)([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?"),
}
#: A whole number with points between its thousands, such as 1.250.
POINT_FOR_THOUSANDS = re.compile(r"[1-9]\d{0,2}(\.\d{3})+")
#: The codes of ISO 4217, and RMB. Any other word beside a number, as in ERR 404, makes the cell no number.
_CURRENCY_CODE = r"\b(?:{})\b".format(
    "AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTN BWP BYN BZD CAD CDF CHF "
    "CLP CNH CNY COP CRC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP GEL GHS GIP GMD GNF GTQ GYD HKD HNL "
    "HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD "
    "MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR "
    "RMB RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SOS SRD SSP STN SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS "
    "UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XOF XPF YER ZAR ZMW ZWG".replace(" ", "|")
)
_CURRENCY_SYMBOL = "[$\xa2-\xa5\u058f\u060b\u09f2\u09f3\u0af1\u0bf9\u0e3f\u17db\u20a0-\u20c0\ufdfc\uff04\uffe0-\uffe6]"
#: Symbols that name one currency.
_CODES_OF_SYMBOLS = {"€": "EUR", "£": "GBP", "₹": "INR", "US$": "USD"}
_SIGN = re.compile(f"[A-Z]{{0,2}}{_CURRENCY_SYMBOL}|(?=[A-Z]){_CURRENCY_CODE}")
_DECORATION = re.compile(f"{_SIGN.pattern}|[\\s'\u2019]")


def bare(cell: str) -> str:
    """Return a cell without currency signs, and without the spaces or apostrophes that part thousands."""
    return _DECORATION.sub("", cell).replace("\N{MINUS SIGN}", "-")


def currency_sign(cell: str) -> str:
    """Return the symbol or code of a currency that a cell carries, or an empty string."""
    match = _SIGN.search(cell)
    return match[0] if match else ""


def currency_signs_in(cell: str) -> list[str]:
    """Return every symbol or code of a currency in a cell that lists several prices."""
    return _SIGN.findall(cell)


def currency_of_sign(sign: str) -> str:
    """Return the code that a symbol stands for. One that may stand for several, as $ does, is returned as it is."""
    return _CODES_OF_SYMBOLS.get(sign, sign)


def marks_of(cell: str) -> list[Mark]:
    """Return the decimal marks under which a cell is a number. 1,234 has both, 1,5 has one, and a word has none."""
    digits = bare(cell)
    return [mark for mark, pattern in _FORMATS.items() if pattern.fullmatch(digits)]


def decimal_mark(cells: Iterable[str]) -> Mark | None:
    """Return the mark of most of the cells that can only be read one way, or None if no cell is like that."""
    votes = Counter(marks[0] for marks in map(marks_of, cells) if len(marks) == 1)
    if not votes:
        return None
    return "comma" if votes["comma"] > votes["point"] else "point"


def with_mark(number: str, mark: Mark | None) -> str:
    """Write a number that was stored as one like the text around it, so that its point cannot pass for thousands."""
    return number.replace(".", ",") if mark == "comma" else number


def plain_float(cell: str) -> float | None:
    """Return a cell's number if it is written as programs write them, which includes inf and nan."""
    try:
        return float(cell)
    except ValueError:
        return None


def read_number(cell: str, mark: Mark | None) -> float | None:
    """Return a cell's number, by that decimal mark where it could be read either way.

    The result is None if the cell is no number, or is like 1,234 with no ``mark`` to settle it.
    """
    plain = plain_float(cell)
    if plain is not None and mark != "comma":
        return plain

    marks = marks_of(cell)
    digits = bare(cell)
    if not marks:
        return plain
    if len(marks) > 1 and mark is None and "," in digits:
        return None
    if mark not in marks:
        mark = marks[0]
    if mark == "comma":
        return float(digits.replace(".", "").replace(",", "."))
    return float(digits.replace(",", ""))
