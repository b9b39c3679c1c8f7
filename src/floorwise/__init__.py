"""Reserve prices learned from auction logs, with an honest verdict.

The names here, in ``floorwise.bounds``, in ``floorwise.datasets`` and in ``floorwise.spark`` are the public interface;
the rest is not. Each is imported on first use, so that the command line starts quickly and loading a model needs no
numba, scikit-learn or DuckDB.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from floorwise.auction.losses import revenue as revenue
    from floorwise.auction.losses import surrogate_loss as surrogate_loss
    from floorwise.auction.sweep import best_reserve as best_reserve
    from floorwise.backtesting.backtest import backtest as backtest
    from floorwise.backtesting.backtest import what_if as what_if
    from floorwise.backtesting.explain import explain as explain
    from floorwise.catalogue.sheet import price_catalogue as price_catalogue
    from floorwise.core.errors import InputError as InputError
    from floorwise.exports.export import export as export
    from floorwise.exports.lint import lint as lint
    from floorwise.fitting import fit as fit
    from floorwise.learn.auto import AutoReserve as AutoReserve
    from floorwise.learn.comparing import compare as compare
    from floorwise.learn.constant import ConstantReserve as ConstantReserve
    from floorwise.learn.forest.estimator import ForestReserve as ForestReserve
    from floorwise.learn.linear.estimator import LinearReserve as LinearReserve
    from floorwise.learn.linear.kernel import KernelReserve as KernelReserve
    from floorwise.learn.rules.estimator import RuleReserve as RuleReserve
    from floorwise.policy.loading import load as load
    from floorwise.policy.policy import Policy as Policy
    from floorwise.present.report.page import write_report as write_report
    from floorwise.read.reading import read_log as read_log

__version__ = "0.1.0"

_HOMES = {
    "AutoReserve": "learn.auto",
    "ConstantReserve": "learn.constant",
    "ForestReserve": "learn.forest.estimator",
    "InputError": "core.errors",
    "KernelReserve": "learn.linear.kernel",
    "LinearReserve": "learn.linear.estimator",
    "Policy": "policy.policy",
    "RuleReserve": "learn.rules.estimator",
    "export": "exports.export",
    "lint": "exports.lint",
    "backtest": "backtesting.backtest",
    "best_reserve": "auction.sweep",
    "compare": "learn.comparing",
    "explain": "backtesting.explain",
    "fit": "fitting",
    "load": "policy.loading",
    "price_catalogue": "catalogue.sheet",
    "read_log": "read.reading",
    "revenue": "auction.losses",
    "surrogate_loss": "auction.losses",
    "what_if": "backtesting.backtest",
    "write_report": "present.report.page",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in ("bounds", "datasets", "spark"):
        return importlib.import_module(f"floorwise.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'floorwise' has no attribute {name!r}")
    globals()[name] = getattr(importlib.import_module(f"floorwise.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__", "bounds", "datasets"]
