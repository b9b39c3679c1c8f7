"""What the page is built on, and the wording of its messages."""

import inspect
import tomllib
from itertools import product

import numpy as np
import pytest

import floorwise as fw
from floorwise import guide
from floorwise.auction.mechanisms import MECHANISMS
from floorwise.nightly.settings import Settings
from floorwise.policy.options import SELLER_OPTIONS
from floorwise.read.options import GROUP_OF
from floorwise.ui.wording import Wording

SALES = [guide.Sale(None), *(guide.Sale(*rules) for rules in product(MECHANISMS, ("highest", "lowest")))]
#: Those that name a place outside the page's folder, that its own questions answer, or that are for experts.
NOT_OFFERED = """auction winner features exclude table query rejects overwrite memory_limit engine per_buyer
    method holdout refit seed by choose price_ladder floor_history varied_at_random groups log options"""


def test_every_option_of_a_fit_is_offered_for_some_sale_or_left_out_on_purpose():
    offered = {name for sale in SALES for name in guide.options_for(sale)}
    every = {*GROUP_OF, *SELLER_OPTIONS, *inspect.signature(fw.fit).parameters}
    assert every - offered == set(NOT_OFFERED.split())


@pytest.mark.parametrize("sale", SALES, ids=str)
def test_what_is_offered_is_taken_by_what_will_run(sale):
    options = guide.options_for(sale)
    terms = {name for name, option in options.items() if not option.is_for_reading}
    taken = {
        *SELLER_OPTIONS,
        *inspect.signature(fw.price_catalogue if sale.is_of_lots else fw.fit).parameters,
        "dialect",
    }
    assert terms <= (set(Settings.model_fields) | {"against"} if sale.is_report else taken)
    assert len({option.title for option in options.values()}) == len(options)
    assert all(option.help and (option.choices or option.kind != "choice") for option in options.values())


def test_typed_numbers_are_checked():
    options = guide.options_for(guide.Sale("second-price"))
    assert [options["min_sell_rate"].parse(text) for text in ("7%", " 0.07", "7 %")] == [0.07] * 3
    for name, text in [
        ("min_sell_rate", "70"),
        ("min_floor", "a.csv"),
        ("min_floor", "-1"),
        ("max_rules", "2.5"),
        ("target", "x"),
    ]:
        with pytest.raises(fw.InputError, match=options[name].title):
            options[name].parse(text)


def test_a_corrected_role_replaces_the_one_that_was_found():
    bids = fw.datasets.make_bids(300).assign(floor=0.001, guide_price=0.002)
    found = guide.preview(bids).roles
    corrections = {"floor": "unused", "guide_price": "floor", "size": "unused"}
    assert found["floor"] == "floor" and found["size"] == "feature"
    roles = guide.preview(bids, **guide.options_of_roles(corrections, found)).roles
    assert roles == found | corrections
    with pytest.raises(fw.InputError, match="same role"):
        guide.options_of_roles({"floor": "bid", "guide_price": "bid"}, found)


@pytest.mark.parametrize("auction", ["first-price", "second-price"])
def test_the_prices_paid_suggest_the_rules(auction, by_bid, rng):
    bids = np.sort(rng.uniform(1, 2, (300, 2)))[:, ::-1].round(4)
    paid = bids[:, int(auction == "second-price"), None] * [1, 0]
    assert guide.preview(by_bid(bids, price_paid=paid)).suggested["auction"][0] == auction
    assert guide.preview(by_bid(bids)).suggested == {}


def test_settings_keep_any_column_name():
    options = {"bid": 'a "b" \\ ü', "exclude": ["x,y", "z"], "weight": 2.0}
    assert tomllib.loads(guide.settings_text(options)) == options


@pytest.mark.parametrize(
    ("message", "on_the_page"),
    [
        ("It is unclear. Pass --date-order dmy.", "It is unclear. Set “Order of dates: Day first”."),
        ("Lower --min-floor. `floorwise audit` says why.", "Lower “Lowest ceiling allowed”."),
        ("3 rows were left out. Pass --rejects to see them.", "3 rows were left out."),
        ("--holdout is too high.", "“holdout” is too high."),
        ("The column 'a --bid' is empty.", "The column 'a --bid' is empty."),
    ],
)
def test_a_message_names_the_pages_controls(message, on_the_page):
    assert Wording(guide.Sale("first-price", "lowest")).of(message) == on_the_page


def test_a_column_that_is_marked_unused_loses_its_role(by_bid, rng):
    bids = np.sort(rng.uniform(1, 2, (100, 2)))
    rows = by_bid(bids, floor=0.9, paid=bids[:, 0])
    found = guide.preview(rows).roles
    corrections = {"floor": "unused", "paid": "unused"}
    assert (found["floor"], found["paid"]) == ("floor", "paid")
    assert guide.preview(rows, **guide.options_of_roles(corrections, found)).roles == found | corrections


def test_any_option_of_python_becomes_a_command_or_a_setting(write):
    options = {"rate": {"EUR": 1.1, "GBP": 2.0}, "overwrite": False, "refit": True, "limit_moves": False, "bid": None}
    line = guide.command_line(["fit"], options)
    assert line.replace('"', "") == "floorwise fit --rate EUR=1.1,GBP=2 --refit --limit-moves no"

    settings = write("log.toml", guide.settings_text({"bid": "cpm", "floor": None}))
    assert guide.preview(write("bids.csv", "auction_id,cpm\n1,2\n1,1\n"), settings=settings).roles["cpm"] == "bid"
