"""The guarantees of Mohri and Muñoz Medina (2014), with the misprints corrected, and two for held-out data.

All assume independent auctions from one distribution, with top bids of at most ``max_bid``. That limit, the
class of floors and its ``norm`` must be fixed before the data is seen. Losses are minus revenue.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from floorwise.core.errors import InputError


@dataclass(frozen=True)
class Bound:
    """A statement that holds with probability at least ``1 - delta``.

    Attributes
    ----------
    name : str
    value : float
    delta : float
    vacuous : bool
        Whether it says no more than that revenue lies between 0 and ``max_bid``.
    """

    name: str
    value: float
    delta: float
    vacuous: bool


def _assume(holds: object, assumption: str) -> None:
    if not holds:
        raise InputError("bound-refused", f"This bound does not apply: it needs {assumption}.")


def _gram_trace(X: Any) -> tuple[Any, float]:
    matrix = sparse.csr_array(X, dtype=np.float64) if sparse.issparse(X) else np.asarray(X, np.float64)
    _assume(matrix.ndim == 2 and matrix.shape[0], "a matrix with a row for each auction")
    trace = float((matrix * matrix).sum())
    _assume(math.isfinite(trace), "finite features")
    return matrix, trace


def _signs(count: int, draws: int, seed: int) -> Any:
    _assume(draws >= 1, "at least one draw")
    rng = np.random.default_rng(seed)
    return (rng.choice([-1.0, 1.0], count) for _ in range(draws))


def rademacher_linear(X: ArrayLike, norm: float, *, draws: int | None = None, seed: int = 0) -> float:
    """Return the empirical Rademacher complexity of the floors w . x with |w| <= ``norm``.

    Without ``draws`` this is the upper bound norm * sqrt(sum |x_i|^2) / m. With them it is a Monte Carlo
    estimate of the exact value, (norm / m) E |sum sigma_i x_i|.
    """
    matrix, trace = _gram_trace(X)
    _assume(norm >= 0, "norm >= 0")
    count = matrix.shape[0]
    if draws is None:
        return norm * math.sqrt(trace) / count
    return norm * float(np.mean([np.linalg.norm(signs @ matrix) for signs in _signs(count, draws, seed)])) / count


def rademacher_kernel(K: ArrayLike, norm: float, *, draws: int | None = None, seed: int = 0) -> float:
    """Return the same for functions of norm at most ``norm`` in a kernel's space, from its m by m matrix.

    The upper bound is norm * sqrt(trace K) / m, and the exact value (norm / m) E sqrt(sigma' K sigma).
    """
    gram = np.asarray(K, np.float64)
    _assume(gram.ndim == 2 and gram.size and gram.shape[0] == gram.shape[1], "a square kernel matrix")
    _assume(np.allclose(gram, gram.T) and (np.diag(gram) >= 0).all() and norm >= 0, "a valid kernel and norm")
    if draws is None:
        return norm * math.sqrt(np.trace(gram)) / len(gram)
    lengths = [math.sqrt(max(signs @ gram @ signs, 0.0)) for signs in _signs(len(gram), draws, seed)]
    return norm * float(np.mean(lengths)) / len(gram)


def proposition_9(rademacher: float) -> float:
    """Bound the Rademacher complexity of the losses l1 by that of the floors: l1 is 1-Lipschitz."""
    _assume(rademacher >= 0, "a Rademacher complexity of at least 0")
    return rademacher


def proposition_10(auctions: int, pseudo_dimension: int, max_bid: float) -> float:
    """Bound the Rademacher complexity of the losses l2 by M sqrt(2 d log(e m / d) / m)."""
    _assume(1 <= pseudo_dimension <= auctions, "a pseudo-dimension between 1 and the number of auctions")
    _assume(0 < max_bid < math.inf, "a finite max_bid above 0")
    return max_bid * math.sqrt(2 * pseudo_dimension * math.log(math.e * auctions / pseudo_dimension) / auctions)


def _deviation(auctions: int, max_bid: float, delta: float, empirical: bool) -> float:
    """Return M sqrt(log(1 / delta) / 2m). A complexity measured on the sample triples it and halves delta."""
    _assume(0 < delta < 1, "delta between 0 and 1")
    _assume(auctions >= 1 and 0 < max_bid < math.inf, "at least one auction, and a finite max_bid above 0")
    return (3 if empirical else 1) * max_bid * math.sqrt(math.log((2 if empirical else 1) / delta) / (2 * auctions))


def _per_gamma(gamma: float, all_gammas: bool) -> tuple[float, float]:
    """Return the gamma to use and its share of delta: 2^-k gets 1 / ((k + 1)(k + 2)), and these sum to 1."""
    _assume(0 < gamma <= 1, "gamma in (0, 1]")
    if not all_gammas:
        return gamma, 1.0
    k = math.ceil(-math.log2(gamma))
    return 2.0**-k, 1 / ((k + 1) * (k + 2))


def theorem_1(
    loss: float,
    *,
    rademacher: float,
    auctions: int,
    pseudo_dimension: int,
    max_bid: float,
    delta: float = 0.05,
    empirical: bool = True,
) -> Bound:
    """Bound the expected loss of every floor in a class from above, given its mean ``loss`` on the sample.

    L <= loss + 2 R + 2 M sqrt(2 d log(e m / d) / m) + M sqrt(log(1 / delta) / 2m). Minus the value is a lower
    bound on revenue. ``empirical`` says that R was measured on the sample, as by ``rademacher_linear``.
    """
    _assume(-max_bid <= loss <= 0, "a loss, which is minus revenue, between -max_bid and 0")
    complexity = proposition_9(rademacher) + proposition_10(auctions, pseudo_dimension, max_bid)
    value = loss + 2 * complexity + _deviation(auctions, max_bid, delta, empirical)
    return Bound("Theorem 1", value, delta, value >= 0)


def theorem_5(
    surrogate_loss: float,
    *,
    rademacher: float,
    auctions: int,
    gamma: float,
    max_bid: float,
    delta: float = 0.05,
    empirical: bool = True,
    all_gammas: bool = False,
) -> Bound:
    """Bound the expected surrogate loss L_gamma from above. This is never a bound on real revenue.

    L_gamma <= surrogate_loss + (2 / gamma) R + M sqrt(log(1 / delta) / 2m). With ``all_gammas`` it holds for
    every gamma at once, so gamma may be chosen after seeing the data; ``surrogate_loss`` must then be the
    sample's mean at gamma / 2.
    """
    _assume(-max_bid <= surrogate_loss <= 0, "a loss, which is minus revenue, between -max_bid and 0")
    ramp, share = _per_gamma(gamma, all_gammas)
    value = surrogate_loss + 2 / ramp * proposition_9(rademacher)
    value += _deviation(auctions, max_bid, delta * share if 0 < delta < 1 else delta, empirical)
    return Bound("Theorem 5", value, delta, value >= 0)


def theorem_11(
    *,
    rademacher: float,
    auctions: int,
    pseudo_dimension: int,
    gamma: float,
    max_bid: float,
    delta: float = 0.05,
    empirical: bool = True,
    all_gammas: bool = False,
) -> Bound:
    """Bound the revenue that the surrogate's minimiser gives up against the best floor in its class.

    The value is ((2 gamma + 2) / gamma) R + gamma M + 2 M sqrt(2 d log(e m / d) / m) + 2 M sqrt(log(2 / delta)
    / 2m). It needs the global, unpenalised minimiser over a convex class that contains 0. That covers
    ``best_reserve`` with a cap, but neither a DC fit nor a tree. ``all_gammas`` makes it hold for all at once.
    """
    _assume(0 < delta < 1, "delta between 0 and 1")
    ramp, share = _per_gamma(gamma, all_gammas)
    value = (2 + 2 / ramp) * proposition_9(rademacher) + gamma * max_bid
    value += 2 * proposition_10(auctions, pseudo_dimension, max_bid)
    value += sum(_deviation(auctions, max_bid, chance, empirical) for chance in (delta / 2, delta * share / 2))
    return Bound("Theorem 11", value, delta, value >= max_bid)


def auctions_needed(
    accuracy: float,
    *,
    max_bid: float,
    pseudo_dimension: int,
    norm: float,
    radius: float,
    gamma: float | None = None,
    delta: float = 0.05,
) -> int:
    """Return the fewest auctions at which Theorem 11 promises to give up at most ``accuracy`` per auction.

    The class is linear, with |w| <= ``norm`` and |x| <= ``radius``, so that R <= norm * radius / sqrt(m).
    Left unset, gamma is the best for each m, which shrinks like m^(-1/4).
    """
    _assume(0 < max_bid < math.inf and norm > 0 and radius > 0, "max_bid, norm and radius above 0")
    _assume(accuracy > max((gamma or 0) * max_bid, 0), "an accuracy above gamma * max_bid, which no sample removes")

    def enough(count: int) -> bool:
        complexity = norm * radius / math.sqrt(count)
        bound = theorem_11(
            rademacher=complexity,
            auctions=count,
            pseudo_dimension=pseudo_dimension,
            gamma=min(math.sqrt(2 * complexity / max_bid), 1.0) if gamma is None else gamma,
            max_bid=max_bid,
            delta=delta,
            empirical=False,
        )
        return bound.value <= accuracy

    low = pseudo_dimension - 1
    high = pseudo_dimension
    while not enough(high):
        low = high
        high = 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def _held_out(revenue: ArrayLike, max_bid: float, delta: float) -> Any:
    values = np.asarray(revenue, np.float64)
    _assume(values.ndim == 1 and len(values) >= 2, "the revenue of at least two auctions")
    _assume(((values >= 0) & (values <= max_bid)).all(), "every revenue between 0 and max_bid")
    _deviation(len(values), max_bid, delta, False)
    return values


def empirical_bernstein(revenue: ArrayLike, *, max_bid: float, delta: float = 0.05) -> Bound:
    """Bound any policy's expected revenue from below, given its revenue on each held-out auction.

    mean - sqrt(2 V log(2 / delta) / m) - 7 M log(2 / delta) / (3 (m - 1)), for the sample variance V
    (Maurer and Pontil, 2009).
    """
    values = _held_out(revenue, max_bid, delta)
    count = len(values)
    risk = math.log(2 / delta)
    slack = math.sqrt(2 * values.var(ddof=1) * risk / count) + 7 * max_bid * risk / (3 * (count - 1))
    value = float(values.mean()) - slack
    return Bound("held-out empirical Bernstein", value, delta, value <= 0)


def hoeffding(revenue: ArrayLike, *, max_bid: float, delta: float = 0.05) -> Bound:
    """Bound the same by mean - M sqrt(log(1 / delta) / 2m), which is tighter if revenue swings over its range."""
    values = _held_out(revenue, max_bid, delta)
    value = float(values.mean()) - _deviation(len(values), max_bid, delta, False)
    return Bound("held-out Hoeffding", value, delta, value <= 0)
