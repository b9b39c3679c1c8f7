"""Linear floors against their rivals

The set-ups are reconstructions, from descriptions of the experiments in Mohri and Muñoz Medina (2014) and Huchette
et al. (2020). All data is simulated, and no figure here is one of those papers'.

Figures are test revenue as a percentage of the top bids: the mean of 10 repeats and its standard error, on 5,000 test
auctions. The paper's sets have as many validation auctions as training ones; Huchette's have 1,000 and 5,000. Each
peer is tuned on the validation auctions, and is credited with the better of that fit and a refit on both parts.
`LinearReserve()` gets both parts together and no tuning. The LP and MIP run on HiGHS, on the training auctions, for up
to 45 s a solve. They run on the first three repeats, so the lead over them is measured on those three, and the MIP's
box is tuned on the first. They run on Huchette's sets alone, since on the others they earn no more than no reserve.
"""

import inspect
from collections.abc import Iterator

import numpy as np

import floorwise as fw
from benchmarks.harness import RESULTS, Results
from benchmarks.paper_sets import HUCHETTE, PAPER, Draw
from benchmarks.peers import huchette, linear
from benchmarks.peers.linear import Floors, Part
from floorwise.core.arrays import Floats

REPEATS, PROGRAM_REPEATS, TEST = 10, 3, 5000
SIZES = (100, 400, 1600, 6400)
TABLE_SIZE = 1600
OURS = "LinearReserve()"
PEERS = {
    "no reserve": linear.no_reserve,
    "constant": linear.constant,
    "ridge": linear.ridge,
    "ridge, scaled": linear.scaled_ridge,
    "convex": linear.convex,
    "paper's DC": linear.paper_dc,
}
Scores = dict[str, Floats]


def splits(draw: Draw, train: int, valid: int, repeats: int) -> Iterator[list[Part]]:
    """Yield the training, validation, joint and test auctions of each repeat."""
    for repeat in range(repeats):
        market = {"market": repeat} if "market" in inspect.signature(draw).parameters else {}
        x, bids = draw(train + valid + TEST, random_state=np.random.default_rng([repeat, train]), **market)
        bids = bids / bids[:train, 0].mean()
        cuts = (slice(train), slice(train, train + valid), slice(train + valid), slice(train + valid, None))
        yield [Part(x[rows], bids[rows]) for rows in cuts]


def compare(draw: Draw, train: int, valid: int, repeats: int = REPEATS) -> Scores:
    """Return each quick method's test share in each repeat."""
    shares: dict[str, list[list[float]]] = {name: [] for name in (*PEERS, OURS)}
    for *known, test in splits(draw, train, valid, repeats):
        for name, peer in PEERS.items():
            shares[name].append([test.share(floors) for floors in peer(*known)])
        model = fw.LinearReserve().fit(*known[2])
        shares[OURS].append([test.share(model.predict)])
    return {name: max(np.array(found).T, key=np.mean) for name, found in shares.items()}


def programs(draw: Draw, train: int, valid: int) -> Scores:
    """Return the test shares of the LP and the MIP."""

    def best(parts: list[Part], boxes: list[float], integer: bool) -> tuple[Floors, float]:
        spread = parts[0].x.std()
        fits = [(huchette.solve(*parts[0], box / spread, integer), box) for box in boxes]
        options = [(lambda x, w=w: w[0] + x @ w[1:], box) for w, box in fits]
        return max(options, key=lambda option: parts[1].share(option[0]))

    shares: dict[str, list[float]] = {"LP": [], "MIP": []}
    boxes = [0.02, 0.07, 0.25]
    for parts in splits(draw, train, valid, PROGRAM_REPEATS):
        shares["LP"].append(parts[3].share(best(parts, [0.005, 0.02, 0.07, 0.25], False)[0]))
        floors, box = best(parts, boxes, True)
        boxes = [box]
        shares["MIP"].append(parts[3].share(floors))
    return {name: np.array(found) for name, found in shares.items()}


def _error(shares: Floats) -> float:
    return float(shares.std(ddof=1) / np.sqrt(len(shares)))


def _lead(scores: Scores, peer: str) -> float:
    return 100 * float((scores[OURS][: len(scores[peer])] - scores[peer]).mean())


def plot(curves: dict[str, dict[int, Scores]]) -> None:
    """Draw the learning curves."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 7), layout="constrained")
    for axes, (title, by_size) in zip(figure.subplots(2, 2).flat, curves.items(), strict=True):
        for name, marker in zip((*PEERS, OURS), "xv^<>so", strict=True):
            means, errors = ([100 * f(by_size[size][name]) for size in SIZES] for f in (np.mean, _error))
            style = {"color": "black", "linewidth": 2} if name == OURS else {"linewidth": 1}
            axes.errorbar(SIZES, means, errors, marker=marker, markersize=4, capsize=2, label=name, **style)
        axes.set(title=title, xscale="log", xlabel="training auctions", ylabel="revenue, % of top bids")
        axes.set_xticks(SIZES, map(str, SIZES))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=7, frameon=False)
    figure.savefig(RESULTS / "learning-curves.png", dpi=80)


def run(results: Results) -> None:
    """Measure."""
    fw.LinearReserve().fit(*PAPER["lognormal"](500))
    curves = {name: {size: compare(draw, size, size) for size in SIZES} for name, draw in PAPER.items()}
    plot(curves)
    table = {name: curves[name][TABLE_SIZE] for name in PAPER}
    table |= {name: compare(draw, 1000, 5000) | programs(draw, 1000, 5000) for name, draw in HUCHETTE.items()}

    def lead(scores: Scores) -> float:
        return min(_lead(scores, peer) for peer in scores if peer != OURS)

    methods = (*PEERS, "LP", "MIP", OURS)
    results.table(
        f"Test revenue; {TABLE_SIZE:,} training auctions in the paper's sets",
        ("set", *methods, "lead over the best peer"),
        (
            (
                name,
                *(f"{100 * found[m].mean():.1f} ± {100 * _error(found[m]):.1f}" if m in found else "" for m in methods),
                f"{lead(found):+.2f}",
            )
            for name, found in table.items()
        ),
    )
    results.text("![Learning curves](learning-curves.png)")
    results.table(
        "Lead over the best peer along the learning curves",
        ("set", *map(str, SIZES)),
        ((name, *(f"{lead(scores):+.2f}" for scores in by_size.values())) for name, by_size in curves.items()),
    )
    along = [lead(scores) for by_size in curves.values() for scores in by_size.values()]
    results.at_least("Lead over the best peer, worst set", min(map(lead, table.values())), -0.2)
    results.at_least("Lead over the best peer, worst point of the curves", min(along), -0.2)
    results.at_least("Lead over the best peer, mean over sets", float(np.mean([*map(lead, table.values())])), 0)
    results.at_least(
        "Lead over the MIP, worst Huchette setting", min(_lead(table[name], "MIP") for name in HUCHETTE), 0
    )
