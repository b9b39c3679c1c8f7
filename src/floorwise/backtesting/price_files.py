"""Files of prices that come with a log: floors, and the limits of contracts.

Each is loaded here, as the log was read, and is brought to the log's currency at once. No later step converts any.
"""

from __future__ import annotations

import numbers
import os
from collections.abc import Mapping
from typing import Any

from floorwise.core.callers import flag_of
from floorwise.core.errors import InputError
from floorwise.core.names import FieldMap
from floorwise.policy.contracts import resolve_overlaps
from floorwise.policy.loading import as_policy, code_columns
from floorwise.policy.policy import Policy, as_rules
from floorwise.policy.rules import RuleTable
from floorwise.policy.seller import Seller
from floorwise.read.log import Terms


def load_prices(source: Any, terms: Terms, field_map: FieldMap = None) -> Policy:
    """Return the policy that a user named, with the prices of a floors file in the currency of a log's ``terms``.

    If the log states no currency they stay as they are, and ``check_terms`` holds the verdict back.
    """
    policy = as_policy(source, field_map, terms.spelling)
    rules = policy.rules
    if rules is None or policy.training or terms.currency is None or rules.currency is None:
        return policy
    rate = terms.rate_of(rules.currency, "the floors" if isinstance(source, Policy) else source)
    tables = [table.with_prices_times(rate) for table in rules.tables]
    converted = rules.model_copy(update={"tables": tables, "currency": terms.currency})
    return policy.model_copy(update={"model": converted})


def seller_of(options: Mapping[str, Any], terms: Terms) -> Seller:
    """Return the seller's terms, with any file of limits loaded for a log with these ``terms``."""
    limits = {name: _limit(options.get(name), name, terms) for name in ("min_floor", "max_floor")}
    return Seller.of(**{**options, **limits})


def limit_fields(options: Mapping[str, Any], spelling: Mapping[str, str]) -> list[str]:
    """Return the columns that the seller's limits take for categories, which must be known before the log is read."""
    limits = (options.get(name) for name in ("min_floor", "max_floor"))
    files = [as_policy(limit, spelling=spelling) for limit in limits if isinstance(limit, str | os.PathLike)]
    fields = code_columns(*files)
    if options.get("sell_rate_by"):
        fields.append(options["sell_rate_by"])
    return fields


def _limit(source: Any, name: str, terms: Terms) -> Any:
    """Return a limit as one number for all auctions, or as a table."""
    if source is None or isinstance(source, numbers.Real | RuleTable):
        return source
    option = flag_of(name)
    rules = as_rules(as_policy(source, spelling=terms.spelling), option)
    if rules.is_split or rules.main.scale:
        raise InputError("bad-option", f"{option} takes one table of plain floors, and this is not.")
    # A limit that may be in other money than the bids cannot be kept to, so it is refused and not merely doubted.
    if rules.price_unit not in (None, terms.price_unit):
        raise InputError(
            "price-unit-mismatch",
            f"The unit of {option} is {rules.price_unit}, and that of the log is {terms.price_unit or 'not stated'}. "
            "Check --price-unit.",
        )
    table = rules.main.with_prices_times(terms.rate_of(rules.currency, option))
    table = resolve_overlaps(table, are_minimums=name == "min_floor")
    return table if table.used else table.default
