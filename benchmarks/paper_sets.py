"""The settings of the published synthetic sets. Each is called with a size and a ``random_state``."""

from collections.abc import Callable
from functools import partial

from floorwise.core.arrays import Floats
from floorwise.datasets import make_absolute_sum, make_huchette, make_lognormal

Draw = Callable[..., tuple[Floats, Floats]]
PAPER: dict[str, Draw] = {
    **{f"absolute sum, noise {noise}": partial(make_absolute_sum, noise=noise) for noise in (0, 0.25, 0.5)},
    "lognormal": make_lognormal,
}
HUCHETTE: dict[str, Draw] = {
    f"Huchette {setting}": partial(make_huchette, rho=setting[0], sigma=setting[1], margin=setting[2])
    for setting in ((0.9, 0.1, 0.1), (0.9, 0.5, 0.1), (0.5, 0.1, 0.1), (0.9, 0.1, 0.02))
}
