"""``KernelReserve``: the linear solvers on Nyström features.

A floor is a weighted sum of similarities to some training rows z_j, the landmarks: ``sum_j c_j k(x, z_j)``. With K the
kernel matrix of the landmarks, the solvers are given the columns ``k(x, Z) K^(-1/2)``. The penalty |w|^2 on their
coefficients is then the squared norm of the floor function in the kernel's own space.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import get_args

import numpy as np
from scipy import sparse

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats
from floorwise.core.draws import Draw
from floorwise.core.errors import InputError
from floorwise.learn.linear.design import fit_encoder
from floorwise.learn.linear.estimator import LinearReserve, check_choice, check_positive
from floorwise.learn.linear.selection import Basis
from floorwise.learn.task import Solution, Task
from floorwise.policy.linear import Kernel, Landmarks, Link, squared_distances

#: The default rank is one landmark for so many auctions, within these bounds.
_AUCTIONS_PER_LANDMARK = 10
_MIN_DEFAULT_RANK = 20
_MAX_DEFAULT_RANK = 200
_MAX_RANK = 10_000
#: The bandwidths that are tried, as multiples of the median distance between landmarks. The earlier wins a tie.
_BANDWIDTH_FACTORS = (1.0, 0.35, 3.0)
#: Landmarks that are nearer than this count as the same point.
_MIN_DISTANCE = 1e-6
#: Eigenvalues under this share of the largest are dropped, since inverting them would magnify rounding errors.
_MIN_EIGENVALUE = 1e-9


@dataclass(kw_only=True, eq=False, repr=False)
class KernelReserve(LinearReserve):
    """Floors that are a smooth function of the features.

    Parameters
    ----------
    kernel : {"rbf", "laplacian"}
        exp(-d^2 / 2h^2) or exp(-d / h), at the Euclidean distance d between encoded rows.
    bandwidth : float
        h. Left unset, it is chosen among multiples of the median distance.
    rank : int
        How many training rows serve as landmarks. Left unset: one in ten, from 20 to 200.
    solver, link, gamma, alpha, convex_mix, calibrate, init, max_iter, tol
        As in ``LinearReserve``.
    unsold_value, unsold_value_column, min_sell_rate, min_floor, max_floor, half_life, random_state
        As in ``ConstantReserve``.

    Attributes
    ----------
    bandwidth_, rank_
        What was used.

    Examples
    --------
    >>> import floorwise as fw
    >>> X, bids = fw.datasets.make_absolute_sum(300)
    >>> fw.KernelReserve(solver="ridge", bandwidth=5.0, rank=20).fit(X, bids).rank_
    20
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
        """Return a basis for each bandwidth to try, all on the same random landmarks."""
        kernel = check_choice(self.kernel, "kernel", get_args(Kernel))
        rank = self._landmark_count(len(auctions))
        bandwidth = check_positive(self.bandwidth, "bandwidth")

        encoder = fit_encoder(auctions, link, plain)
        rows = np.argsort(auctions.draw(Draw.KERNEL_LANDMARKS))[:rank]
        encoded = encoder.matrix(auctions.features.take(rows))
        points = encoded.toarray() if sparse.issparse(encoded) else np.ascontiguousarray(encoded)

        bases = []
        for width in [bandwidth] if bandwidth else _default_bandwidths(points):
            landmarks = Landmarks(kernel=kernel, bandwidth=width, points=points)
            bases.append(Basis(link, encoder, landmarks, whitening=_inverse_root(landmarks.similarities(points))))
        return bases

    def _landmark_count(self, auctions: int) -> int:
        rank = check_positive(self.rank, "rank", most=_MAX_RANK)
        if rank is None:
            return min(max(auctions // _AUCTIONS_PER_LANDMARK, _MIN_DEFAULT_RANK), _MAX_DEFAULT_RANK)
        if rank != int(rank):
            raise InputError("bad-option", f"rank is {self.rank!r}. It must be a whole number.")
        return int(rank)


def _default_bandwidths(points: Floats) -> list[float]:
    distances = np.sqrt(squared_distances(points, points))
    distances = distances[distances > _MIN_DISTANCE]
    median = float(np.median(distances)) if len(distances) else 1.0
    return [median * factor for factor in _BANDWIDTH_FACTORS]


def _inverse_root(gram: Floats) -> Floats:
    """Return a matrix W for which W' K W is the identity, where K is a kernel matrix."""
    values, vectors = np.linalg.eigh(gram)
    kept = values > _MIN_EIGENVALUE * values[-1]
    return vectors[:, kept] / np.sqrt(values[kept])
