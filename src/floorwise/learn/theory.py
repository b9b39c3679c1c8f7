"""The guarantees of Mohri and Muñoz Medina (2014), with the misprints corrected, and two for held-out data.

The paper is "Learning Theory and Algorithms for Revenue Optimization in Second-Price Auctions with Reserve". Each
function names the section of its appendix where the statement is found.

Notation
--------
Each symbol, with the argument that gives it::

    m          ``auctions``           The size of the sample.
    M          ``max_bid``            A bound on every top bid.
    H                                 The class of functions from features to floors.
    R          ``rademacher``         The Rademacher complexity of H.
    d          ``pseudo_dimension``   The pseudo-dimension of H. For linear floors, the number of coefficients.
    delta      ``delta``              The chance, over samples, that the statement fails.
    L                                 The loss, which is minus second-price revenue.
    L_gamma                           The surrogate, in which a ramp from b1 to (1 + gamma) b1 replaces the jump at b1.

How the results fit together
----------------------------
L jumps at the top bid b1, so the usual argument for Lipschitz losses does not apply. The paper writes L = l1 + l2, with
``l1 = -clip(r, b2, b1)`` and ``l2 = b1 [r > b1]``. Propositions 9 and 10 bound the complexity of each part, which gives
Theorem 1 for the real loss. The surrogate is Lipschitz, which gives Theorem 5. Theorem 11 joins the two, and says how
much real revenue is lost by minimising the surrogate.

Assumptions
-----------
Auctions are independent draws from one distribution, and bids do not react to the floor. M, H and its ``norm`` must be
fixed before the data is seen. At real sizes the paper's bounds are loose or vacuous. The held-out bounds are far
tighter, and cover any policy.

The paper's R is an expectation over samples. With ``empirical=True``, R was measured on the sample itself. As is
standard, the term M sqrt(log(1 / delta) / 2m) then becomes 3 M sqrt(log(2 / delta) / 2m).
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from floorwise.core.arrays import Floats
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

    Examples
    --------
    >>> import floorwise as fw
    >>> fw.bounds.hoeffding([0.4, 0.6], max_bid=1.0).vacuous
    True
    """

    name: str
    value: float
    delta: float
    vacuous: bool


def _assume(holds: object, assumption: str) -> None:
    """Refuse to give a bound whose assumption fails."""
    if not holds:
        raise InputError("bound-refused", f"This bound does not apply: it needs {assumption}.")


def _gram_trace(X: Any) -> tuple[Any, float]:
    """Return the features as a checked matrix, and the sum of |x_i|^2 over its rows."""
    matrix = sparse.csr_array(X, dtype=np.float64) if sparse.issparse(X) else np.asarray(X, np.float64)
    _assume(matrix.ndim == 2 and matrix.shape[0], "a matrix with a row for each auction")
    trace = float((matrix * matrix).sum())
    _assume(math.isfinite(trace), "finite features")
    return matrix, trace


def _random_signs(count: int, draws: int, seed: int) -> Iterator[Floats]:
    """Return ``draws`` vectors of independent Rademacher variables, each -1 or 1."""
    _assume(draws >= 1, "at least one draw")
    rng = np.random.default_rng(seed)
    return (rng.choice([-1.0, 1.0], count) for _ in range(draws))


def rademacher_linear(X: ArrayLike, norm: float, *, draws: int | None = None, seed: int = 0) -> float:
    """Return the empirical Rademacher complexity of the floors w . x with |w| <= ``norm``.

    For independent random signs sigma_i, it is::

        R = (norm / m) E |sum_i sigma_i x_i|  <=  norm sqrt(sum_i |x_i|^2) / m

    Parameters
    ----------
    X : array or sparse matrix of shape (m, d)
        The features. Include a column of ones if the floors have an intercept.
    norm : float
        The bound on the Euclidean length of w.
    draws : int, optional
        The number of Monte Carlo draws with which to estimate R. Without it, the result is the upper bound.
    seed : int
        Seeds those draws.

    Returns
    -------
    float

    Examples
    --------
    >>> import floorwise as fw
    >>> import numpy as np
    >>> fw.bounds.rademacher_linear(np.ones((100, 1)), norm=2.0)
    0.2
    """
    matrix, trace = _gram_trace(X)
    _assume(norm >= 0, "norm >= 0")
    count = matrix.shape[0]
    if draws is None:
        return norm * math.sqrt(trace) / count
    lengths = [np.linalg.norm(signs @ matrix) for signs in _random_signs(count, draws, seed)]
    return norm * float(np.mean(lengths)) / count


def rademacher_kernel(K: ArrayLike, norm: float, *, draws: int | None = None, seed: int = 0) -> float:
    """Return the empirical Rademacher complexity of the floors whose norm in a kernel's space is at most ``norm``.

    For independent random signs sigma, it is::

        R = (norm / m) E sqrt(sigma' K sigma)  <=  norm sqrt(trace K) / m

    Parameters
    ----------
    K : array of shape (m, m)
        The kernel matrix of the sample.
    norm, draws, seed
        As in ``rademacher_linear``.

    Returns
    -------
    float

    Examples
    --------
    >>> import floorwise as fw
    >>> import numpy as np
    >>> fw.bounds.rademacher_kernel(np.eye(100), norm=2.0)
    0.2
    """
    gram = np.asarray(K, np.float64)
    _assume(gram.ndim == 2 and gram.size and gram.shape[0] == gram.shape[1], "a square kernel matrix")
    _assume(np.allclose(gram, gram.T) and (np.diag(gram) >= 0).all() and norm >= 0, "a valid kernel and norm")
    if draws is None:
        return norm * math.sqrt(np.trace(gram)) / len(gram)
    lengths = [math.sqrt(max(float(signs @ gram @ signs), 0.0)) for signs in _random_signs(len(gram), draws, seed)]
    return norm * float(np.mean(lengths)) / len(gram)


def proposition_9(rademacher: float) -> float:
    """Bound the Rademacher complexity of l1, the continuous part of the loss (appendix A.3).

    ``l1 = -clip(r, b2, b1)`` is 1-Lipschitz in the floor r. So by the contraction lemma (Lemma 8, appendix A.2), its
    complexity is at most that of the floors themselves, and the bound is ``rademacher`` unchanged.

    Parameters
    ----------
    rademacher : float
        The Rademacher complexity of the floors.

    Returns
    -------
    float

    Examples
    --------
    >>> import floorwise as fw
    >>> fw.bounds.proposition_9(0.2)
    0.2
    """
    _assume(rademacher >= 0, "a Rademacher complexity of at least 0")
    return rademacher


def proposition_10(auctions: int, pseudo_dimension: int, max_bid: float) -> float:
    """Bound the Rademacher complexity of l2, the jump of the loss at the top bid (appendix A.3).

    ``l2 = b1 [r > b1]``. For m >= d, the floors in H can cut the sample into sold and unsold in at most (e m / d)^d
    ways. Massart's lemma then gives the bound::

        M sqrt(2 d log(e m / d) / m)

    The appendix prints it without the factor M, which is needed whenever bids can exceed 1.

    Parameters
    ----------
    auctions, pseudo_dimension, max_bid
        As in ``theorem_1``.

    Returns
    -------
    float

    Examples
    --------
    >>> import floorwise as fw
    >>> round(fw.bounds.proposition_10(10_000, pseudo_dimension=5, max_bid=1.0), 3)
    0.093
    """
    _assume(1 <= pseudo_dimension <= auctions, "a pseudo-dimension between 1 and the number of auctions")
    _assume(0 < max_bid < math.inf, "a finite max_bid above 0")
    return max_bid * math.sqrt(2 * pseudo_dimension * math.log(math.e * auctions / pseudo_dimension) / auctions)


def _assume_sample(auctions: int, max_bid: float, delta: float) -> None:
    _assume(0 < delta < 1, "delta between 0 and 1")
    _assume(auctions >= 1 and 0 < max_bid < math.inf, "at least one auction, and a finite max_bid above 0")


def _deviation(auctions: int, max_bid: float, delta: float, empirical: bool) -> float:
    """Return the concentration term, M sqrt(log(1 / delta) / 2m).

    A complexity that was measured on the sample must itself concentrate, which triples the term and halves delta.
    """
    _assume_sample(auctions, max_bid, delta)
    if empirical:
        return 3 * max_bid * math.sqrt(math.log(2 / delta) / (2 * auctions))
    return max_bid * math.sqrt(math.log(1 / delta) / (2 * auctions))


def _gamma_on_grid(gamma: float, all_gammas: bool) -> tuple[float, float]:
    """Return the gamma at which to apply a bound, and the share of delta that it may spend.

    A bound holds for all gammas at once by a union bound over the grid 2^-k. Gamma is rounded down to that grid, where
    2^-k gets the share 1 / ((k + 1)(k + 2)). These shares sum to 1.
    """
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
    """Bound the expected loss of every floor function in a class from above.

    With probability at least 1 - delta, for all functions in H at once::

        E L <= loss + 2 R + 2 M sqrt(2 d log(e m / d) / m) + M sqrt(log(1 / delta) / 2m)

    The middle terms are twice the bounds of Propositions 9 and 10 (appendix A.3). Since it holds for the whole class,
    it covers a fit by any algorithm, including one that finds only a local optimum.

    Parameters
    ----------
    loss : float
        The function's mean loss on the sample, which is minus its mean revenue.
    rademacher : float
        R, the Rademacher complexity of the class.
    auctions : int
        m, the size of the sample.
    pseudo_dimension : int
        d, from 1 to m. For linear floors it is the number of coefficients.
    max_bid : float
        M, a bound on every top bid, fixed before the data is seen.
    delta : float
        The chance that the statement fails.
    empirical : bool
        Whether R was measured on the sample, as by ``rademacher_linear``. That triples the last term and halves delta.

    Returns
    -------
    Bound
        Minus its value is a lower bound on expected revenue per auction.

    Examples
    --------
    >>> import floorwise as fw
    >>> bound = fw.bounds.theorem_1(-0.5, rademacher=0.001, auctions=1_000_000, pseudo_dimension=5, max_bid=1.0)
    >>> round(-bound.value, 2)
    0.47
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
    """Bound the expected surrogate loss of every floor function in a class from above (appendix A.5).

    L_gamma is (1 / gamma)-Lipschitz. So with probability at least 1 - delta, for all functions in H at once::

        E L_gamma <= surrogate_loss + (2 / gamma) R + M sqrt(log(1 / delta) / 2m)

    The surrogate lies under the real loss, so this is never a lower bound on real revenue.

    Parameters
    ----------
    surrogate_loss : float
        The function's mean surrogate loss on the sample.
    gamma : float in (0, 1]
        The length of the surrogate's ramp, as a share of the top bid.
    all_gammas : bool
        Whether the bound should hold for every gamma at once, so that gamma may be chosen after seeing the data.
        ``surrogate_loss`` must then be the sample's mean at gamma / 2.
    rademacher, auctions, max_bid, delta, empirical
        As in ``theorem_1``.

    Returns
    -------
    Bound
        Its value is the right-hand side.

    Examples
    --------
    >>> import floorwise as fw
    >>> bound = fw.bounds.theorem_5(-0.5, rademacher=0.001, auctions=1_000_000, gamma=0.1, max_bid=1.0)
    >>> round(bound.value, 2)
    -0.48
    """
    _assume(-max_bid <= surrogate_loss <= 0, "a loss, which is minus revenue, between -max_bid and 0")
    ramp, share = _gamma_on_grid(gamma, all_gammas)
    complexity = 2 / ramp * proposition_9(rademacher)
    _assume(0 < delta < 1, "delta between 0 and 1")
    value = surrogate_loss + complexity + _deviation(auctions, max_bid, delta * share, empirical)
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
    """Bound the real revenue that the surrogate's minimiser gives up against the best in its class (appendix A.5).

    Let h minimise the sample's mean of L_gamma over H, and let L* be the least expected loss in H. With probability at
    least 1 - delta::

        E L(h) - L* <= ((2 gamma + 2) / gamma) R + gamma M
                       + 2 M sqrt(2 d log(e m / d) / m) + 2 M sqrt(log(2 / delta) / 2m)

    The term gamma M is the most that the surrogate flatters its minimiser (Lemma 4, appendix A.4). A small gamma cuts
    that term and raises the first. The appendix drops a plus sign from this formula, and prints epsilon m for e m.

    Lemma 4 needs the global, unpenalised minimiser over a convex class that contains 0. That covers ``best_reserve``
    with a cap, but neither a DC fit nor a tree.

    Parameters
    ----------
    gamma, all_gammas
        As in ``theorem_5``.
    rademacher, auctions, pseudo_dimension, max_bid, delta, empirical
        As in ``theorem_1``.

    Returns
    -------
    Bound
        Its value is the right-hand side: the most revenue per auction that may be given up.

    Examples
    --------
    >>> import floorwise as fw
    >>> bound = fw.bounds.theorem_11(rademacher=0.001, auctions=1_000_000, pseudo_dimension=5, gamma=0.1, max_bid=1.0)
    >>> round(bound.value, 2)
    0.15
    """
    _assume(0 < delta < 1, "delta between 0 and 1")
    ramp, share = _gamma_on_grid(gamma, all_gammas)
    value = (2 + 2 / ramp) * proposition_9(rademacher) + gamma * max_bid
    value += 2 * proposition_10(auctions, pseudo_dimension, max_bid)

    # The proof applies Theorems 1 and 5, each with half of delta. Only the second depends on gamma.
    of_real_loss = _deviation(auctions, max_bid, delta / 2, empirical)
    of_surrogate = _deviation(auctions, max_bid, delta * share / 2, empirical)
    value += of_real_loss + of_surrogate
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

    Parameters
    ----------
    accuracy : float
        The revenue per auction that may be given up, in the unit of the bids.
    norm, radius : float
        The class is linear, with |w| <= ``norm`` and |x| <= ``radius``, so that R <= norm * radius / sqrt(m).
    gamma : float, optional
        Left unset, it is the best for each m, sqrt(2 R / M), which shrinks like m^(-1/4).
    max_bid, pseudo_dimension, delta
        As in ``theorem_1``.

    Returns
    -------
    int

    Examples
    --------
    >>> import floorwise as fw
    >>> needed = fw.bounds.auctions_needed(0.1, max_bid=1.0, pseudo_dimension=5, norm=1.0, radius=1.0)
    >>> needed > 100_000
    True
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

    # Double until there are enough, then bisect. ``low`` is always too few.
    low = pseudo_dimension - 1
    high = pseudo_dimension
    while not enough(high):
        low = high
        high = 2 * high
    while high - low > 1:
        middle = (low + high) // 2
        if enough(middle):
            high = middle
        else:
            low = middle
    return high


def _check_revenue(revenue: ArrayLike, max_bid: float, delta: float) -> Floats:
    values = np.asarray(revenue, np.float64)
    _assume(values.ndim == 1 and len(values) >= 2, "the revenue of at least two auctions")
    _assume(((values >= 0) & (values <= max_bid)).all(), "every revenue between 0 and max_bid")
    _assume_sample(len(values), max_bid, delta)
    return values


def empirical_bernstein(revenue: ArrayLike, *, max_bid: float, delta: float = 0.05) -> Bound:
    """Bound any policy's expected revenue from below, by the empirical Bernstein bound of Maurer and Pontil (2009).

    With probability at least 1 - delta, for the sample variance V::

        E revenue >= mean - sqrt(2 V log(2 / delta) / m) - 7 M log(2 / delta) / (3 (m - 1))

    Parameters
    ----------
    revenue : array of shape (m,)
        What the policy earned in each of some auctions that played no part in fitting or choosing it.
    max_bid, delta
        As in ``theorem_1``.

    Returns
    -------
    Bound
        Its value is the least expected revenue per auction.

    Examples
    --------
    >>> import floorwise as fw
    >>> round(fw.bounds.empirical_bernstein([0.4, 0.6] * 500, max_bid=1.0).value, 2)
    0.48
    """
    values = _check_revenue(revenue, max_bid, delta)
    count = len(values)
    log_term = math.log(2 / delta)
    slack = math.sqrt(2 * values.var(ddof=1) * log_term / count) + 7 * max_bid * log_term / (3 * (count - 1))
    value = float(values.mean()) - slack
    return Bound("held-out empirical Bernstein", value, delta, value <= 0)


def hoeffding(revenue: ArrayLike, *, max_bid: float, delta: float = 0.05) -> Bound:
    """Bound any policy's expected revenue from below, by Hoeffding's inequality.

    With probability at least 1 - delta::

        E revenue >= mean - M sqrt(log(1 / delta) / 2m)

    It is tighter than ``empirical_bernstein`` if revenue swings over its whole range.
    To take the better of both, give each half of delta.

    Parameters
    ----------
    revenue, max_bid, delta
        As in ``empirical_bernstein``.

    Returns
    -------
    Bound
        Its value is the least expected revenue per auction.

    Examples
    --------
    >>> import floorwise as fw
    >>> round(fw.bounds.hoeffding([0.4, 0.6] * 500, max_bid=1.0).value, 2)
    0.46
    """
    values = _check_revenue(revenue, max_bid, delta)
    value = float(values.mean()) - _deviation(len(values), max_bid, delta, empirical=False)
    return Bound("held-out Hoeffding", value, delta, value <= 0)
