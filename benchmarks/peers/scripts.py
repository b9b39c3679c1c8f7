"""What a capable analyst would write to get from a file of bids to its top two, and to each site's best reserve."""

import numpy as np


def with_pandas(path: str) -> dict[str, float]:
    """Read with the Arrow parser into categories, sort once, keep each bidder's best bid, and sweep each site."""
    import pandas as pd

    if path.endswith(".csv"):
        bids = pd.read_csv(path, engine="pyarrow", dtype={"site": "category", "bidder": "category"})
    else:
        bids = pd.read_parquet(path, read_dictionary=["site", "bidder"])
    bids = bids.sort_values("bid", ascending=False).drop_duplicates(["auction_id", "bidder"])
    is_top = ~bids.auction_id.duplicated()
    second = bids[~is_top].drop_duplicates("auction_id")
    seconds, found = dict(list(second.groupby("site", observed=True).bid)), {}
    for site, tops in bids[is_top].groupby("site", observed=True).bid:
        high, low = tops.to_numpy(), seconds[site].to_numpy()  # both are in falling order
        above = np.searchsorted(-low, -high)
        found[site] = high[
            np.argmax(np.append(0, np.cumsum(low))[above] + high * (np.arange(1, len(high) + 1) - above))
        ]
    return found


def with_duckdb(path: str) -> dict[str, float]:
    """Make a table of each auction's top two bids from distinct bidders, and nothing more."""
    import duckdb

    duckdb.sql(
        "SET enable_progress_bar = false; SET preserve_insertion_order = false; CREATE OR REPLACE TABLE tops AS "
        "SELECT auction_id, any_value(site) AS site, max(bid, 2) AS bids FROM (SELECT auction_id, bidder, "
        f"any_value(site) AS site, max(bid) AS bid FROM '{path}' GROUP BY ALL) GROUP BY ALL"
    )
    return {}


def with_bare_duckdb(path: str) -> dict[str, float]:
    """The same, without telling bidders apart."""
    import duckdb

    duckdb.sql(
        "SET enable_progress_bar = false; SET preserve_insertion_order = false; CREATE OR REPLACE TABLE tops AS "
        f"SELECT auction_id, any_value(site) AS site, max(bid, 2) AS bids FROM '{path}' GROUP BY ALL"
    )
    return {}
