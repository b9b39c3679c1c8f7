"""LightGBM on what the additive level misses, such as interactions, turned into plain arrays."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.estimate import Level
from floorwise.bidders.level.inputs import Input, quantile_edges
from floorwise.core.arrays import Bytes, Floats, Mask
from floorwise.core.draws import Draw
from floorwise.core.threads import in_threads
from floorwise.policy.forest.level import LevelModel, level_from
from floorwise.policy.forest.trees import Tree, Trees, binned, join_trees

_MOST_ROWS = 500_000  # in each half; more cost time and no longer move the level


class BoostedLevel(NamedTuple):
    """The model; and each auction's bin of each input, and its level out of fold."""

    model: LevelModel
    raw_bins: Bytes
    held_out: Floats


def boost_level(auctions: TrainingSet, inputs: list[Input], additive: Level) -> BoostedLevel:
    """Finish the price level."""
    edges = quantile_edges(additive.scores)
    raw_bins = np.empty((len(auctions), len(inputs)), np.uint8)
    for index, feature in enumerate(inputs):
        raw_bins[:, index] = feature.bin_of[feature.slots]
    bins = binned(raw_bins, additive.scores, edges)
    categories = [index for index, feature in enumerate(inputs) if feature.is_category]
    trees, boosted = _fit_halves(
        bins, categories, additive.residual, additive.weight, auctions.draw(Draw.BOOSTER_HALVES)
    )
    model = LevelModel(
        inputs=[feature.coding for feature in inputs],
        bin_of=np.concatenate([*(feature.bin_of for feature in inputs), np.zeros(1, np.uint8)]),
        scores_of=additive.scores_of,
        edges=edges,
        booster=trees,
    )
    return BoostedLevel(model, raw_bins, level_from(additive.held_out + boosted))


def _fit_halves(
    bins: Bytes, categories: list[int], residual: Floats, weight: Floats, draw: Floats
) -> tuple[Trees, Floats]:
    """Fit a model on each half, stopped on the other. Return their average, and out-of-fold predictions."""
    half = draw < 0.5
    usable = (weight > 0) & (draw % 0.5 < _MOST_ROWS / len(draw))
    held_out = np.zeros(len(bins))
    if min((usable & half).sum(), (usable & ~half).sum()) < 200 or bins.shape[1] < 2:
        return join_trees([], 1), held_out

    def fit(own: Mask) -> list[Tree]:
        trees = _boost(bins, categories, residual, weight, usable & own, usable & ~own)
        held_out[~own] = join_trees(trees, 1).total(bins[~own])[:, 0]
        return trees

    trees = [tree for halves in in_threads(fit, (half, ~half)) for tree in halves]
    return join_trees(trees, 1, 0.5), held_out


def _boost(bins: Bytes, categories: list[int], target: Floats, weight: Floats, own: Mask, other: Mask) -> list[Tree]:
    import lightgbm

    count = int(own.sum())
    settings = {
        "objective": "l2",
        "learning_rate": 0.15 if count < 40_000 else 0.27,  # on many rows, long steps do as well in half the time
        "num_leaves": int(np.clip(count // 600, 6, 40)),
        "min_data_in_leaf": 30,
        "min_data_per_group": 30,
        "lambda_l2": 30,
        "cat_l2": 30,
        "max_cat_threshold": 64,
        "boost_from_average": False,
        "early_stopping_round": 8,
        "bin_construct_sample_cnt": 50_000,
        "use_missing": False,
        "num_threads": 1,  # the halves run side by side, and one thread each gives the same sums everywhere
        "deterministic": True,
        "force_row_wise": True,
        "verbose": -1,
    }
    train = lightgbm.Dataset(
        bins[own].astype(np.float32), target[own], weight=weight[own], categorical_feature=categories
    )
    check = train.create_valid(bins[other].astype(np.float32), target[other], weight=weight[other])
    model = lightgbm.train(settings, train, 300, [check])
    if model.best_score["valid_0"]["l2"] > np.average(target[other] ** 2, weights=weight[other]) * (1 - 3 / count):
        return []
    return [_convert(tree["tree_structure"]) for tree in model.dump_model()["tree_info"]]


def _convert(root: dict[str, Any]) -> Tree:
    nodes: list[list[int]] = []
    sides: list[Bytes] = []
    values: list[float] = []

    def visit(node: dict[str, Any]) -> int:
        if "leaf_value" in node:
            values.append(node["leaf_value"])
            return ~(len(values) - 1)
        if node["decision_type"] == "==":
            right = np.ones(256, np.bool_)
            right[[int(code) for code in str(node["threshold"]).split("||")]] = False
        else:
            right = np.arange(256) > node["threshold"]
        index = len(nodes)
        nodes.append([node["split_feature"]])
        sides.append(np.packbits(right, bitorder="little"))
        nodes[index] += [visit(node["left_child"]), visit(node["right_child"])]
        return index

    visit(root)
    shaped = np.array(nodes, np.int32).reshape(-1, 3), np.array(sides, np.uint8).reshape(-1, 32)
    return Tree(*shaped, np.array(values, np.float32)[:, None])
