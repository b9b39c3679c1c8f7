"""The page in Chromium, as each of its users goes through it. Set FLOORWISE_SHOTS to a folder to keep screenshots."""

import os
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import floorwise as fw
from benchmarks.report_markets import START, ReportMarket
from floorwise.cli.main import run
from tests.ui.served import served

PATIENCE = 90_000
FITS_THE_WINDOW = """async () => {
    const fits = () => document.documentElement.scrollWidth <= innerWidth;
    for (let tries = 50; tries && !fits(); tries--) await new Promise((go) => setTimeout(go, 100));  // charts redraw
    return fits();
}"""
UNLABELLED = """() => [...document.querySelectorAll("input:not([type=hidden]), select, button:not([hidden])")]
    .filter((each) => !each.labels.length && !each.ariaLabel && (each.tagName !== "BUTTON" || !each.textContent.trim()))
    .map((each) => each.outerHTML)"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("page")) as running:
        yield running


class Visitor:
    """Someone at the page, who checks each step for what every step must hold to."""

    def __init__(self, page, folder):
        self.page = page
        self.folder = folder
        self.seen = 0

    def at(self, heading):
        page = self.page
        expect(page.locator("h1")).to_contain_text(heading, timeout=PATIENCE)
        page.wait_for_load_state()
        assert page.evaluate(UNLABELLED) == []
        prose = page.evaluate("""() => { const copy = document.body.cloneNode(true);
            copy.querySelectorAll("pre, script").forEach((each) => each.remove()); return copy.textContent; }""")
        assert re.findall(r"--[a-z][a-z-]+|`floorwise", prose) == []
        self.seen += 1
        for width in (390, 1200):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(FITS_THE_WINDOW)
            if shots := os.environ.get("FLOORWISE_SHOTS"):
                page.wait_for_timeout(400)
                page.screenshot(path=f"{shots}/{self.folder.name[5:25]}-{self.seen}-{width}.png", full_page=True)

    def press(self, name):
        self.page.get_by_role("button", name=re.compile(f"^{name}")).first.click()

    def answer(self, title):
        self.page.get_by_role("radio", name=re.compile(f"^{title}")).check()

    def control(self, label):
        return self.page.get_by_label(label, exact=True)

    def drop(self, *names, on="Drop"):
        self.page.get_by_label(re.compile(f"^{on}")).set_input_files([self.folder / name for name in names])

    def download_all(self):
        files = {}
        for link in self.page.locator(".downloads a").all():
            with self.page.expect_download() as waiting:
                link.click()
            files[waiting.value.suggested_filename] = waiting.value.path().read_bytes()
        return files

    def assert_downloads_are_what_the_commands_write(self, *names):
        downloads = self.download_all()
        assert list(downloads) == list(names)
        (self.folder / "settings.toml").write_bytes(downloads["settings.toml"])
        for command in self.page.locator("#commands").text_content().splitlines():
            assert run(shlex.split(command)[1:]) == 0
        assert [name for name, content in downloads.items() if (self.folder / name).read_bytes() != content] == []


@pytest.fixture
def visitor(browser, server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    trouble = []
    with browser.new_context() as context:
        context.on(
            "request", lambda request: request.url.startswith((server.url, "data:")) or trouble.append(request.url)
        )
        page = context.new_page()
        page.on("pageerror", lambda error: trouble.append(error))
        page.goto(server.url)
        yield Visitor(page, tmp_path)
    assert trouble == []


def test_an_exchange_with_two_files_a_contract_and_another_choice(visitor):
    bids = fw.datasets.make_bids(12_000, "exchange").rename(columns={"bid": "x7", "country": "<b>land</b>"})
    bids["device"] = bids.device.astype(str) + "<script>window.hacked = 1</script>"
    is_early = bids.auction_id < bids.auction_id.median()
    bids[is_early].to_csv("first half.csv", index=False)
    bids[~is_early].to_csv("second.csv", index=False)
    Path("new-floors.csv").write_text("size,floor\n300x250,0.9\n")
    page = visitor.page
    visitor.at("Find the reserve prices")
    visitor.drop("first half.csv", "second.csv")

    visitor.at("How does the sale work?")
    expect(page.get_by_role("radio", checked=True)).to_have_count(0)
    visitor.answer("The runner-up's")
    visitor.answer("The highest bid")
    visitor.control("Currency").fill("USD")
    visitor.control("What a price is for").select_option("cpm")
    visitor.press("Continue")

    expect(page.get_by_role("alert")).to_contain_text("“Bid", timeout=PATIENCE)
    visitor.at("Is this read correctly?")
    visitor.control("x7").select_option(label="Bid")
    visitor.control("visits").select_option(label="Not used")
    visitor.press("Read again")
    expect(page.locator("#totals")).to_contain_text("12,000", timeout=PATIENCE)
    visitor.at("Is this read correctly?")
    visitor.press("Continue")

    visitor.at("Your terms and limits")
    expect(visitor.control("Cost of buying elsewhere")).to_have_count(0)
    visitor.control("Least sell rate").fill("half")
    visitor.drop("new-floors.csv", on="Or add a file for “Lowest")
    expect(page.locator(".files")).to_contain_text("new-floors.csv")
    visitor.press("Find the best floors")
    expect(page.get_by_role("alert")).to_contain_text("“Least sell rate” is 'half'")
    expect(visitor.control("Least sell rate")).to_have_value("half")
    visitor.control("Least sell rate").fill("50%")
    visitor.press("Find the best floors")

    visitor.at("Finding the best floors")
    visitor.press("Cancel")
    visitor.at("Cancelled")
    visitor.press("Start again")
    visitor.at("Adopt")
    visitor.press("Careful")
    expect(page.get_by_role("button", pressed=True)).to_contain_text("Careful", timeout=PATIENCE)
    expect(page.locator("#trade svg").first).to_be_visible()
    visitor.assert_downloads_are_what_the_commands_write(
        "new-floors-2.csv", "report.html", "settings.toml", "model.json"
    )

    page.locator("#look-up").get_by_label("size").fill("300x250")
    visitor.press("Look up")
    policy = fw.load("model.json")
    floor = policy.predict(dict.fromkeys(policy.features) | {"size": "300x250"})[0]
    assert float(page.locator("#looked-up strong").inner_text()) == pytest.approx(floor, rel=1e-3)
    assert floor >= 0.9 and "visits" not in policy.features and page.evaluate("window.hacked") is None


def test_a_saleroom_by_keyboard_up_to_its_priced_catalogue(visitor):
    names = {"time": "Sale date", "estimate": "Low estimate", "opening_price": "Start", "hammer": "Hammer"}
    lots = fw.datasets.make_bids(3000, "lots").rename(columns=names)
    lots["Sale date"] = [
        f"{day:02}/{month:02}/2026" for day, month in np.random.default_rng(0).integers(1, 13, (3000, 2))
    ]
    lots.to_excel("results.xlsx", index=False)
    lots[["department", "Low estimate"]][:50].to_csv("next.csv", index=False)
    Path("wrong.csv").write_text("department,guide\nart,100\n")
    page = visitor.page
    visitor.drop("results.xlsx")

    visitor.at("How does the sale work?")
    expect(page.locator("label:has(.suggested)")).to_contain_text("The price at which the others drop out")
    page.get_by_role("radio").first.focus()
    page.keyboard.press("ArrowDown")
    expect(page.get_by_role("radio", name="The price at which")).to_be_checked()
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    visitor.control("Currency").focus()
    page.keyboard.type("GBP\n")

    question = page.locator(".columns li", has_text="Sale date")
    expect(question.get_by_role("alert")).to_contain_text("Order of dates", timeout=PATIENCE)
    visitor.at("Is this read correctly?")
    question.get_by_label("Order of dates").select_option(label="Day first")
    visitor.press("Read again")
    expect(page.locator(".remark")).to_contain_text(
        "Set “Reserve that was in force: Start” to confirm", timeout=PATIENCE
    )
    expect(page.locator("#totals")).to_contain_text("3,000", timeout=PATIENCE)
    visitor.at("Is this read correctly?")
    visitor.press("Continue")

    visitor.at("Your terms and limits")
    visitor.control("Estimate that reserves follow").select_option("Low estimate")
    with page.expect_response(lambda response: response.status == 204 and "25" in response.request.post_data):
        visitor.control("Buyer's premium").fill("25%")
    second_tab = page.context.new_page()
    second_tab.goto(page.url)
    expect(second_tab.get_by_label("Buyer's premium")).to_have_value("25%")
    second_tab.close()
    visitor.press("Find the best reserves")

    visitor.at("Test these reserves")
    page.get_by_role("link", name="Price your next catalogue").click()
    visitor.at("Price your next sale")
    visitor.drop("wrong.csv")
    expect(page.get_by_role("alert")).to_contain_text("Low estimate", timeout=PATIENCE)
    visitor.drop("next.csv")
    visitor.at("Reserves for the next sale")
    visitor.assert_downloads_are_what_the_commands_write("priced-catalogue.csv", "sale.html", "settings.toml")
    assert pd.read_csv("priced-catalogue.csv").reserve.notna().sum() == 50


def test_a_buyer_is_asked_for_the_cost_of_buying_elsewhere_and_is_told_what_a_test_takes(visitor):
    assert run(shlex.split("simulate tenders -n 10000 --auction first-price -o tenders.csv")) == 0
    page = visitor.page
    visitor.drop("tenders.csv")
    visitor.at("How does the sale work?")
    expect(page.locator("label:has(.suggested)")).to_contain_text("The lowest bid")
    visitor.answer("Its own sealed bid")
    visitor.answer("The lowest bid")
    visitor.press("Continue")
    visitor.at("Is this read correctly?")
    visitor.press("Continue")

    visitor.at("Your terms and limits")
    expect(visitor.control("Commission")).to_have_count(0)
    visitor.press("Find the best ceilings")
    expect(page.get_by_role("alert")).to_contain_text("“Cost of buying elsewhere", timeout=PATIENCE)
    visitor.at("Your terms and limits")
    visitor.control("Cost of buying elsewhere, as a column").select_option("outside_cost")
    visitor.press("Find the best ceilings")
    visitor.at("Test these ceilings")
    expect(page.get_by_role("region", name="What to do next")).to_contain_text("Do not use these ceilings everywhere")
    visitor.assert_downloads_are_what_the_commands_write("test-plan.csv", "report.html", "settings.toml", "model.json")


def test_first_price_floors_come_only_as_the_plan_of_a_live_test(visitor):
    assert run(shlex.split("simulate level -n 20000 --days 2 --auction first-price -o bids.csv")) == 0
    visitor.drop("bids.csv")
    visitor.answer("Its own sealed bid")
    visitor.answer("The highest bid")
    visitor.press("Continue")
    visitor.at("Is this read correctly?")
    visitor.press("Continue")
    visitor.press("Find the best floors")
    visitor.at("Test these floors")
    visitor.assert_downloads_are_what_the_commands_write("test-plan.csv", "report.html", "settings.toml", "model.json")


def test_an_app_owner_comes_back_for_three_weeks(visitor, server):
    market = ReportMarket(kind="second price", seed=0, count=16)
    floors = np.zeros(market.count)
    page = visitor.page

    def export_a_week():
        days = [market.trade(floors)[0].drop(columns="floor") for _ in range(7)]
        pd.concat(days).to_csv("report.csv", index=False)
        server.clock.write_text(f"{START + market.day}T03:30:00")

    def make_all_changes_but_the_first():
        rows = page.locator("#ticks tbody tr").all()
        for row in rows[1:]:
            _, unit, country, _, floor, _ = row.locator("td").all_inner_texts()
            cell = (market.labels.ad_unit == unit) & (market.labels.country == country)
            floors[cell] = 0.0 if floor == "as it was" else float(floor)
            with page.expect_response(lambda response: response.status == 204):
                row.get_by_role("checkbox").check()
        page.reload()
        expect(page.get_by_role("checkbox", checked=True)).to_have_count(len(rows) - 1)

    export_a_week()
    visitor.drop("report.csv")
    visitor.at("How does the sale work?")
    expect(page.locator("label:has(.suggested)")).to_contain_text("daily report")
    visitor.answer("I have only a daily report")
    visitor.control("What runs where you have set no floor").select_option("no-floor")
    visitor.control("Currency").fill("USD")
    visitor.press("Continue")
    visitor.at("Is this read correctly?")
    visitor.press("Continue")
    visitor.at("Your terms and limits")
    visitor.control("A name for this plan").fill("Chess & co")
    visitor.press("Start the weekly plan")

    plan = server.plans / "Chess & co"
    for week in range(1, 4):
        visitor.at("Chess & co")
        make_all_changes_but_the_first()
        export_a_week()
        shutil.copytree(plan, f"twin-{week}")  # for the terminal to run instead
        page.goto(server.url)
        page.get_by_role("link", name="Chess & co").click()
        visitor.drop("report.csv")
        expect(page.locator(".card.gain")).to_contain_text(f"In {7 * week} days", timeout=PATIENCE)
    visitor.at("Chess & co")

    Path("payments.csv").write_text("paid on,amount\n2026-01-21,840\n")
    visitor.drop("payments.csv")
    expect(page.get_by_role("alert")).to_contain_text("payments.csv", timeout=PATIENCE)
    expect(page.get_by_role("button", name="Leave out payments.csv")).to_be_visible()
    page.get_by_role("button", name="Remove payments.csv").click()
    expect(page.get_by_role("alert")).to_have_count(0)

    shutil.copy("report.csv", "twin-3/reports/report-4.csv")
    assert page.locator("#commands").text_content() == shlex.join(["floorwise", "run", str(plan / "floorwise.toml")])
    os.chdir("twin-3")
    assert run(["run", "floorwise.toml", "--as-of", server.clock.read_text()]) == 0
    for name, content in visitor.download_all().items():
        assert next(Path().rglob(name)).read_bytes() == content, name
    assert fw.job.status(plan / "floorwise.toml").earned.gain > 0
    server.clock.unlink()


@pytest.mark.parametrize(
    ("example", "last_button", "heading"),
    [("An app's", "Start the weekly plan", "simulated-report"), ("A buyer's", "Find the best", "Adopt")],
)
def test_an_example_needs_nothing_but_its_buttons(visitor, example, last_button, heading):
    visitor.press(example)
    for step in ("How does the sale work?", "Is this read correctly?"):
        visitor.at(step)
        visitor.press("Continue")
    visitor.at("Your terms and limits")
    visitor.press(last_button)
    visitor.at(heading)
