"""The report in real Chromium."""

from pathlib import Path

import pytest

import floorwise as fw
from floorwise.policy.policy import table_policy
from floorwise.policy.rules import RuleTable

HOSTILE = "</script><img src=x onerror=alert(1)>"
TERMS = "--currency USD --price-unit cpm --report report.html --json"
pytestmark = pytest.mark.xdist_group("report")


@pytest.fixture
def show(browser):
    """Open report.html on a phone. It must raise no error or dialog, and fetch nothing."""
    page, trouble = browser.new_page(viewport={"width": 375, "height": 700}, offline=True), []
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    page.on("request", lambda request: request.url.endswith("/report.html") or trouble.append(request.url))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))

    def opened():
        assert Path("report.html").stat().st_size < 3e6
        page.goto(Path("report.html").resolve().as_uri())
        page.wait_for_selector("body[data-ready]")
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        return page

    yield opened
    page.close()
    assert not trouble


def drawn(page, chart, axis="y", trace=0):
    return page.evaluate(f"document.getElementById('{chart}').data[{trace}].{axis}")


def test_a_fit(cli, exchange, write, show):
    exchange.assign(site=exchange.site.cat.rename_categories({"site-0": HOSTILE})).to_csv("bids.csv", index=False)
    write("now.csv", f"site,floor\n{HOSTILE},0.1\ngone,9\n*,0.2\n")
    found = cli(f"fit bids.csv --auction second-price --fields site --against now.csv {TERMS}").json
    page = show()
    assert page.inner_text("h1") == "Adopt these floors"
    assert page.inner_text(".lift") == f"{found['lift']:+.1%}"
    assert page.inner_text(".interval").endswith("{:+.1%} to {:+.1%}".format(*found["lift_interval"]))
    daily = (found["revenue"] - found["baseline_revenue"]) * found["test_auctions"] / 1000 / 7
    assert float(page.inner_text(".money").split()[0]) == pytest.approx(daily, rel=0.1)
    assert drawn(page, "days") == [day["lift"] for day in found["days"]]
    assert {each["lift"] for each in found["segments"]} > set(drawn(page, "segments", "x")) != set()
    assert drawn(page, "revenue", trace=2) == [pytest.approx(found["revenue"])]
    assert page.locator("#methods td:last-child").all_inner_texts() == [f"{m['lift']:+.1%}" for m in found["methods"]]

    whole = drawn(page, "revenue")
    page.select_option("#segment", label=f"site: {HOSTILE}")
    assert drawn(page, "revenue") != whole
    assert f"{HOSTILE[:21]}…" in page.locator("#segments .ytick").all_text_contents()
    page.hover("#days .point >> nth=1", force=True)
    assert f"{abs(found['days'][1]['lift']):.1%}" in page.text_content("#days .hovertext")
    assert page.locator("img").count() == 0

    page.click("#rules th >> nth=1")
    floors = [float(text) for text in page.locator("#rules td:nth-child(2)").all_inner_texts()]
    assert floors == sorted(floors) != floors[::-1]
    page.fill("#search", "ONERROR")
    assert page.locator("#rules tbody tr:visible td:first-child").all_inner_texts() == [HOSTILE]
    page.fill("#search", "removed")
    assert "gone" in page.locator("#rules tbody tr:visible td:first-child").all_inner_texts()


def test_first_price_and_then_its_experiment(cli, show):
    cli("simulate level --auction first-price -n 5000 --days 4 -o before.csv")
    found = cli(f"backtest 0.8 before.csv --auction first-price {TERMS}").json
    page = show()
    assert page.locator(".lift").all_inner_texts() == [
        f"{found[key]:+.1%}" for key in ("lift", "lift_if_bidders_adjust")
    ]
    assert drawn(page, "revenue", trace=1)[20] > drawn(page, "revenue")[20]
    cli(
        "experiment plan 0.8 before.csv --auction first-price --currency USD --price-unit cpm --max-loss 0.2 -o "
        "plan.json"
    )
    cli("simulate level --auction first-price -n 9000 --days 4 --under plan.json -o live.csv")
    found = cli(f"experiment read live.csv --auction first-price --plan plan.json {TERMS}").json
    assert drawn(show(), "arm-days") == [day["arms"][1]["lift"] for day in found["days"]]


def test_a_huge_table_on_a_log_that_earns_nothing(cli, show, write):
    keys = [(f"{index}{'<&>' * 300}",) for index in range(5000)]
    log = fw.read_log(write("log.csv", "site,top,second\na,0,0\n"), auction="second-price")
    fw.write_report(
        fw.backtest(table_policy(RuleTable(fields=["site"], keys=keys, floors=[1.0] * 5000)), log), "report.html"
    )
    assert "of 5001" in show().inner_text("main")


def test_a_night(cli, show, write):
    cli("simulate level -n 4000 --days 2 -o log.csv")
    settings = 'logs = "log.csv"\nlive = "floors.csv"\ntarget = "csv"\nreport = "report.html"\nfields = "size"\n'
    write("floorwise.toml", settings + '[log]\nauction = "second-price"')
    night = cli("run floorwise.toml --as-of 2026-01-03 --json").json
    page = show()
    assert (page.inner_text("h1"), page.inner_text(".lift")) == (
        "New floors are live",
        f"{night['evidence']['lift']:+.1%}",
    )


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_notebooks_get_summaries_and_dataframes(exchange, library):
    log = fw.read_log(exchange.rename(columns={"site": HOSTILE}), auction="second-price")
    result = fw.fit(log, fields=[HOSTILE])
    for each in (log, result, result.policy):
        assert "&lt;img" in each._repr_html_()
        assert "<img" not in each._repr_html_()
    assert list(result.to_frame("days", library)["lift"]) == [day.lift for day in result.backtest.days]
    assert list(result.to_frame("methods", library)["method"]) == ["constant", "forest", "rules"]
    assert list(result.policy.to_frame(library).columns) == [HOSTILE, "floor"]
