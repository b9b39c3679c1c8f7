"""Learning guarantees: the paper's, and two that hold for any policy on held-out auctions."""

from floorwise.learn.theory import (
    Bound,
    auctions_needed,
    empirical_bernstein,
    hoeffding,
    proposition_9,
    proposition_10,
    rademacher_kernel,
    rademacher_linear,
    theorem_1,
    theorem_5,
    theorem_11,
)

__all__ = [
    "Bound",
    "auctions_needed",
    "empirical_bernstein",
    "hoeffding",
    "proposition_9",
    "proposition_10",
    "rademacher_kernel",
    "rademacher_linear",
    "theorem_1",
    "theorem_5",
    "theorem_11",
]
