"""``KernelReserve``: the linear solvers on Nyström features."""

from __future__ import annotations

from dataclasses import dataclass
from typing import get_args

import numpy as np
from scipy import sparse

from floorwise.auction.training import TrainingSet
from floorwise.core.draws import Draw
from floorwise.core.errors import InputError
from floorwise.learn.linear.design import fit_encoder
from floorwise.learn.linear.estimator import LinearReserve, one_of, positive
from floorwise.learn.linear.selection import Basis
from floorwise.learn.task import Solution, Task
from floorwise.policy.linear import Kernel, Landmarks, Link, squared_distances


@dataclass(kw_only=True, eq=False, repr=False)
class KernelReserve(LinearReserve):
    """Floors that are a smooth function of the features. It takes every argument of ``LinearReserve``.

    Parameters
    ----------
    kernel : {"rbf", "laplacian"}
        exp(-d^2 / 2h^2) or exp(-d / h), at the Euclidean distance d between encoded rows.
    bandwidth : float
        h. Left unset, it is chosen among multiples of the median distance.
    rank : int
        How many training rows serve as landmarks. Left unset: one in ten, from 20 to 200.

    Attributes
    ----------
    bandwidth_, rank_
        What was used.
    """

    kernel: str = "rbf"
    bandwidth: float | None = None
    rank: int | None = None

    def _solve(self, task: Task) -> Solution:
        model = self._fit_on(task.auctions, task.limits, self._bases)
        assert model.landmarks is not None
        self.bandwidth_ = model.landmarks.bandwidth
        self.rank_ = len(model.landmarks.points)
        return Solution("kernel", model)

    def _bases(self, auctions: TrainingSet, link: Link, plain: bool) -> list[Basis]:
        kernel = one_of(self.kernel, "kernel", get_args(Kernel))
        rank = positive(self.rank, "rank", most=10_000) or min(max(len(auctions) // 10, 20), 200)
        if rank != int(rank):
            raise InputError("bad-option", f"rank is {self.rank!r}. It must be a whole number.")
        encoder = fit_encoder(auctions, link, plain)
        chosen = encoder.matrix(auctions.features.take(np.argsort(auctions.draw(Draw.KERNEL_LANDMARKS))[: int(rank)]))
        points = chosen.toarray() if sparse.issparse(chosen) else np.ascontiguousarray(chosen)
        distances = np.sqrt(squared_distances(points, points))
        typical = float(np.median(distances[distances > 1e-6])) if (distances > 1e-6).any() else 1.0
        fixed = positive(self.bandwidth, "bandwidth")
        bases = []
        for bandwidth in [fixed] if fixed else [typical * share for share in (1.0, 0.35, 3.0)]:
            landmarks = Landmarks(kernel=kernel, bandwidth=bandwidth, points=points)
            # With K^(-1/2) applied, |w| is the floor function's norm in the kernel's own space.
            values, vectors = np.linalg.eigh(landmarks.similarities(points))
            kept = values > 1e-9 * values[-1]
            bases.append(Basis(link, encoder, landmarks, vectors[:, kept] / np.sqrt(values[kept])))
        return bases
