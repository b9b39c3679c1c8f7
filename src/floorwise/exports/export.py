"""``export``: floors, in the form that a target runs."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from floorwise.core.errors import InputError, Notice
from floorwise.core.names import FieldMap, as_field_map, as_names
from floorwise.core.outputs import Output, PathLike
from floorwise.exports.sql import SqlTarget
from floorwise.exports.target import Naming
from floorwise.exports.targets import target_named
from floorwise.policy.loading import PolicyLike, as_policy
from floorwise.read.files.stores import in_store, put_checked


def export(
    policy: PolicyLike,
    path: PathLike,
    *,
    target: str,
    field_map: FieldMap = None,
    custom_fields: Iterable[str] | str | None = None,
    currency: str | None = None,
    price_unit: str | None = None,
    force: bool = False,
    overwrite: bool = False,
    dialect: str | None = None,
    join: str | None = None,
) -> list[Notice]:
    """Write floors for a target, atomically.

    Parameters
    ----------
    policy : Policy, path of a model or floors file, or one floor for all
    path : path, or a URL in an object store
    target : {"prebid-js", "prebid-server", "gam", "csv", "sql", "onnx"}
        All but ONNX take only a table of rules.
    field_map : dict, optional
        What the target calls each column, such as ``{"site": "domain"}``.
    custom_fields : names, optional
        Fields that the page declares to Prebid.js in ``additionalSchemaFields``.
    currency, price_unit : str, optional
        What the floors are in, if the policy does not know. Prebid needs both, and gets the floors as CPM.
    force : bool
        Whether to export a model whose verdict was not ``adopt``.
    overwrite : bool
        Whether to replace a file that holds something else than such floors.
    dialect, join : str, optional
        For SQL: the engine, such as ``postgres``; and a table to price by a query that joins, in place of a CASE.

    Returns
    -------
    list
        Any warnings, each with a ``code`` and a ``message``.

    Examples
    --------
    >>> import floorwise as fw
    >>> warnings = fw.export(0.5, "floors.json", target="prebid-js", currency="USD", price_unit="cpm")
    >>> [warning.code for warning in warnings]
    ['replaces-ad-unit-floors']
    """
    chosen = as_policy(policy)
    exporter = target_named(target)
    if isinstance(exporter, SqlTarget):
        exporter = replace(exporter, dialect=dialect, join=join)
    elif dialect or join:
        raise InputError("bad-option", "--dialect and --join need --for sql. Leave them out.")
    output = Output(path, overwrite, [policy] if isinstance(policy, str | os.PathLike) else [])
    if not in_store(path):
        output.check()

    naming = Naming(as_field_map(field_map), as_names(custom_fields), currency, price_unit)
    content, notices = exporter.export(chosen, naming)
    mechanism = chosen.training.rules if chosen.training else None
    if mechanism and mechanism.options.get("per_buyer") == "lazy":
        message = (
            "These floors were fitted for the lazy rule, in which only the top bidder's floor counts. If your "
            "auction rejects every bid under its own floor, as Prebid does, fit with --per-buyer eager."
        )
        notices.append(Notice("lazy-floors", message))
    if chosen.advice:
        notices += chosen.advice.check_adopted(force)
    steps = exporter.instructions(exporter.named(chosen, naming)) if exporter.needs_table else None

    if in_store(path):
        put_checked(output, content)
    else:
        output.write(content)
    if steps:
        # The steps are for a person, so those of a file in a store go to the working folder.
        local_path = str(path).rpartition("/")[2] if in_store(path) else path
        notices.append(write_instructions(steps, Path(local_path)))
    return notices


def write_instructions(steps: str, floors: Path) -> Notice:
    """Write what must be set up for a floors file, beside that file, and return the warning that says so."""
    path, notice = instructions_for(floors)
    Output(path).write(steps)
    return notice


def instructions_for(floors: Path) -> tuple[Path, Notice]:
    """Return where the steps to set up a floors file go, and the warning that points to them."""
    path = floors.with_name(f"{floors.stem}-setup.md")
    message = f"These floors need key-values and pricing rules, which are made once. {path} lists them."
    return path, Notice("setup-needed", message)
