"""``lint``: checking a floors file before it goes live."""

from __future__ import annotations

import codecs
from collections.abc import Iterable

from floorwise.core.errors import InputError
from floorwise.core.names import as_names
from floorwise.core.outputs import PathLike
from floorwise.exports.prebid.lint import LintFinding
from floorwise.exports.prebid.target import PrebidTarget
from floorwise.exports.targets import target_named
from floorwise.read.files.text import read_small

_MOST_BYTES_PER_CHARACTER = 4


def lint(path: PathLike, *, target: str, custom_fields: Iterable[str] | str | None = None) -> list[LintFinding]:
    """Find what Prebid would drop or misread in a floors file.

    Parameters
    ----------
    path : path
    target : {"prebid-js", "prebid-server"}
    custom_fields : names, optional
        Fields that the page declares to Prebid.js in ``additionalSchemaFields``.

    Returns
    -------
    list
        Each finding has a ``level`` (``error`` or ``warning``), a ``code`` and a ``message``. Errors come first.

    Examples
    --------
    >>> import floorwise as fw
    >>> warnings = fw.export(0.5, "floors.json", target="prebid-js", currency="USD", price_unit="cpm")
    >>> fw.lint("floors.json", target="prebid-js")
    []
    """
    program = target_named(target)
    if not isinstance(program, PrebidTarget):
        raise InputError("bad-option", "Lint checks Prebid files. Pass --for prebid-js or --for prebid-server.")
    text = read_small(path)
    findings = program.lint(text, str(path), as_names(custom_fields))

    # The text was decoded leniently. If it differs from the bytes read as UTF-8, a target would misread the file.
    with open(path, "rb") as file:  # noqa: PTH123
        data = file.read((len(text) + 1) * _MOST_BYTES_PER_CHARACTER)
    as_utf8 = data.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    if as_utf8 != text:
        # A browser strips a UTF-8 byte-order mark, and Go's parser does not.
        is_harmless = program.is_browser and data.startswith(codecs.BOM_UTF8)
        findings.append(
            LintFinding(
                "warning" if is_harmless else "error",
                "encoding",
                "The file is not plain UTF-8. Save it so, with no byte-order mark.",
            )
        )
    return sorted(findings, key=lambda finding: finding.level)
