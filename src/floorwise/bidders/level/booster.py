"""LightGBM on what the additive level misses, such as interactions, turned into plain arrays::

    log level = additive level + (trees of one half + trees of the other) / 2

Each half of the auctions gets its own trees, fitted by least squares to the winsorised residuals, and stopped early on
the other half. That also gives every auction a prediction from trees that were not fitted to it.
"""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.estimate import Level
from floorwise.bidders.level.inputs import Input, quantile_edges
from floorwise.core.arrays import Bytes, Floats, Mask
from floorwise.core.draws import Draw
from floorwise.core.errors import MissingLibrary
from floorwise.core.threads import in_threads
from floorwise.policy.forest.level import LevelModel, level_from
from floorwise.policy.forest.trees import Tree, Trees, binned, join_trees

_OPENMP_REMEDIES = {
    "darwin": "Run `brew install libomp`",
    "linux": "Install libgomp, as with `apt install libgomp1` or `dnf install libgomp`",
    "win32": "Install the Microsoft Visual C++ Redistributable",
}
_MOST_ROWS = 500_000  # in each half; more cost time and no longer move the level
_FEWEST_ROWS = 200  # in each half
_MANY_ROWS = 40_000  # on so many, long steps do as well in half the time
_LEAVES_PER_ROOT = 0.07  # times the square root of the rows. Larger trees fit noise, and so are stopped too soon
_MOST_TREES = 300
_LEAST_GAIN = 3  # the trees are dropped unless they save the squared error of so many average rows
_BINS = 256  # that a byte can hold


class BoostedLevel(NamedTuple):
    """The model; and each auction's bin of each input, and its level out of fold."""

    model: LevelModel
    raw_bins: Bytes
    held_out: Floats


def boost_level(auctions: TrainingSet, inputs: list[Input], additive: Level) -> BoostedLevel:
    """Fit trees to the additive level's residuals, and return the whole model of the price level."""
    edges = quantile_edges(additive.scores)
    raw_bins = np.empty((len(auctions), len(inputs)), np.uint8)
    for index, feature in enumerate(inputs):
        raw_bins[:, index] = feature.bin_of[feature.slots]
    bins = binned(raw_bins, additive.scores, edges)

    categories = [index for index, feature in enumerate(inputs) if feature.is_category]
    data = _Data(bins, categories, additive.residual, additive.weight)
    trees, boosted = _fit_halves(data, auctions.draw(Draw.BOOSTER_HALVES))

    model = LevelModel(
        inputs=[feature.coding for feature in inputs],
        bin_of=np.concatenate([*(feature.bin_of for feature in inputs), np.zeros(1, np.uint8)]),
        scores_of=additive.scores_of,
        edges=edges,
        booster=trees,
    )
    return BoostedLevel(model, raw_bins, level_from(additive.held_out + boosted))


class _Data(NamedTuple):
    """Each auction's bins, which columns of those have no order, and each auction's target and weight."""

    bins: Bytes
    categories: list[int]
    target: Floats
    weight: Floats


def _fit_halves(data: _Data, uniform: Floats) -> tuple[Trees, Floats]:
    """Fit a model on each half, stopped on the other. Return their average, and out-of-fold predictions."""
    in_first = uniform < 0.5
    is_usable = (data.weight > 0) & (uniform % 0.5 < _MOST_ROWS / len(uniform))
    held_out = np.zeros(len(uniform))
    smaller_half = min((is_usable & in_first).sum(), (is_usable & ~in_first).sum())
    if smaller_half < _FEWEST_ROWS or data.bins.shape[1] < 2:
        return join_trees([], 1), held_out

    def fit(own: Mask) -> list[Tree]:
        trees = _boost(data, is_usable & own, is_usable & ~own)
        held_out[~own] = join_trees(trees, 1).total(data.bins[~own])[:, 0]
        return trees

    first, second = in_threads(fit, (in_first, ~in_first))
    return join_trees(first + second, 1, 0.5), held_out


def _import_lightgbm() -> Any:
    """Import LightGBM, whose wheels leave it to the system to provide OpenMP."""
    try:
        # If two threads import it at once and it fails, the statement ``import`` may give one of them half a module.
        return import_module("lightgbm")
    except OSError as error:
        remedy = _OPENMP_REMEDIES.get(sys.platform, _OPENMP_REMEDIES["linux"])
        cause = str(error).partition("\n")[0].rstrip(".")  # macOS goes on to list every place where it looked
        raise MissingLibrary(
            f"LightGBM cannot start without the OpenMP library. {remedy}, and try again. The system said: {cause}."
        ) from error


def _boost(data: _Data, own: Mask, other: Mask) -> list[Tree]:
    """Return trees fitted to the rows ``own``, or none if they hardly help on the ``other`` rows."""
    lightgbm = _import_lightgbm()
    bins, categories, target, weight = data
    count = int(own.sum())
    settings = {
        "objective": "l2",
        "learning_rate": 0.15 if count < _MANY_ROWS else 0.27,
        "num_leaves": int(np.clip(_LEAVES_PER_ROOT * count**0.5, 6, 40)),
        "min_data_in_leaf": 30,
        "min_data_per_group": 30,
        "lambda_l2": 30,
        # The additive level has each category's own effect already. What is left of a rare one is mostly noise, and
        # trees that fit it are stopped before they have found the interactions.
        "cat_l2": 30,
        "cat_smooth": 60,
        "max_cat_threshold": 24,
        "max_cat_to_onehot": 8,
        "path_smooth": 100,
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
    validation = train.create_valid(bins[other].astype(np.float32), target[other], weight=weight[other])
    model = lightgbm.train(settings, train, num_boost_round=_MOST_TREES, valid_sets=[validation])

    loss_without_trees = np.average(target[other] ** 2, weights=weight[other])
    if model.best_score["valid_0"]["l2"] > loss_without_trees * (1 - _LEAST_GAIN / count):
        return []
    return [_convert(tree["tree_structure"]) for tree in model.dump_model()["tree_info"]]


def _convert(root: dict[str, Any]) -> Tree:
    """Turn one tree of LightGBM's dump into arrays. Each split becomes a bit for each bin, set if it goes right."""
    nodes: list[list[int]] = []
    sides: list[Bytes] = []
    values: list[float] = []

    def visit(node: dict[str, Any]) -> int:
        """Store a subtree, and return its root's index. That of a leaf is complemented, and so negative."""
        if "leaf_value" in node:
            values.append(node["leaf_value"])
            return ~(len(values) - 1)

        if node["decision_type"] == "==":  # the threshold lists the categories that go left
            goes_right = np.ones(_BINS, np.bool_)
            goes_right[[int(code) for code in str(node["threshold"]).split("||")]] = False
        else:
            goes_right = np.arange(_BINS) > node["threshold"]

        index = len(nodes)
        nodes.append([node["split_feature"]])
        sides.append(np.packbits(goes_right, bitorder="little"))
        nodes[index] += [visit(node["left_child"]), visit(node["right_child"])]
        return index

    visit(root)
    return Tree(
        nodes=np.array(nodes, np.int32).reshape(-1, 3),
        sides=np.array(sides, np.uint8).reshape(-1, _BINS // 8),
        values=np.array(values, np.float32)[:, None],
    )
