"""Telling personal data by a column's name and by its values. It must reach no model, report or floors file."""

from __future__ import annotations

import hashlib
import math
import re
from collections.abc import Mapping

import numpy as np

from floorwise.core.arrays import Codes, Floats
from floorwise.core.columns import Categories, Column
from floorwise.core.names import words_in

_PEOPLE = "user|visitor|customer|client|member|person|viewer|subscriber|contact|buyer|bidder|winner|purchaser|consignor"
#: How the name of such a column ends, with its words joined by spaces.
_NAME = re.compile(
    rf"""(^|\ )(
        (hashed\ ?)?({_PEOPLE}|cookie|device|session|advertising)\ ?(u?u?id|key|hash)\ ?(64)?
        |({_PEOPLE}|first|last|full|given|family|sur)\ ?name
        |({_PEOPLE}|home|street|postal|billing|shipping|mac)\ ?addr(ess)?
        |({_PEOPLE}|device|remote)?ip\ ?(v[46])?(\ ?addr(ess)?)?
        |({_PEOPLE})?e?\ ?mail(\ ?addr(ess)?)?
        |({_PEOPLE}|mobile|cell)\ ?phone|phone\ ?(number|no)|telephone|msisdn
        |uid|ifa|idfa|idfv|gaid|ppid|hem|ssn|ua|user\ ?agent|cookie|token|password|adm|markup
    )(\ (hash(ed)?|md5|sha\ ?\d+))?$""",
    re.VERBOSE,
)
_ROLE = re.compile(r"(^| )(consignor|seller|vendor|owner|customer|purchaser|subscriber|contact|person)( ?name)?$")
_FLAG_WORDS = ("is", "has", "with", "no")  # as in has_email, which is only a flag
_PERSON = re.compile(rf"{_PEOPLE}|cookie|session|uuid|guid|account")
_LABEL = re.compile(
    r"""[\w.+-](@|%40)[\w-]+(\.[\w-]+)*\.(?!png|jpe?g|gif|webp|svg)[a-z]{2,}  # an e-mail address
    |(://|^/|^www\.)\S*\?[^\s=]+=\S  # a URL with a query
    |[?&\#;][\w.-]*(token|sess|auth|key|sig|secret|pass|mail|user|id|code)[\w.-]*=[^&]{6}  # a URL with a secret
    |[?&\#;][\w.-]+=(?=[\w.~%-]*\d)[\w.~%-]{16}
    |://[^/\s]+@
    |^\+\d[\d\ ()-]{8,18}$  # a phone number
    |^(?=.*::|(.*:){5})[0-9a-f]{0,4}(:[0-9a-f]{0,4}){2,7}$  # an IPv6 or a hardware address
    |^mozilla/\d  # a browser's user agent
    |eyj[\w-]{10,}\.[\w-]{10}  # a signed token
    """,
    re.IGNORECASE | re.VERBOSE,
)
_IPV4 = re.compile(r"((25[0-5]|2[0-4]\d|1?\d?\d)\.){3}(25[0-5]|2[0-4]\d|1?\d?\d)(:\d+|/\d+)?")
_VERSION = re.compile(r"vers|(^|_)ver($|_)|build|sdk|osv", re.IGNORECASE)  # 120.0.0.0 is a browser's, and no address
#: A column is personal if more than this share of its cells are. Fewer are blanked, and the column stays.
_PERSONAL_SHARE = 0.05
#: Only so many characters of a cell are searched.
_MAX_SEARCHED = 2000

#: A column of ids has at least so many labels, none of which fills more than this share of the rows.
_MIN_IDS = 300
_MAX_ID_SHARE = 0.02
#: Labels that have this many rows each, on average, are not taken for ids unless the column's name speaks of people.
_MAX_ROWS_PER_ID = 30
#: Labels say something about prices if the variance between them is this many standard errors above chance.
_SIGNAL_Z = 3


def is_personal(name: str, labels: Mapping[str, int]) -> bool:
    """Return whether a column identifies people or holds an ad's markup, given how often it has each label."""
    words = words_in(name)
    if _NAME.search(" ".join(words)) and words[0] not in _FLAG_WORDS:
        return True
    personal_cells = sum(count for text, count in labels.items() if is_personal_label(text, name))
    return personal_cells > _PERSONAL_SHARE * sum(labels.values())


def names_people(name: str) -> bool:
    """Return whether a column is called after a role that people have, so that its labels may be their names."""
    words = words_in(name)
    return bool(_ROLE.search(" ".join(words))) and words[0] not in (*_FLAG_WORDS, "new")  # as in new_customer


def is_personal_label(text: str, column: str = "") -> bool:
    """Return whether a cell holds someone's address or number, or a secret."""
    return bool(_LABEL.search(text[:_MAX_SEARCHED]) or (_IPV4.fullmatch(text) and not _VERSION.search(column)))


def is_personal_column(name: str, column: Column) -> bool:
    """Return whether a column that has been read is personal, or may hold people's names."""
    labels = dict.fromkeys(column.levels, 1) if isinstance(column, Categories) else {}
    return names_people(name) or is_personal(name, labels)


def masked(bidder: str) -> str:
    """Return a bidder's name as a result may show it."""
    if not is_personal_label(bidder):
        return bidder
    digest = hashlib.sha256(bidder.encode()).hexdigest()
    return f"(withheld {digest[:4]})"


def holds_ids(name: str, column: Column, top: Floats) -> bool:
    """Return whether a column's labels are ids, which a model file should not keep.

    Ids are many, and none is common. Products can be so too, so the name must also speak of people, or else the labels
    must say nothing about prices.
    """
    if not isinstance(column, Categories) or len(column.levels) < _MIN_IDS:
        return False
    known = (column.codes >= 0) & (top > 0)
    codes = column.codes[known]
    counts = np.bincount(codes, minlength=1)
    labels = np.count_nonzero(counts)
    if labels < _MIN_IDS or counts.max() > _MAX_ID_SHARE * len(codes):
        return False
    if _PERSON.search(name.lower()) or labels == len(codes):
        return True
    return bool(len(codes) < _MAX_ROWS_PER_ID * labels) and _is_noise(codes, np.log(top[known]))


def _is_noise(codes: Codes, log_bids: Floats) -> bool:
    """Return whether a one-way analysis of variance finds that labels explain no more of the bids than chance would."""
    counts = np.bincount(codes)
    labels = np.count_nonzero(counts)
    label_sums = np.bincount(codes, log_bids - log_bids.mean())
    mean_square_between = (label_sums**2 / np.maximum(counts, 1)).sum() / (labels - 1)
    relative_error = math.sqrt(2 * (1 - labels / len(codes)) / labels)  # of that mean square, under shuffled labels
    return bool(mean_square_between <= log_bids.var() * (1 + _SIGNAL_Z * relative_error))
