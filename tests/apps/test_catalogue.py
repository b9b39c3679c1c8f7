"""From past sales and a catalogue to a sheet and a page."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from benchmarks.salerooms import Saleroom
from floorwise.catalogue.pricing import PastSales
from floorwise.policy.seller import Seller

pytestmark = pytest.mark.usefixtures("no_comparison_forest")

HOUSE = Saleroom(1, 0.35, False)
OPTIONS = "--auction ascending --floor opening --multiple-of estimate"


@pytest.fixture(scope="module")
def past():
    lots = HOUSE.lots(5000, 1)
    return lots.results(lots.estimate)


def test_the_sheet_and_the_page_come_true(cli, past):
    lots = HOUSE.lots(3000, 3)
    past.assign(weather="dry").to_csv("past.csv", index=False)
    lots.catalogue.assign(lot=np.arange(3000) + 1, title="=<b>A vase").to_csv("next.csv", index=False)
    terms = "--acts-as agent --commission 0.1 --buyers-premium 0.25 --price-step 0:10,200:20,500:50"
    result = cli(f"catalogue next.csv past.csv {OPTIONS} {terms} -o sheet.csv --report sale.html --json").json
    sheet = pd.read_csv("sheet.csv")
    assert (sheet.reserve % np.select([sheet.reserve < 200, sheet.reserve < 500], [10, 20], 50) == 0).all()
    assert list(sheet.lot) == list(range(1, 3001)) and sheet.title[0] == "'=<b>A vase"

    hammer = lots.hammer(sheet.reserve.to_numpy())
    assert sheet.chance_of_selling.mean() == pytest.approx(np.mean(hammer > 0), abs=0.03)
    assert sheet.expected_hammer[hammer > 0].sum() == pytest.approx(hammer.sum(), rel=0.05)
    proposed = result["proposed"]
    assert proposed["hammer_range"][0] < hammer.sum() < proposed["hammer_range"][1]
    assert (proposed["income"], proposed["consignors"]) == pytest.approx(np.array([0.35, 0.9]) * proposed["hammer"])
    assert result["lift"] == pytest.approx(hammer.sum() / lots.hammer(lots.estimate).sum() - 1, abs=0.03)
    assert result["reserves"] == "learned" and result["lift_interval"][0] > 0
    assert result["range_to_vary"][0] <= (sheet.reserve / lots.estimate).median() <= result["range_to_vary"][1]

    page = Path("sale.html").read_text().partition("</style>")[2]
    assert page.count('class="lift"') == 1 and "&lt;b&gt;A vase" in page and "Paid to consignors" in page
    assert "floors" not in page and " day" not in page


def test_with_no_gain_the_houses_own_reserves_stay(past):
    catalogue = pd.DataFrame({"estimate": [400, 900, np.nan], "opening": [333, np.nan, 10]})
    log = fw.read_log(past.head(150), auction="ascending", floor="opening")
    result = fw.price_catalogue(catalogue, log, multiple_of="estimate")
    assert (result.reserves, result.lift) == ("usual", 0)
    assert [lot.reserve for lot in result.lots] == [333, 900, None] and len(result.to_frame()) == 3
    assert {"no-estimate", "not-in-catalogue"} <= {warning.code for warning in result.warnings}


@pytest.mark.usefixtures("small_ensemble")
def test_varied_reserves_fill_their_range_keep_to_the_cap_and_ignore_the_order(past):
    catalogue = HOUSE.lots(400, 3).catalogue.assign(lot=np.arange(400))
    log = fw.read_log(past.head(600), auction="ascending", floor="opening")
    terms = {"multiple_of": "estimate", "max_floor_column": "estimate", "vary": (0.6, 1.1), "price_step": 1}
    first, second = (fw.price_catalogue(rows, log, **terms).to_frame() for rows in (catalogue, catalogue[::-1]))
    assert list(first.reserve) == list(second.reserve[::-1])
    assert np.quantile(first.reserve / first.estimate, [0, 0.4, 1]) == pytest.approx([0.6, 0.8, 1], abs=0.04)


@pytest.mark.usefixtures("small_ensemble")
@pytest.mark.parametrize(
    ("catalogue", "options", "message"),
    [
        ("estimate\n100\n", "--auction ascending", "--multiple-of"),
        ("lot,price\n1,100\n", OPTIONS, "no column 'estimate'"),
        ("lot,estimate\n", OPTIONS, "no lots"),
        ("estimate\n100\n", f"{OPTIONS} --vary 1,0.5", "--vary takes"),
        ("estimate\n100\n", f"{OPTIONS} --price-step 5%", "from a price of 0"),
        ("estimate\n100\n", f"{OPTIONS} -o next.csv", "next.csv"),
    ],
)
def test_bad_input_gets_a_remedy(cli, past, catalogue, options, message):
    past.head(300).to_csv("past.csv", index=False)
    Path("next.csv").write_text(catalogue)
    refused = cli(f"catalogue next.csv past.csv {options}")
    assert refused.status == 2 and message in refused.err


@pytest.mark.usefixtures("small_ensemble")
def test_a_live_test_that_would_never_end_is_called_that(cli, past):
    past.to_csv("past.csv", index=False)
    printed = cli("experiment plan 0.8 past.csv --auction ascending --floor opening -o plan.csv")
    assert "cannot be done" in printed.out and "--vary" in printed.err


def test_a_buy_now_price_on_a_few_lots_is_found_by_its_own_column(past):
    has_one = np.arange(600) % 5 == 0
    rows = past.head(600).assign(buy_now=np.where(has_one, 50 * past.estimate[:600], np.nan))
    log = fw.read_log(rows, auction="ascending", floor="opening")
    found = PastSales.of(log, ["estimate", "opening", "buy_now"], Seller())
    assert (found.usual_column, found.buy_now_column) == ("opening", "buy_now")
