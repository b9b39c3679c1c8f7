"""Writing a case's log and its files of prices, with the habits that its options describe."""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.truth_trial.case import Case, Contract
from benchmarks.truth_trial.market import BIDDERS, DAYS, SITES, Auctions

#: The bidders who spend a daily budget, in a case that has such.
PACED = np.arange(len(BIDDERS)) % 2 == 0
#: The columns that hold prices.
_PRICES = ("bid", "best", "next best", "floor", "paid", "revenue", "worth", "cap")
_PRICES += ("hidden minimum", "take it", "least valid")


def daily_budgets(case: Case, auctions: Auctions) -> np.ndarray:
    """Return what each bidder spends in a day under the logged floors, as a sum of prices."""
    paid = case.rules.sales(auctions, case.logged_floors(auctions)).paid
    return np.where(PACED, case.weights(auctions) @ paid / DAYS, np.inf)


def log_of(case: Case, auctions: Auctions) -> pd.DataFrame:
    """Return the log, under plain headings and in the money of the results."""
    flags = case.flags
    floors = case.logged_floors(auctions)
    sales = case.rules.sales(auctions, floors)
    rows = _known_columns(case, auctions)
    if case.logged is not None:
        rows["floor"] = floors
    if case.rules.opening:
        rows["hidden minimum"] = floors
        rows["floor"] = (case.rules.opening * rows.estimate).round(4)
    if "revenue" in flags:
        from_deals = auctions.deal * (sales.sold == 0) * case.rules.has_deals
        rows["revenue"] = sales.paid.sum(axis=1) + from_deals
    if "paid" in flags or case.kind == "ascending":
        rows["paid"] = np.where(sales.sold > 0, sales.price.max(axis=1), np.nan).round(6)
    if case.kind == "ascending":
        return _with_lot_outcomes(case, rows, sales.sold > 0)

    compared = auctions.bids * (auctions.quality if case.rules.reserve_on_score and case.rules.has_quality else 1.0)
    is_let_in = compared <= floors[:, None] if case.kind == "tender" else compared >= floors[:, None]
    bids = auctions.bids * (is_let_in | case.keeps_low_bids)
    if "top" in flags or "bids" in flags:
        return _with_lot_outcomes(case, _by_auction(case, rows, bids), sales.sold > 0)
    return _by_bid(case, rows, auctions, bids, sales.clicks > 0)


def _known_columns(case: Case, auctions: Auctions) -> pd.DataFrame:
    """Keep the columns that the options use, and a few features."""
    flags = case.flags
    named = {"worth": "unsold_value_column", "cap": "max_floor_column", "share": "commission_column"}
    named |= {"offered": "slot_count", "zone": "categorical"}
    unused = [column for column, option in named.items() if option not in flags]
    rows = auctions.known.drop(columns=[*unused, *(() if case.terms.weight == "traffic" else ["traffic"])])
    if "buy_now" in flags:
        rows["take it"] = (case.rules.buy_now * rows.estimate).round(4)
    if "lower_limit" in flags:
        rows["least valid"] = case.rules.lower_limit * rows.estimate
    if "arm" in flags:
        rows["arm"] = "current"
    return rows.assign(auction_id=(rows.time - rows.time.min()).dt.total_seconds().astype(int) + 10**6)


def _with_lot_outcomes(case: Case, rows: pd.DataFrame, sold: np.ndarray) -> pd.DataFrame:
    """Finish a log with a row for each auction. One with a status also lists some that were called off."""
    if "won" in case.flags:
        rows["won"] = sold * 1
    if "status" not in case.flags:
        return rows
    called_off = rows.iloc[::50].assign(status="struck" if "status_map" in case.flags else "withdrawn")
    called_off["auction_id"] += 10**8
    return pd.concat([rows.assign(status="valid"), called_off]).sort_values("time", kind="stable")


def _by_auction(case: Case, rows: pd.DataFrame, bids: np.ndarray) -> pd.DataFrame:
    if "top" in case.flags:
        second, top = np.sort(np.where(bids > 0, bids, -np.inf), axis=1)[:, -2:].T
        return rows.assign(**{"best": top, "next best": second}).replace(-np.inf, np.nan)
    return rows.assign(**{"all offers": [list(row[row > 0]) for row in bids]})


def _by_bid(case: Case, rows: pd.DataFrame, auctions: Auctions, bids: np.ndarray, won: np.ndarray) -> pd.DataFrame:
    flags = case.flags
    has_row = bids > 0
    has_row[~has_row.any(axis=1), 0] = True
    auction, seat = np.nonzero(has_row)
    is_bid = bids[has_row] > 0
    log = rows.iloc[auction].assign(bid=np.where(is_bid, bids[has_row], np.nan))
    log["bidder"] = np.where(is_bid, np.array(BIDDERS)[seat], None)
    if "won" in flags:
        log["won"] = won[has_row] * 1
    if "quality" in flags:
        log["click rate"] = auctions.quality[has_row]
    if "clicks" in flags:
        log["taps"] = won[has_row] * (case.rng.random(len(log)) < 0.1)
    if case.is_paced:
        budgets = np.where(PACED, case.money(daily_budgets(case, auctions)), np.nan)
        log["daily_budget"] = np.where(is_bid, budgets[seat], np.nan)
        log["strategy"] = np.where(is_bid, np.where(PACED[seat], "budget", "fixed"), None)

    others = []
    if "deal" in flags:
        log["contract"] = None
        deals = rows[auctions.deal > 0].assign(bid=auctions.deal[auctions.deal > 0], bidder="partner", contract="d1")
        others.append(deals.assign(won=~won.any(axis=1)[auctions.deal > 0] * 1) if "won" in flags else deals)
    if "status" in flags:
        log["status"] = "valid"
        mistakes = log[is_bid].iloc[::40].assign(status="struck" if "status_map" in flags else "retracted", bidder="b9")
        others.append(mistakes.assign(bid=7 * mistakes.bid, **({"won": 0} if "won" in flags else {})))
    return pd.concat([log, *others]).sort_values("time", kind="stable")


def in_logged_money(case: Case, rows: pd.DataFrame, rate: float) -> pd.DataFrame:
    """Return rows in the log's own unit and currency, of which one is worth ``rate`` of the results'."""
    per_unit = 1e6 if case.flags.get("price_unit") == "micros" else 1.0
    rows = rows.copy()
    scale = ["estimate"] if "multiple_of" in case.flags else []  # otherwise it is a feature like any other
    for column in rows.columns.intersection([*_PRICES, *scale, "daily_budget"]):
        rows[column] = (rows[column] * per_unit / rate).round(10)
    if "all offers" in rows:
        mark = "," if "decimal" in case.flags else "."
        rows["all offers"] = [
            "|".join(str(round(bid * per_unit / rate, 10)).replace(".", mark) for bid in bids)
            for bids in rows["all offers"]
        ]
    if rate != 1 or "currency_column" in case.flags:
        rows["currency"] = "USD" if rate == 1 else "EUR"
    return rows


def save(case: Case, rows: pd.DataFrame, name: str) -> tuple[str, dict[str, str]]:
    """Write a log as the options say. Return what to call it, and any option that depends on its columns."""
    flags = case.flags
    rows = rows.rename(columns=case.headings)
    if order := flags.get("date_order"):
        time = case.heading("time")
        rows[time] = rows[time].dt.strftime(("%d/%m/%Y" if order == "dmy" else "%m/%d/%Y") + " %H:%M:%S")
    has_header = "columns" not in flags
    described = {} if has_header else {"columns": ",".join(rows.columns)}
    if "table" in flags or "query" in flags:
        with closing(sqlite3.connect(f"{name}.db")) as database:
            rows.to_sql("log", database, index=False, if_exists="replace")
        return f"sqlite:///{name}.db", described
    if "sheet" in flags:
        with pd.ExcelWriter(f"{name}.xlsx") as book:
            rows.head(3).to_excel(book, sheet_name="a sample", index=False)
            rows.to_excel(book, sheet_name="log", index=False, header=has_header)
        return f"{name}.xlsx", described
    save_text(case, rows, f"{name}.csv", has_header)
    return f"{name}.csv", described


def save_text(case: Case, rows: pd.DataFrame, path: str, has_header: bool = True) -> None:
    """Write a CSV as the seller's spreadsheet does."""
    marks = {"sep": ";", "decimal": ","} if "decimal" in case.flags else {}
    rows.to_csv(path, index=False, header=has_header, encoding=case.flags.get("encoding", "utf-8"), **marks)


def save_prices(case: Case) -> None:
    """Write today's floors and the contracts. If the seller has a rate, they are in that other currency."""

    def write(path: str, rows: Contract) -> None:
        table = pd.DataFrame(rows, columns=["site", "device", "floor"])
        if case.rate != 1:
            table = table.assign(floor=table.floor / case.rate, currency="EUR")
        save_text(case, table, path)

    if case.today is not None:
        rules = [(site, "*", float(floor)) for site, floor in zip(SITES, case.today, strict=True)]
        write("today.csv", [*rules, ("*", "*", 0.5)])
    for path, rows in (("minimums.csv", case.minimums), ("maximums.csv", case.maximums)):
        if path in case.flags.values():
            write(path, rows)
    if "settings" in case.flags:
        Path("settings.toml").write_text('engine = "local"\n', encoding="utf-8")
