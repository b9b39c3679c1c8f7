"""Run the named benchmarks, or all of them."""

import importlib
import sys

from benchmarks.harness import Results

NAMES = (
    "sweep",
    "dc",
    "intervals",
    "damaged",
    "leaks",
    "paper",
    "sparse",
    "forest",
    "forest_time",
    "ablations",
    "startup",
    "scoring",
    "sources",
    "scale",
    "first_price",
    "position",
    "buyers",
    "reacting",
    "reacting_live",
    "ascending",
    "procurement",
    "rules",
    "experiments",
    "units",
    "nightly",
    "seasons",
    "ladder",
    "reports",
    "small_seller",
    "serving",
    "reading",
    "growth",
    "large",
)


def main(names: list[str]) -> None:
    """Run each benchmark and write its results."""
    for name in names or NAMES:
        if name not in NAMES:
            sys.exit(f"There is no benchmark {name!r}. Choose from {', '.join(NAMES)}.")
        module = importlib.import_module(f"benchmarks.{name}")
        results = Results(name, module.__doc__ or "")
        module.run(results)
        results.write()


if __name__ == "__main__":
    main(sys.argv[1:])
