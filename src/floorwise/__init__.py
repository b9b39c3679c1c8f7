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
    from floorwise.core.errors import InputError as InputError
    from floorwise.deploy.export import export as export
    from floorwise.deploy.lint import lint as lint
    from floorwise.deploy.loading import load as load
    from floorwise.evidence.backtest import backtest as backtest
    from floorwise.evidence.explain import explain as explain
    from floorwise.jobs.fit import fit as fit
    from floorwise.jobs.reporting import write_report as write_report
    from floorwise.learn.auto import AutoReserve as AutoReserve
    from floorwise.learn.constant import ConstantReserve as ConstantReserve
    from floorwise.learn.forest.estimator import ForestReserve as ForestReserve
    from floorwise.learn.linear.estimator import LinearReserve as LinearReserve
    from floorwise.learn.linear.kernel import KernelReserve as KernelReserve
    from floorwise.learn.rules.estimator import RuleReserve as RuleReserve
    from floorwise.logs.reading import read_log as read_log
    from floorwise.policies.policy import Policy as Policy

__version__ = "0.1.0"

_HOMES = {
    "AutoReserve": "learn.auto",
    "ConstantReserve": "learn.constant",
    "ForestReserve": "learn.forest.estimator",
    "InputError": "core.errors",
    "KernelReserve": "learn.linear.kernel",
    "LinearReserve": "learn.linear.estimator",
    "Policy": "policies.policy",
    "RuleReserve": "learn.rules.estimator",
    "export": "deploy.export",
    "lint": "deploy.lint",
    "backtest": "evidence.backtest",
    "best_reserve": "auction.sweep",
    "explain": "evidence.explain",
    "fit": "jobs.fit",
    "load": "deploy.loading",
    "read_log": "logs.reading",
    "revenue": "auction.losses",
    "surrogate_loss": "auction.losses",
    "write_report": "jobs.reporting",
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
