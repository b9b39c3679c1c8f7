"""The script that a user would write, from a file of bids to a held-out lift: ``python whole_job.py FILE``.

It takes the top two bids with pandas, fits LightGBM to the log of the top one, tunes one multiplier of the prediction,
and prints the lift over no floor on the latest quarter. It knows the file's columns, and imports nothing of floorwise.
"""

import json
import sys

import lightgbm
import numpy as np
import pandas as pd

LABELS = ["site", "country", "size", "device"]
SETTINGS = {"objective": "l2", "learning_rate": 0.1, "num_leaves": 31, "early_stopping_round": 20, "verbose": -1}
MULTIPLIERS = np.linspace(0.2, 1.5, 53)


def read_auctions(path):
    """Return a row for each auction, in order of time, with its top two bids."""
    columns = ["auction_id", *LABELS, "viewability", "time", "bid"]
    rows = pd.read_csv(path, engine="pyarrow", usecols=columns, dtype=dict.fromkeys(LABELS, "category"))
    rows["bid"] = rows.bid.fillna(0.0)
    top_rows = rows.groupby("auction_id").bid.idxmax()  # which is quicker than sorting the bids
    second = rows[["auction_id", "bid"]].drop(top_rows).groupby("auction_id").bid.max()
    auctions = rows.loc[top_rows].rename(columns={"bid": "top"})
    auctions["second"] = auctions.auction_id.map(second).fillna(0.0)
    return auctions.sort_values("time", kind="stable")


def revenue(auctions, floors):
    top, second = auctions.top.to_numpy(), auctions.second.to_numpy()
    return np.where(floors <= top, np.maximum(floors, second), 0.0).sum()


def held_out_lift(auctions):
    features = [*LABELS, "viewability"]
    cut = len(auctions) * 3 // 4
    earlier, latest = auctions[:cut], auctions[cut:]
    with_bids = earlier[earlier.top > 0]
    is_tuning = np.arange(len(with_bids)) % 5 == 0
    train, tuning = with_bids[~is_tuning], with_bids[is_tuning]

    data = lightgbm.Dataset(train[features], np.log(train.top))
    model = lightgbm.train(SETTINGS, data, 2000, [data.create_valid(tuning[features], np.log(tuning.top))])
    level = np.exp(model.predict(tuning[features]))
    multiplier = max(MULTIPLIERS, key=lambda tried: revenue(tuning, tried * level))
    return revenue(latest, multiplier * np.exp(model.predict(latest[features]))) / revenue(latest, 0.0) - 1


if __name__ == "__main__":
    print(json.dumps({"lift": held_out_lift(read_auctions(sys.argv[1]))}))
