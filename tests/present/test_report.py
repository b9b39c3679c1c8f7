"""The report in real Chromium."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import floorwise as fw
from floorwise.core.choices import Choice
from floorwise.core.dates import DAYS_IN_A_MONTH
from floorwise.core.errors import Notice
from floorwise.nightly.machine import Action
from floorwise.nightly.result import Night
from floorwise.nightly.show import render_page
from floorwise.policy.policy import table_policy
from floorwise.policy.rules import RuleTable
from floorwise.present.report.winners import Party, winners_sentence
from floorwise.present.report.wording import price_text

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


def unfold(page):
    """Open every folded section, and wait for its charts."""
    for summary in page.locator("summary").all():
        summary.click()
    page.wait_for_function("[...document.querySelectorAll('.chart')].every((chart) => chart.querySelector('svg'))")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    return page


def rows_of(page, table):
    cells = "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.textContent.trim()))"
    return page.locator(f"#{table} tr").evaluate_all(cells)


@pytest.fixture
def two_sites(write):
    """A backtest that can be worked out by hand: 100 auctions a day on each site, for ten days."""
    lines = [
        f"2026-01-{day:02},{site},{device},{top},{second}"
        for day in range(1, 11)
        for site, top, second in (("a", 4000, 1000), ("b", 2500, 2000))
        for device in ("phone", "desk") * 50
    ]
    source = write("log.csv", "\n".join(["time,site,device,top,second", *lines]))
    log = fw.read_log(source, auction="second-price", currency="USD", price_unit="cpm")
    old = RuleTable(fields=["device"], keys=[("phone",), ("*",)], floors=[500, 300])
    new = RuleTable(fields=["site", "device"], keys=[("a", "*"), ("b", "phone"), ("*", "*")], floors=[3500, 2600, 300])
    return fw.backtest(table_policy(new), log, against=table_policy(old))


def test_the_page_has_the_money_then_what_changes_then_who_loses(cli, two_sites, show):
    fw.write_report(two_sites, "report.html")
    page = show()
    assert page.locator("h2").all_inner_texts()[:2] == ["Revenue today", "Gain"]
    assert page.locator("main h2").all_inner_texts() == [
        "The trade between fill and revenue",
        "What changes",
        "Who gains and who loses, by site",
        "More detail",
    ]
    today, gain = 300 * DAYS_IN_A_MONTH, 150 * DAYS_IN_A_MONTH
    assert page.inner_text(".today") == f"{today:,.0f} USD a month"
    assert page.inner_text(".money") == f"+{gain:,.0f} USD a month"
    assert page.inner_text(".sold") == "Fill goes from 100.0% to 75.0%."
    assert rows_of(page, "changes")[:3] == [
        ["site", "device", "Old floor", "New floor", "Gain", "USD a month"],
        ["a", "any", "~400.00", "3,500", "+250.0%", f"+{250 * DAYS_IN_A_MONTH:,.0f}"],
        ["b", "phone", "500.00", "2,600", "-100.0%", f"-{100 * DAYS_IN_A_MONTH:,.0f}"],
    ]
    assert ["any", "any"] not in [row[:2] for row in rows_of(page, "changes")]  # its auctions keep their floor
    assert page.inner_text("#winners").startswith("1 gains and 1 loses, of 2. The worst off is b, at -50.0%")
    assert page.locator("details[open]").count() == 0
    assert not re.findall(
        r"(?i)\b(?:lift|baseline|backtest|blind|held.out|interval|sell rate)", page.inner_text("body")
    )


def test_the_choices_are_a_table_and_a_line_of_points(cli, two_sites, show):
    choices = [
        Choice("careful", 0.2, (0.1, 0.3), 0.95, 2000.0, is_chosen=False),
        Choice("balanced", 0.5, (0.4, 0.6), 0.75, 4500.0, is_chosen=True),
        Choice("most", 0.5, (0.4, 0.6), 0.75, 4500.0, is_chosen=False),
    ]
    fw.write_report(replace(two_sites, choices=choices), "report.html")
    page = show()
    assert rows_of(page, "choices")[:3] == [
        ["Choice", "Fill", "Gain", "USD a month"],
        ["today", "100.0%", "", ""],
        ["careful", "95.0%", "+20.0%+10.0% to +30.0%", "+2,000"],
    ]
    assert page.inner_text("#choices .chosen td") == "balanced (saved)"
    assert 'choose="NAME"' in page.inner_text("#how-to-choose")
    assert (drawn(page, "trade", "x"), drawn(page, "trade")) == ([0.95, 0.75], [0.2, 0.5])
    assert drawn(page, "trade", "text") == ["careful", "balanced (saved), most"]
    assert drawn(page, "trade", "marker.symbol") == ["circle", "star"]
    # One floor of 2,500 sells everything, and earns two thirds more than today's 1,500.
    assert max(drawn(page, "trade", trace=2)) == pytest.approx(2 / 3, abs=0.04)


def test_one_floor_for_all_changes_something_only_if_it_is_new(cli, write, show):
    log = fw.read_log(write("log.csv", "top,second\n3,1\n5,1\n"), auction="second-price")
    fw.write_report(fw.backtest(2, log, against=1), "report.html")
    assert rows_of(show(), "changes") == [["Old floor", "New floor", "Gain"], ["1.00", "2.00", "+100.0%"]]
    fw.write_report(fw.backtest(2, log, against=2), "report.html")
    assert show().inner_text("#no-change") == "No typical floor changes."


def test_each_warning_is_in_view_once(cli, two_sites, show):
    reason, other = Notice("one", "This is the reason."), Notice("two", "This is another matter.")
    decision = replace(two_sites.decision, why=reason.message)
    fw.write_report(replace(two_sites, decision=decision, warnings=[reason, other, other]), "report.html")
    page = show()
    for warning in (reason, other):
        assert page.inner_text("header").count(warning.message) == page.content().count(warning.message) == 1


def test_a_night_shows_its_own_warnings(cli, show):
    Path("report.html").write_text(render_page(Night(Action.KEEP, "No news.", warnings=[Notice("late", HOSTILE)])))
    assert show().locator("#warnings li").all_inner_texts() == [HOSTILE]


@pytest.mark.parametrize(
    ("value", "text"),
    [(0, "0.00"), (0.2, "0.20"), (0.69912, "0.699"), (0.00004, "0.00004"), (12.349, "12.35"), (1250.4, "1,250")],
)
def test_prices_are_written_as_in_a_price_list(value, text):
    assert price_text(value) == text


def test_a_fit(cli, exchange, write, show):
    exchange.assign(site=exchange.site.cat.rename_categories({"site-0": HOSTILE})).to_csv("bids.csv", index=False)
    write("now.csv", f"site,floor\n{HOSTILE},0.1\ngone,9\n*,0.2\n")
    found = cli(f"fit bids.csv --auction second-price --fields site --against now.csv {TERMS}").json
    page = unfold(show())
    assert page.inner_text("h1") == "Adopt these floors"
    assert page.inner_text(".lift") == f"{found['lift']:+.1%}"
    assert page.inner_text(".interval").endswith("{:+.1%} to {:+.1%}".format(*found["lift_interval"]))
    daily = (found["revenue"] - found["baseline_revenue"]) * found["test_auctions"] / 1000 / 7
    assert float(page.inner_text(".money").split()[0]) == pytest.approx(daily * DAYS_IN_A_MONTH, rel=0.1)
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

    page.click("#rules th >> nth=2")
    floors = [float(text) for text in page.locator("#rules td:nth-child(3)").all_inner_texts()]
    assert floors == sorted(floors) != floors[::-1]
    page.fill("#search", "ONERROR")
    assert page.locator("#rules tbody tr:visible td:first-child").all_inner_texts() == [HOSTILE]
    page.fill("#search", "removed")
    assert "gone" in page.locator("#rules tbody tr:visible td:first-child").all_inner_texts()


def test_first_price_and_then_its_experiment(cli, show):
    cli("simulate level --auction first-price -n 5000 --days 4 -o before.csv")
    found = cli(f"backtest 0.8 before.csv --auction first-price {TERMS}").json
    page = unfold(show())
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
    assert drawn(unfold(show()), "arm-days") == [day["arms"][1]["lift"] for day in found["days"]]


def test_a_huge_table_on_a_log_that_earns_nothing(cli, show, write):
    keys = [(f"{index}{'<&>' * 300}",) for index in range(5000)]
    log = fw.read_log(write("log.csv", "site,top,second\na,0,0\n"), auction="second-price")
    fw.write_report(
        fw.backtest(table_policy(RuleTable(fields=["site"], keys=keys, floors=[1.0] * 5000)), log), "report.html"
    )
    assert "of 5001" in unfold(show()).inner_text("main")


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
    constant, larger_table, *others = result.to_frame("methods", library)["method"]
    assert (constant, others) == ("constant", ["forest", "rules"]) and re.fullmatch(r"\d+ rules", larger_table)
    assert list(result.policy.to_frame(library).columns) == [HOSTILE, "floor"]


@pytest.mark.parametrize(
    ("highs", "ending"),
    [
        ((0.1, 0.1), "No loss is more than luck can explain."),
        ((-0.1, 0.1), "all but 1 of the losses."),
        ((-0.1, -0.1), "%)."),
    ],
)
def test_losses_that_may_be_luck_are_called_so(highs, ending):
    parties = [Party(name, -0.2, (-0.5, high), -1.0, None) for name, high in zip("ab", highs, strict=True)]
    assert winners_sentence(parties).endswith(ending)


def test_losses_with_no_interval_are_not_called_luck():
    parties = [Party("a", -0.2, None, -1.0, -1.0), Party("b", 0.1, None, 1.0, 1.0)]
    assert winners_sentence(parties).endswith("The worst off is a, at -20.0%.")
