"""Reserve prices learned from auction logs, with an honest verdict.

The names here, and those in the modules ``bounds``, ``datasets``, ``experiment``, ``guide``, ``job`` and ``spark``,
are the public interface; the rest is not. Each is imported on first use, so that the command line starts quickly and
loading a model needs no numba, scikit-learn or DuckDB. Start with ``fit``.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from floorwise import bounds as bounds
    from floorwise import datasets as datasets
    from floorwise import experiment as experiment
    from floorwise import guide as guide
    from floorwise import job as job
    from floorwise import spark as spark
    from floorwise.auction.losses import revenue as revenue
    from floorwise.auction.losses import surrogate_loss as surrogate_loss
    from floorwise.auction.sweep import BestReserve as BestReserve
    from floorwise.auction.sweep import best_reserve as best_reserve
    from floorwise.backtesting.backtest import backtest as backtest
    from floorwise.backtesting.backtest import what_if as what_if
    from floorwise.backtesting.explain import Explanation as Explanation
    from floorwise.backtesting.explain import explain as explain
    from floorwise.backtesting.results import Backtest as Backtest
    from floorwise.catalogue.pricing import PricedCatalogue as PricedCatalogue
    from floorwise.catalogue.sheet import price_catalogue as price_catalogue
    from floorwise.core.choices import Choice as Choice
    from floorwise.core.errors import InputError as InputError
    from floorwise.exports.export import export as export
    from floorwise.exports.lint import lint as lint
    from floorwise.fitting import FitResult as FitResult
    from floorwise.fitting import fit as fit
    from floorwise.learn.auto import AutoReserve as AutoReserve
    from floorwise.learn.comparing import LearningCurves as LearningCurves
    from floorwise.learn.comparing import compare as compare
    from floorwise.learn.constant import ConstantReserve as ConstantReserve
    from floorwise.learn.forest.estimator import ForestReserve as ForestReserve
    from floorwise.learn.linear.estimator import LinearReserve as LinearReserve
    from floorwise.learn.linear.kernel import KernelReserve as KernelReserve
    from floorwise.learn.rules.estimator import RuleReserve as RuleReserve
    from floorwise.policy.loading import load as load
    from floorwise.policy.policy import Policy as Policy
    from floorwise.present.report.page import write_report as write_report
    from floorwise.read.audit import Audit as Audit
    from floorwise.read.log import AuctionLog as AuctionLog
    from floorwise.read.reading import read_log as read_log
    from floorwise.read.reports.report import Report as Report
    from floorwise.totals.result import HistoryResult as HistoryResult

__version__ = "0.2.0"

_HOMES = {
    "AuctionLog": "read.log",
    "Audit": "read.audit",
    "AutoReserve": "learn.auto",
    "Backtest": "backtesting.results",
    "BestReserve": "auction.sweep",
    "Choice": "core.choices",
    "ConstantReserve": "learn.constant",
    "Explanation": "backtesting.explain",
    "FitResult": "fitting",
    "ForestReserve": "learn.forest.estimator",
    "HistoryResult": "totals.result",
    "InputError": "core.errors",
    "KernelReserve": "learn.linear.kernel",
    "LearningCurves": "learn.comparing",
    "LinearReserve": "learn.linear.estimator",
    "Policy": "policy.policy",
    "PricedCatalogue": "catalogue.pricing",
    "Report": "read.reports.report",
    "RuleReserve": "learn.rules.estimator",
    "backtest": "backtesting.backtest",
    "best_reserve": "auction.sweep",
    "compare": "learn.comparing",
    "explain": "backtesting.explain",
    "export": "exports.export",
    "fit": "fitting",
    "lint": "exports.lint",
    "load": "policy.loading",
    "price_catalogue": "catalogue.sheet",
    "read_log": "read.reading",
    "revenue": "auction.losses",
    "surrogate_loss": "auction.losses",
    "what_if": "backtesting.backtest",
    "write_report": "present.report.page",
}
__all__ = list(_HOMES)


if not TYPE_CHECKING:  # a type checker would take any name for a public one

    def __getattr__(name: str) -> Any:
        if name in ("bounds", "datasets", "experiment", "guide", "job", "spark"):
            return importlib.import_module(f"floorwise.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'floorwise' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"floorwise.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__", "bounds", "datasets", "experiment", "guide", "job"]
