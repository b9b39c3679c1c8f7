"""The options that apply to a kind of sale, each with a plain title.

An option's help and its allowed values come from where it is declared. This file adds only what a form needs: a title,
a kind of control, and the sales for which it is worth showing.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args, get_origin

from floorwise.auction.mechanisms import PLAIN_SALE, mechanism_of, rule_options
from floorwise.core.errors import InputError
from floorwise.core.numbers import plain_float
from floorwise.core.words import Words
from floorwise.exports.sql import DIALECTS
from floorwise.nightly.settings import Settings
from floorwise.policy.options import FIT_OPTIONS, SELLER_OPTIONS, TABLE_OPTIONS
from floorwise.read.audit import UNUSED
from floorwise.read.columns.roles import OFF
from floorwise.read.options import GROUP_OF, OPTION_GROUPS

Kind = Literal["role", "column", "choice", "amount", "share", "count", "floors", "text"]
Stage = Literal["sale", "reading", "limits", "destination"]

#: The role of a column that floors may go by.
FEATURE = "feature"
#: Roles that are found by a column's name, and that can be turned off.
_OPTIONAL_ROLES = ("floor", "won", "paid", "status", "budget", "secret_reserve", "buy_now", "lower_limit", "quality")
#: A log has a row for each bid, or else an auction's bids side by side.
_ROLES_WITH_BIDS = {"bid", "top", "bids"}
_ROLES_OF_SEVERAL_COLUMNS = ("auction_id", "bids")


@dataclass(frozen=True)
class Sale:
    """A kind of sale.

    Attributes
    ----------
    auction : str or None
        As in ``read_log``. It is None for a daily report of totals, which has no auctions.
    winner : {"highest", "lowest"}

    Examples
    --------
    >>> from floorwise import guide
    >>> guide.Sale("first-price", "lowest").words.floor
    'ceiling'
    """

    auction: str | None
    winner: str = "highest"

    @property
    def options(self) -> dict[str, str]:
        """The options of ``read_log`` that state it."""
        if self.auction is None:
            return {}
        return {"auction": self.auction} | ({"winner": self.winner} if self.is_a_purchase else {})

    @property
    def is_report(self) -> bool:
        """Whether there is only a report of totals."""
        return self.auction is None

    @property
    def is_a_purchase(self) -> bool:
        """Whether the user buys, so that the lowest bid wins."""
        return self.winner == "lowest"

    @property
    def is_of_lots(self) -> bool:
        """Whether lots are sold at a rising price, as in a saleroom."""
        return self.auction == "ascending" and not self.is_a_purchase

    @property
    def words(self) -> Words:
        """What its people call things."""
        kind = "second-price" if self.auction == "position" else self.auction  # which cannot be made without its slots
        return (mechanism_of({"auction": kind, "winner": self.winner}) or PLAIN_SALE).words


@dataclass(frozen=True)
class Option:
    """An option, as a form shows it.

    Attributes
    ----------
    name : str
        Its name in Python and in settings files.
    title, help : str
    kind : {"role", "column", "choice", "amount", "share", "count", "floors", "text"}
        A ``role`` says what a column is, and a ``column`` picks one of the others. ``floors`` are an amount or a file.
    stage : {"sale", "reading", "limits", "destination"}
        When it is best asked for.
    is_usual : bool
        Whether most people with such a sale should see it.
    choices : dict
        For a ``choice``, the title of each value.

    Examples
    --------
    >>> from floorwise import guide
    >>> commission = guide.options_for(guide.Sale("ascending"))["commission"]
    >>> commission.parse("15%")
    0.15
    """

    name: str
    title: str
    help: str
    kind: Kind
    stage: Stage
    is_usual: bool
    choices: Mapping[str, str] = field(default_factory=dict)

    @property
    def is_for_reading(self) -> bool:
        """Whether it is an option of ``read_log``."""
        return self.name in GROUP_OF

    def is_missing_from(self, roles: Mapping[str, str]) -> bool:
        """Return whether it is a role that such a sale usually has, and that no column has in ``Preview.roles``."""
        serving = _ROLES_WITH_BIDS if self.name == "bid" else {self.name}
        return self.kind == "role" and self.is_usual and serving.isdisjoint(roles.values())

    def parse(self, typed: str) -> Any:
        """Return the value that some typed text stands for. A number is never taken for the name of a file."""
        text = typed.strip()
        if self.kind == "choice" and text not in self.choices:
            raise InputError("bad-option", f"“{self.title}” is {text!r}. Choose one from its list.")
        if self.kind not in _EXAMPLES:
            return text

        is_percent = self.kind == "share" and text.endswith("%")
        number = plain_float(text.removesuffix("%").strip() if is_percent else text)
        highest = 1 if self.kind == "share" and not is_percent else sys.float_info.max
        if number is None or not 0 <= number <= highest or (self.kind == "count" and number % 1):
            raise InputError("bad-option", f"“{self.title}” is {text!r}. Write it like {_EXAMPLES[self.kind]}.")
        if self.kind == "count":
            return int(number)
        return round(number / 100, 12) if is_percent else number


_EXAMPLES = {"amount": "0.5 or 1200", "floors": "0.5 or 1200", "share": "15% or 0.15", "count": "100"}

Applies = Callable[[Sale], bool]


def _always(_: Sale) -> bool:
    return True


def _never(_: Sale) -> bool:
    return False


def _reports(sale: Sale) -> bool:
    return sale.is_report


def _logs(sale: Sale) -> bool:
    return not sale.is_report


def _lots(sale: Sale) -> bool:
    return sale.is_of_lots


def _purchases(sale: Sale) -> bool:
    return sale.is_a_purchase


def _lots_or_purchases(sale: Sale) -> bool:
    return sale.is_of_lots or sale.is_a_purchase


def _sales(sale: Sale) -> bool:
    return _logs(sale) and not sale.is_a_purchase


def _sealed_sales(sale: Sale) -> bool:
    return _sales(sale) and not sale.is_of_lots


def _not_lots(sale: Sale) -> bool:
    return not sale.is_of_lots


def _logs_but_lots(sale: Sale) -> bool:
    return _logs(sale) and not sale.is_of_lots


def _with_bids(sale: Sale) -> bool:
    return _logs(sale) and sale.auction != "ascending"


def _rising(sale: Sale) -> bool:
    return sale.auction == "ascending"


def _clicks(sale: Sale) -> bool:
    return sale.auction == "position"


def _ads(sale: Sale) -> bool:
    return not _lots_or_purchases(sale)


class _Entry(NamedTuple):
    """A title may name the sale's words, as in ``{Floor}``. An auction's own rules also apply only to that auction."""

    title: str
    kind: Kind
    applies: Applies = _always
    is_usual: Applies = _never
    choices: Mapping[str, str] = {}
    help: str | None = None


_UNITS = {
    "cpm": "CPM: for a thousand impressions",
    "item": "For each item, lot, click or contract",
    "impression": "For one impression",
    "micros": "Millionths of a CPM",
    "impression-micros": "Millionths, for one impression",
}
_TARGETS = {
    "csv": "A spreadsheet (CSV)",
    "prebid-js": "Prebid.js",
    "prebid-server": "Prebid Server",
    "gam": "Google Ad Manager",
    "sql": "A database (SQL)",
}
_FOR_A_SELLER = {
    "Unsold_value": "Worth of what goes unsold",
    "unsold_help": "What it earns elsewhere. The default is 0.",
}
_FOR_A_BUYER = {
    "Unsold_value": "Cost of buying elsewhere",
    "unsold_help": "What you pay if the tender fails. A tender whose bids were all above it counts as failed.",
}
_BASELINES = {"as-it-was": "The network's own floors, as with AdMob's optimized ones", "no-floor": "No floor at all"}

_ENTRIES: dict[Stage, dict[str, _Entry]] = {
    "sale": {
        "baseline": _Entry(
            "What runs where you have set no floor",
            "choice",
            _reports,
            _always,
            _BASELINES,
            "Gains are counted over this.",
        ),
        "slots": _Entry("Each slot's clicks", "text", _logs, _always),
        "pricing": _Entry(
            "Whose bid sets a slot's price",
            "choice",
            _logs,
            _always,
            {"next": "The next bidder's", "own": "The winner's own"},
        ),
        "currency": _Entry("Currency", "text", _always, _always),
        "price_unit": _Entry(
            "What a price is for", "choice", _always, _logs, _UNITS, "With this, gains are shown in money."
        ),
        "reserve_on": _Entry("What a floor applies to", "choice", _logs),
        "increment": _Entry("Step above the runner-up's bid", "text", _logs),
        "rivals": _Entry("Whether bidders know how many rivals they have", "choice", _logs),
        "limit_moves": _Entry(
            "Lower limit moves with the ceiling", "choice", _logs, _never, {"yes": "Yes", "no": "No"}
        ),
    },
    "reading": {
        "auction_id": _Entry("Id of the {auction}", "role", _logs),
        "bid": _Entry("Bid", "role", _logs, _with_bids),
        "bidder": _Entry("Bidder", "role", _logs),
        "top": _Entry("{Top_bid}", "role", _logs),
        "second": _Entry("Second bid", "role", _logs),
        "bids": _Entry("One of several bids in the row", "role", _logs),
        "time": _Entry("Date or time", "role", _always, _always),
        "floor": _Entry("{Floor} that was in force", "role", _always, _lots_or_purchases),
        "paid": _Entry("Price paid", "role", _logs, _rising),
        "won": _Entry("Whether it won or sold", "role", _logs),
        "status": _Entry("Status", "role", _logs),
        "requests": _Entry("Requests", "role", _reports, _always),
        "impressions": _Entry("Impressions", "role", _reports, _always),
        "revenue": _Entry("Revenue", "role", _always, _reports),
        "per": _Entry("Active users, or a like count", "role", _reports),
        "currency_column": _Entry("Each row's currency", "role"),
        "weight": _Entry("How many {auctions} the row stands for", "role", _logs),
        "arm": _Entry("Arm of a test", "role", _logs),
        "deal": _Entry("Deal", "role", _sealed_sales),
        "strategy": _Entry("Bidding strategy", "role", _sealed_sales),
        "budget": _Entry("Daily budget", "role", _sealed_sales),
        "quality": _Entry("Click rate", "role", _logs),
        "clicks": _Entry("Clicks", "role", _logs),
        "slot_count": _Entry("Number of slots", "role", _logs),
        "secret_reserve": _Entry("Secret reserve", "role", _logs),
        "buy_now": _Entry("Buy-now price", "role", _logs),
        "lower_limit": _Entry("Lower limit for bids", "role", _logs),
        "date_order": _Entry(
            "Order of dates",
            "choice",
            choices={"dmy": "Day first", "mdy": "Month first"},
            help="Whether 03/04/2026 is in April or in March.",
        ),
        "decimal": _Entry(
            "Decimal mark",
            "choice",
            choices={"point": "A point: 1,234.5", "comma": "A comma: 1.234,5"},
            help="Only needed if the numbers leave it open.",
        ),
        "sheet": _Entry("Sheet", "text"),
        "encoding": _Entry("Text encoding", "text"),
        "format": _Entry("Format", "choice", _logs),
        "columns": _Entry("Names for the columns", "text"),
        "rate": _Entry("Exchange rates", "text", help="What other currencies are worth, such as EUR=1.08,GBP=1.27."),
        "status_map": _Entry("What statuses mean", "text", _logs),
        "deals": _Entry("What to do with deals", "choice", _sealed_sales),
        "auction_span": _Entry("Longest {auction}", "text", _logs),
        "categorical": _Entry("Columns whose numbers are codes", "text"),
        "where": _Entry("Rows to keep", "text"),
    },
    "limits": {
        "multiple_of": _Entry("Estimate that {floors} follow", "column", _logs, _lots_or_purchases),
        "against": _Entry(
            "Today's {floors}",
            "floors",
            _not_lots,
            _always,
            help="Leave this empty if your file shows them, or if you have none.",
        ),
        "unsold_value_column": _Entry("{Unsold_value}, as a column", "column", _logs, _purchases, help="{unsold_help}"),
        "unsold_value": _Entry("{Unsold_value}", "amount", _always, _not_lots, help="{unsold_help}"),
        "min_floor": _Entry("Lowest {floor} allowed", "floors", _always, _ads),
        "max_floor": _Entry("Highest {floor} allowed", "floors", _always, _ads),
        "max_floor_column": _Entry("Column that no {floor} may exceed", "column", _logs, _lots),
        "min_sell_rate": _Entry("Least {sell_rate}", "share", _always, _logs),
        "min_click_share": _Entry("Least share of clicks", "share", _clicks, _always),
        "sell_rate_by": _Entry("Hold that {sell_rate} for each", "column", _logs_but_lots),
        "protect": _Entry("Let none lose among", "column", _logs_but_lots),
        "acts_as": _Entry(
            "Whose items you sell",
            "choice",
            _sales,
            _lots,
            {"owner": "My own", "agent": "Consignors', for a commission"},
            "For consignors, you keep only the commission and the premium.",
        ),
        "commission": _Entry("Commission", "share", _sales, _lots),
        "buyers_premium": _Entry("Buyer's premium", "share", _sales, _lots),
        "commission_column": _Entry("Commission, as a column", "column", _sales),
        "listing_fee": _Entry("Fee for each {auction}", "amount", _sales),
        "relist": _Entry("Worth of offering it again", "share", _sales),
        "max_change": _Entry("Largest change of any {floor}", "share", _sealed_sales),
        "half_life": _Entry("Age at which data counts half", "text", _logs_but_lots),
        "time_zone": _Entry("Time zone of the report's days", "text", _reports),
        "max_changes": _Entry("Most changes in a week", "count", _reports, help="The default is 12."),
    },
    "destination": {
        "target": _Entry(
            "Where the {floors} will run",
            "choice",
            _sealed_sales,
            _always,
            _TARGETS,
            "You get a file that it can run. The default is a spreadsheet.",
        ),
        "price_step": _Entry("Round {floors} to steps of", "text", _always, _lots),
        "fields": _Entry("Columns that {floors} go by", "text", _logs),
        "max_rules": _Entry("Most rules", "count", _logs_but_lots),
        "dialect": _Entry("Kind of database", "choice", _sealed_sales, choices={name: name for name in DIALECTS}),
        "field_map": _Entry("Prebid's names for columns", "text", _sealed_sales),
        "custom_fields": _Entry("Custom fields in Prebid", "text", _sealed_sales),
    },
}


def options_for(sale: Sale) -> dict[str, Option]:
    """Return the options that apply to a kind of sale.

    Parameters
    ----------
    sale : Sale

    Returns
    -------
    dict
        Each ``Option`` by its name, in a good order for a form.

    Examples
    --------
    >>> from floorwise import guide
    >>> "buyers_premium" in guide.options_for(guide.Sale("first-price", "lowest"))
    False
    """
    words = sale.words
    unsold = _FOR_A_BUYER if sale.is_a_purchase else _FOR_A_SELLER
    own_rules = rule_options(sale.auction, sale.winner)
    options = {}
    for stage, entries in _ENTRIES.items():
        for name, entry in entries.items():
            is_another_auctions = GROUP_OF.get(name) == "rules" and name not in own_rules
            if is_another_auctions or not entry.applies(sale):
                continue
            help_text = entry.help.format(**unsold) if entry.help else _declared_help(name)
            options[name] = Option(
                name=name,
                title=words.say(entry.title, **unsold),
                help=re.sub(r"(?<!-)floor", words.floor, help_text),  # but not in a flag
                kind=entry.kind,
                stage=stage,
                is_usual=entry.is_usual(sale),
                choices=entry.choices or {value: value for value in _declared_values(name)},
            )
    return options


def _declared_help(name: str) -> str:
    if name in GROUP_OF:
        return OPTION_GROUPS[GROUP_OF[name]].model_fields[name].description or ""
    declared = (SELLER_OPTIONS | TABLE_OPTIONS | FIT_OPTIONS).get(name)
    return declared.help if declared else Settings.model_fields[name].description or ""


def _declared_values(name: str) -> list[str]:
    """Return the values that an option of the reader may take, if it lists them."""

    def literals(hint: Any) -> list[str]:
        if get_origin(hint) is Literal:
            return list(get_args(hint))
        return [value for inner in get_args(hint) for value in literals(inner)]

    return literals(OPTION_GROUPS[GROUP_OF[name]].model_fields[name].annotation) if name in GROUP_OF else []


def role_name(audited: str) -> str:
    """Return the option that stands for a role as an audit gives it, or else ``feature`` or ``unused``."""
    return {"currency": "currency_column", "label": FEATURE}.get(audited, audited.replace("-", "_"))


def options_of_roles(corrections: Mapping[str, str], found: Mapping[str, str]) -> dict[str, Any]:
    """Return the options of ``read_log`` that give some columns other roles than they were found to have.

    Parameters
    ----------
    corrections : dict
        The role of each column to correct: the name of an option such as ``bid``, or ``feature``, or ``unused``.
    found : dict
        The role that each column has without any correction, as in ``Preview.roles``.

    Returns
    -------
    dict

    Examples
    --------
    >>> from floorwise import guide
    >>> guide.options_of_roles({"cpm": "bid", "price": "unused"}, {"cpm": "feature", "price": "bid"})
    {'bid': 'cpm', 'exclude': ['price']}
    """
    options: dict[str, Any] = {}
    for column, role in corrections.items():
        if role == UNUSED or role in _ROLES_OF_SEVERAL_COLUMNS:
            options.setdefault("exclude" if role == UNUSED else role, []).append(column)
        elif role in options:
            raise InputError("bad-option", f"{options[role]!r} and {column!r} have the same role. Give it to one.")
        elif role != FEATURE:
            options[role] = column

    # A role that was found for a column must be turned off, or the column would keep it. Excluding a column only
    # keeps it from being a feature.
    for column in corrections:
        if found.get(column) in _OPTIONAL_ROLES:
            options.setdefault(found[column], OFF)

    # Naming one feature leaves out all that are not named.
    if any(role == FEATURE and found.get(column) != FEATURE for column, role in corrections.items()):
        options["features"] = [column for column, role in {**found, **corrections}.items() if role == FEATURE]
    return options
