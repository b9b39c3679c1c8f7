"""``export``: a table of rules, in the form that a target runs."""

from __future__ import annotations

import os
from collections.abc import Iterable

from floorwise.core.errors import CheckFailed, InputError, Notice
from floorwise.core.outputs import PathLike, check_output, write_text
from floorwise.deploy.lint import lint_text
from floorwise.deploy.writers import arms_csv_text, csv_text, prebid_text, sql_text
from floorwise.policies.policy import Policy, PolicyLike, as_policy, as_rules
from floorwise.policies.rules import RulesModel
from floorwise.policies.targets import FieldMap, Target, as_field_map, as_names, target_named

_INSTEAD = {
    "experiment": "It needs a live test first: see `floorwise experiment plan` and `experiment read`.",
    "keep": "Keep the floors that you have, or fit again on more auctions.",
}


def export(
    policy: PolicyLike,
    path: PathLike,
    *,
    target: str,
    field_map: FieldMap = None,
    custom_fields: Iterable[str] | str | None = None,
    currency: str | None = None,
    force: bool = False,
) -> list[Notice]:
    """Write a table of rules for a target, atomically, and return any warnings.

    Parameters
    ----------
    policy : Policy, path of a model or floors file, or one floor for all
    target : {"prebid-js", "prebid-server", "csv", "sql"}
    field_map : dict, optional
        What the target calls each column, such as ``{"site": "domain"}``.
    custom_fields : names, optional
        Fields that the page declares to Prebid.js in ``additionalSchemaFields``.
    currency : str, optional
        The floors' currency, if the policy does not know it.
    force : bool
        Whether to export a model whose verdict was not ``adopt``.
    """
    chosen, place = as_policy(policy), target_named(target)
    check_output(path, [policy] if isinstance(policy, str | os.PathLike) else [])
    rules = shippable(chosen, place, field_map, custom_fields, currency)
    text, notices = render(rules, place)
    advice = chosen.advice
    if advice and not advice.advised:
        verdict = f"This model's verdict was {advice.verdict} ({advice.reason})"
        if not force:
            instead = _INSTEAD[advice.verdict]
            raise CheckFailed("not-advised", f"{verdict}, so it was not exported. {instead} Or pass --force.")
        notices.append(Notice("not-advised", f"{verdict}."))
    if place.is_prebid and chosen.training and chosen.training.price_unit is None:
        notices.append(
            Notice("price-unit-unstated", "Prebid reads floors as CPM. Confirm with `fit --price-unit cpm`.")
        )
    write_text(path, text)
    return notices


def shippable(
    policy: Policy,
    target: Target,
    field_map: FieldMap = None,
    custom_fields: Iterable[str] | str | None = None,
    currency: str | None = None,
) -> RulesModel:
    """Return a policy's tables with the names and the currency that they will be written with."""
    rules = as_rules(policy, f"An export for {target.name}")
    if currency and rules.currency and currency.upper() != rules.currency:
        raise InputError(
            "currency-mismatch",
            f"These floors are in {rules.currency}, not {currency}. Fit again with --rate to convert.",
        )
    currency = rules.currency or (currency.upper() if currency else None)
    if target.is_prebid and currency is None:
        raise InputError("missing-currency", "Prebid takes floors with no currency for dollars. Pass --currency.")
    if target.is_prebid and policy.training and policy.training.price_unit == "item":
        raise InputError("price-unit-mismatch", "Prebid reads floors as CPM, and these are per item. Export --for csv.")
    names = (rules.field_map if target.is_prebid else {}) | as_field_map(field_map)
    custom = [*rules.custom_fields, *as_names(custom_fields)]
    return rules.model_copy(update={"currency": currency, "field_map": names, "custom_fields": custom})


def render(rules: RulesModel, target: Target) -> tuple[str, list[Notice]]:
    """Return the file's text, and whatever lint has to say of it."""
    if not target.is_prebid:
        tables = [
            table.with_catch_all().changed(fields=target.need_fields(table.fields, rules.field_map))
            for table in rules.tables
        ]
        if not rules.is_split:
            return (csv_text if target.name == "csv" else sql_text)(tables[0], rules.currency), []
        if target.name == "sql":
            raise InputError("several-groups", "SQL cannot hold several groups or a skip rate. Pass --for csv.")
        return arms_csv_text(tables, rules.currency), []
    text = prebid_text(rules, target)
    if target.max_bytes and len(text.encode()) > target.max_bytes:
        raise InputError(
            "over-target-limit", f"{target.name} rejects a file over {target.max_bytes >> 10} KiB. Lower --max-rules."
        )
    findings = lint_text(text, "the file", target, rules.custom_fields)
    return text, [Notice(each.code, each.message) for each in findings]
