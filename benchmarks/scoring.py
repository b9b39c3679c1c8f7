"""Scoring where the auction runs

The default forest is fitted on 200,000 simulated `exchange` auctions, beside a LightGBM model of the top bid. Each is
given rows in the form that suits it best: a dict for `predict`, ready arrays for ONNX Runtime, and an array of codes
for LightGBM, which leaves it no encoding to do. Times are the best of many runs, on one thread.
"""

import os
from functools import partial
from unittest.mock import patch

import floorwise as fw
from benchmarks.harness import best_times
from benchmarks.peers import boosted
from benchmarks.trials import features_of
from floorwise.core.frames import as_table
from floorwise.exports.onnx.target import inputs_of
from floorwise.exports.target import Naming
from floorwise.exports.targets import TARGETS
from floorwise.policy.policy import table_policy
from floorwise.policy.rules import RuleTable
from floorwise.simulate.sample import draw


def run(results):
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    sample = draw("exchange", 200_000)
    x, options = features_of(sample), onnxruntime.SessionOptions()
    policy, peer = (
        fw.ForestReserve().fit(x, sample.bids).policy_,
        boosted.boost(boosted.prepared(x), sample.bids[:, 0], "mean"),
    )
    options.intra_op_num_threads, times = 1, {}
    session = onnxruntime.InferenceSession(TARGETS["onnx"].export(policy, Naming())[0], options)
    codes = (
        boosted.prepared(x[:5000])
        .apply(lambda column: column.cat.codes if column.dtype == "category" else column)
        .to_numpy(float)
    )
    with patch.dict(os.environ, FLOORWISE_THREADS="1"):
        for count, repeats in ((1, 2000), (5000, 5)):
            rows = x[:count] if count > 1 else x.iloc[0].to_dict()
            works = (
                partial(policy.predict, rows),
                partial(session.run, None, inputs_of(policy, as_table(rows))),
                partial(peer.predict, codes[:count], num_threads=1),
            )
            times[count] = [1e6 * best_times(each, repeats=repeats)[0] / count for each in works]
    results.table(
        "Microseconds a row",
        ("rows at once", "predict", "ONNX Runtime", "LightGBM"),
        ((f"{count:,}", *(f"{each:.1f}" for each in row)) for count, row in times.items()),
    )
    results.at_most("One row: ONNX Runtime / predict", times[1][1] / times[1][0], 0.5)
    tables = [
        table_policy(RuleTable(fields=["keyword"], keys=[(f"k{at}",) for at in range(size)], floors=[1.0] * size))
        for size in (100, 200_000)
    ]
    small, large = best_times(*(partial(each.predict, {"keyword": "k7"}) for each in tables), repeats=200)
    results.text(f"In Python, one row takes {1e6 * large:.0f} microseconds in a table of 200,000 rules.")
    results.at_most("One row: 200,000 rules / 100 rules", large / small, 2)
