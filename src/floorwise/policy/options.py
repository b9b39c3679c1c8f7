"""The type and help of the options of a fit that are not about reading its log. Every front end shows these."""

from __future__ import annotations

from typing import NamedTuple


class Declared(NamedTuple):
    """The type that an option is written in, and its help."""

    kind: type
    help: str


TABLE_OPTIONS = {
    "fields": Declared(str, "The columns A,B,C that rules may name. Default: those that pay."),
    "max_rules": Declared(int, "How many rules, the catch-all included. Default: 100, or more where --for has room."),
    "max_change": Declared(float, "How far any floor may move from --against, such as 0.2."),
    "price_step": Declared(
        str, "Make every floor a multiple of this. With --multiple-of, steps may grow: 0:10,200:20."
    ),
    "price_ladder": Declared(str, "Make every floor one of these, such as 0.1,0.25,0.5."),
}
SELLER_OPTIONS = {
    "unsold_value": Declared(
        float,
        "What an item is worth to you if it does not sell. In tenders, the cost of buying elsewhere.",
    ),
    "unsold_value_column": Declared(
        str, "The column of each item's worth to you unsold, or of the cost of buying elsewhere."
    ),
    "min_sell_rate": Declared(float, "The share of all auctions that must sell, such as 0.8."),
    "min_click_share": Declared(float, "In a position auction, the share of the clicks that must remain."),
    "sell_rate_by": Declared(str, "The column for each of whose values --min-sell-rate must hold."),
    "min_floor": Declared(str, "The lowest floor allowed, or a floors file of those for each segment."),
    "max_floor": Declared(str, "The highest floor allowed, or a floors file of those for each segment."),
    "multiple_of": Declared(str, "Make floors multiples of this column, such as an estimate."),
    "max_floor_column": Declared(str, "The column that no floor may exceed, such as the low estimate."),
    "acts_as": Declared(
        str, "owner (the default), or agent if you sell for others and keep the commission and the premium."
    ),
    "commission": Declared(float, "The share of each price that you give up, or as an agent keep, such as 0.1."),
    "commission_column": Declared(str, "The column of that share for each auction, such as the publisher's."),
    "buyers_premium": Declared(float, "The share of each price that you get on top of it."),
    "listing_fee": Declared(float, "What you pay for each auction, sold or not."),
    "relist": Declared(
        float, "What listing an unsold lot again is worth, as a share of listing it today, such as 0.8."
    ),
}
FIT_OPTIONS = {
    "against": Declared(str, "What runs today. Default: the logged floors, else none."),
    "choose": Declared(str, "Which floors to judge and save: careful, balanced or most."),
    "protect": Declared(str, "Each value of this column keeps today's floors unless it gains."),
    "half_life": Declared(str, "The age, such as 7d, at which an auction counts half."),
    "field_map": Declared(str, "What Prebid calls a column, such as site=domain."),
    "custom_fields": Declared(str, "Fields that the page declares in additionalSchemaFields."),
    "dialect": Declared(str, "For SQL: duckdb, postgres, sqlite, spark, bigquery, snowflake, mysql or trino."),
}
