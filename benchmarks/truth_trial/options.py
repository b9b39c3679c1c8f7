"""What each option of ``fit`` means for a case.

``OPTIONS`` must list every option that the command has, which a test checks. So a new option is drawn beside every
other one from the day that it is added.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations, product
from typing import Any

from benchmarks.truth_trial.case import KINDS, LOGS, REPORT, SALES, Case
from benchmarks.truth_trial.market import SITES

ADS = ("second-price", "position")
SELLERS = (*SALES, "ascending")
SEALED = (*SALES, "tender")
WITH_REPORTS = (*SALES, REPORT)
_OF_A_TABLE = {"target", "fields", "max_rules", "max_change", "price_step", "price_ladder"}
LADDER = [0.1, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.2, 1.5]


@dataclass(frozen=True)
class Option:
    """``apply`` makes a case so, and returns the option's value. Other ``kinds`` of log are not given the option."""

    apply: Callable[[Case], Any]
    kinds: tuple[str, ...] = KINDS
    needs: tuple[str, ...] = ()


def given(value: Any) -> Callable[[Case], Any]:
    """The option has this value, and changes nothing that is true."""
    return lambda case: value


def one_of(*values: Any) -> Callable[[Case], Any]:
    """The option has any of these values."""
    return lambda case: values[case.rng.integers(len(values))]


def sets(value: Any, part: str, **truths: Any) -> Callable[[Case], Any]:
    """The option has this value, which says these things of the case's rules or terms."""

    def apply(case: Case) -> Any:
        vars(getattr(case, part)).update(truths)
        return value

    return apply


def names(column: str, heading: str) -> Callable[[Case], Any]:
    """The option names a column, which the export calls by an unusual heading."""
    return lambda case: case.headings.setdefault(column, heading)


def _auction(case: Case) -> str:
    return "second-price" if case.kind == "tender" else case.kind


def _floor(case: Case) -> str:
    case.log_floors()
    return case.headings.setdefault("floor", "in force")


def _against(case: Case) -> str:
    case.today = case.rng.uniform(0.45, 0.6, len(SITES)).round(2) if case.logged is None else case.logged
    return "today.csv"


def _target(case: Case) -> str:
    return "prebid-js" if {"field_map", "custom_fields"} & case.flags.keys() else one_of("csv", "sql")(case)


def _method(case: Case) -> str:
    if case.flags.keys() & _OF_A_TABLE or case.kind == REPORT:
        return "rules"
    may_be_rules = not cannot_share_a_table({*case.flags, "fields"})
    return one_of("constant", "linear", "forest", *(["rules"] if may_be_rules else []))(case)


def cannot_share_a_table(names: set[str]) -> bool:
    """Return whether these options ask for one table that holds both today's prices and new multiples or caps."""
    return "protect" in names and bool(names & _OF_A_TABLE) and bool(names & set(_ON_A_SCALE))


def _has_plain_floors(case: Case) -> bool:
    return case.kind in WITH_REPORTS and not case.flags.keys() & {"multiple_of", "max_floor_column"}


def _min_floor(case: Case) -> str | float:
    if _has_plain_floors(case) and case.rng.random() < 0.7:
        case.minimums = [("news", "*", 0.55), ("*", "desktop", 0.6), ("games", "phone", 0.3), ("*", "*", 0.2)]
        return "minimums.csv"
    case.minimums = [("*", "*", 0.15)]
    return 0.15


def _max_floor(case: Case) -> str | float:
    if _has_plain_floors(case) and case.rng.random() < 0.7:
        case.maximums = [("sport", "*", 0.9), ("*", "phone", 0.7)]
        return "maximums.csv"
    case.maximums = [("*", "*", 1.5 if case.kind in ("ascending", "tender") else 0.9)]
    return case.maximums[0][2]


def _min_sell_rate(case: Case) -> float:
    """Ask for four fifths of what sells under today's floors, or under the least that contracts allow."""
    auctions = case.market.auctions(case.rng, 4000)
    floors = case.baseline(auctions).clip(*case.allowed(auctions))
    sold = case.rules.sales(auctions, floors).sold
    return round(0.8 * min(sold[auctions.known.site == site].mean() for site in SITES), 2)


def _unsold_value(case: Case) -> float:
    worth = 3.0 if case.kind == "tender" else 0.15
    if "unsold_value_column" not in case.flags:
        case.terms.unsold = worth
    return worth


def _per_buyer(case: Case) -> str:
    case.rules.is_lazy = case.rng.random() < 0.5
    return "lazy" if case.rules.is_lazy else "eager"


def _commission(case: Case) -> float:
    if "commission_column" not in case.flags:
        case.terms.commission = 0.2
    return 0.2


def _weight(case: Case) -> str | float:
    case.terms.weight = one_of(1000.0, "traffic")(case)
    return case.terms.weight


def _budget(case: Case) -> str:
    case.is_paced = True
    return case.headings.setdefault("daily_budget", "allowance")


def _strategy(case: Case) -> str:
    return case.headings.setdefault("strategy", "how it bids") if "budget" in case.flags else "fixed"


def _rate(case: Case) -> str:
    case.rate = 2.0
    return "EUR=2"


def _price_unit(case: Case) -> str:
    is_for_prebid = {"field_map", "custom_fields"} & case.flags.keys()
    return "cpm" if case.kind == REPORT else one_of("cpm", "micros", *(() if is_for_prebid else ("item",)))(case)


def _deal(case: Case) -> str:
    case.rules.has_deals = True
    return "contract"


def _secret_reserve(case: Case) -> str:
    case.rules.opening = 0.1
    return "hidden minimum"


def _features(case: Case) -> str:
    sizes = [] if case.kind == REPORT else ["estimate"]
    return ",".join(["site", "device", *sizes, *(["zone"] if "categorical" in case.flags else [])])


ONE_ITEM = ("second-price", "first-price")
#: In the order in which they are applied, since some look at what earlier ones made true.
OPTIONS: dict[str, Option] = {
    # The auction's rules
    "auction": Option(_auction, LOGS),
    "winner": Option(lambda case: "lowest" if case.kind == "tender" else "highest", LOGS),
    "increment": Option(sets(0.01, "rules", increment=0.01), ADS),
    "per_buyer": Option(_per_buyer, ("second-price",)),
    "rivals": Option(one_of("hidden", "known"), ("first-price",)),
    "slots": Option(given("1,0.5,0.3"), ("position",)),
    "quality": Option(sets("click rate", "rules", has_quality=True), ("position",)),
    "slot_count": Option(sets("offered", "rules", has_slot_count=True), ("position",)),
    "reserve_on": Option(sets("score", "rules", reserve_on_score=True), ("position",)),
    "pricing": Option(sets("own", "rules", pays_own_bid=True), ("position",)),
    "clicks": Option(given("taps"), ("position",)),
    "secret_reserve": Option(_secret_reserve, ("ascending",), ("floor",)),
    "buy_now": Option(sets("take it", "rules", buy_now=2.5), ("ascending",)),
    "lower_limit": Option(sets("least valid", "rules", lower_limit=0.45), ("tender",)),
    "limit_moves": Option(given("no"), ("tender",), ("lower_limit",)),
    # Which column is what
    "auction_id": Option(names("auction_id", "ref"), SEALED),
    "bid": Option(names("bid", "offer"), SEALED),
    "bids": Option(given("all offers"), ("second-price", "first-price", "tender")),
    "bidder": Option(names("bidder", "who"), SEALED),
    "top": Option(given("best"), ("second-price",), ("second",)),
    "second": Option(given("next best"), ("second-price",), ("top",)),
    "time": Option(names("time", "when")),
    "floor": Option(_floor),
    "won": Option(names("won", "took it"), LOGS),
    "paid": Option(names("paid", "charged"), LOGS),
    "weight": Option(_weight, LOGS),
    "arm": Option(names("arm", "group"), LOGS),
    "revenue": Option(names("revenue", "booked"), (*ONE_ITEM, REPORT)),
    "budget": Option(_budget, ADS),
    "strategy": Option(_strategy, SALES),
    "requests": Option(names("requests", "calls"), (REPORT,)),
    "impressions": Option(names("impressions", "views"), (REPORT,)),
    "per": Option(names("users", "people"), (REPORT,)),
    "baseline": Option(one_of("as-it-was", "no-floor"), (REPORT,)),
    "status": Option(names("status", "fate"), LOGS),
    "status_map": Option(given("struck=cancelled"), LOGS, ("status",)),
    "where": Option(one_of("weather = 'dry'", "weather <> 'wet' AND estimate < 1e9")),
    "deal": Option(_deal, ONE_ITEM),
    "deals": Option(given("leave-out"), ONE_ITEM, ("deal",)),
    "auction_span": Option(given("1h"), SEALED),
    # Money
    "currency": Option(given("USD")),
    "currency_column": Option(names("currency", "paid in"), needs=("currency",)),
    "rate": Option(_rate, needs=("currency",)),
    "price_unit": Option(_price_unit),
    # What floors may depend on
    "categorical": Option(given("zone"), LOGS),
    "features": Option(_features),
    "exclude": Option(given("weather"), LOGS),
    # Reading the files
    "format": Option(given("table")),
    "encoding": Option(one_of("windows-1252", "utf-16")),
    "decimal": Option(given("comma")),
    "date_order": Option(one_of("dmy", "mdy")),
    "columns": Option(given("(the headings)")),
    "table": Option(given("log")),
    "query": Option(given("SELECT * FROM log")),
    "sheet": Option(given("log")),
    "rejects": Option(given("rejects.csv")),
    "overwrite": Option(given(True)),
    "memory_limit": Option(one_of("1GB", "12MB")),
    "engine": Option(given("local")),  # Spark has tests of its own, which compare it with this
    "settings": Option(given("settings.toml")),
    # The seller's terms
    "unsold_value_column": Option(sets("worth", "terms", unsold="worth"), LOGS),
    "unsold_value": Option(_unsold_value),
    "multiple_of": Option(given("estimate"), LOGS),
    "max_floor_column": Option(given("cap"), LOGS),
    "commission_column": Option(sets("share", "terms", commission="share"), SELLERS),
    "commission": Option(_commission, SELLERS),
    "acts_as": Option(sets("agent", "terms", is_agent=True), SELLERS, ("commission",)),
    "buyers_premium": Option(sets(0.25, "terms", premium=0.25), SELLERS),
    "listing_fee": Option(sets(0.01, "terms", fee=0.01), SELLERS),
    "relist": Option(sets(0.5, "terms", relist=0.5), SELLERS, ("multiple_of",)),
    "against": Option(_against, SALES),
    "min_floor": Option(_min_floor),
    "max_floor": Option(_max_floor),
    "min_sell_rate": Option(_min_sell_rate),
    "sell_rate_by": Option(given("site"), WITH_REPORTS, ("min_sell_rate",)),
    "min_click_share": Option(given(0.8), ("position",)),
    # What to learn
    "field_map": Option(
        given("site=domain"), (*ONE_ITEM, REPORT), ("target", "currency", "price_unit", "custom_fields")
    ),
    "custom_fields": Option(given("site,device,bidder"), (*ONE_ITEM, REPORT), ("target", "currency", "price_unit")),
    "target": Option(_target),
    "fields": Option(given("site,device")),
    "max_rules": Option(one_of(16, 40), LOGS),
    "max_change": Option(given(1.5), SALES, ("against",)),
    "price_step": Option(given(0.05)),
    "price_ladder": Option(given(",".join(map(str, LADDER)))),
    "method": Option(_method),
    "choose": Option(one_of("careful", "balanced")),
    "protect": Option(given("site"), WITH_REPORTS),
    "holdout": Option(one_of(0.3, 0.4), LOGS),
    "half_life": Option(given("14d")),
    "refit": Option(given(True), LOGS),
    "seed": Option(one_of(1, 2, 3)),
    "floor_history": Option(given("history.csv"), (REPORT,)),
    "groups": Option(given("news,games"), (REPORT,)),
    "varied_at_random": Option(given(True), (REPORT,)),
    # What to write
    "model": Option(given("model.json")),
    "by": Option(given("site"), LOGS),
    "statement": Option(given("statement.csv"), LOGS, ("by",)),
    "checklist": Option(given("checklist.csv"), (REPORT,)),
    "report": Option(given("report.html")),
    "as_json": Option(given(True)),
}

#: The options of ``fit`` that are never drawn, since they change nothing in its JSON or its files.
OF_THE_TERMINAL = {"verbose", "help_all"}

#: Every run of a kind has these.
ALWAYS = dict.fromkeys(LOGS, ("auction", "model", "as_json")) | {REPORT: ("requests", "model", "as_json")}
ALWAYS["position"] += ("slots",)
ALWAYS["tender"] += ("winner", "unsold_value_column", "floor")
ALWAYS["ascending"] += ("floor",)

_OF_EACH_BID = ("bid", "bidder", "per_buyer", "budget", "deal", "auction_span")
_ON_A_SCALE = ("multiple_of", "max_floor_column")
_FEES = ("commission", "commission_column", "buyers_premium", "listing_fee")
#: Pairs that floorwise must refuse. Every other pair must work.
REFUSED = {
    frozenset(pair)
    for pair in (
        *product(("bids", "top"), _OF_EACH_BID),
        ("bids", "top"),
        *combinations(("table", "query", "sheet"), 2),
        *product(("table", "query"), ("columns",)),
        ("price_step", "price_ladder"),
        ("increment", "pricing"),
        *product(("min_click_share",), ("min_sell_rate", "unsold_value", "unsold_value_column")),
        *product(("per_buyer", "max_change", "sell_rate_by", "custom_fields"), _ON_A_SCALE),
        *product(("per_buyer",), _FEES),
        *product(("protect",), ("per_buyer", "max_change")),
        ("floor_history", "floor"),
    )
}
