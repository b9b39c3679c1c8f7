"""The four jobs on a Spark DataFrame. They need the ``spark`` extra, on the driver and on every executor."""

from __future__ import annotations

from typing import Any

import floorwise
from floorwise.backtesting.results import Backtest
from floorwise.core.names import FieldMap
from floorwise.fitting import FitResult
from floorwise.policy.loading import PolicyLike, as_policy
from floorwise.predict.spark import priced_frame
from floorwise.read.audit import Audit
from floorwise.read.log import AuctionLog
from floorwise.read.options import GROUP_OF, log_options

__all__ = ["audit", "backtest", "fit", "predict", "read_log"]


def read_log(frame: Any, **options: Any) -> AuctionLog:
    """Read a DataFrame as ``floorwise.read_log`` reads a file. The log serves any number of fits and backtests.

    Parameters
    ----------
    frame : pyspark.sql.DataFrame
    **options
        Those of ``floorwise.read_log``.

    Returns
    -------
    AuctionLog

    Examples
    --------
    >>> import floorwise as fw
    >>> frame = spark.createDataFrame(fw.datasets.make_bids(300, "uniform"))
    >>> len(fw.spark.read_log(frame))
    300
    """
    return floorwise.read_log(frame, **options | {"engine": "spark"})


def audit(frame: Any, **options: Any) -> Audit:
    """Return what a DataFrame holds, and what is left out of it.

    Parameters
    ----------
    frame : pyspark.sql.DataFrame
    **options
        Those of ``floorwise.read_log``.

    Returns
    -------
    Audit

    Examples
    --------
    >>> import floorwise as fw
    >>> frame = spark.createDataFrame(fw.datasets.make_bids(300, "uniform"))
    >>> fw.spark.audit(frame).rows
    600
    """
    return read_log(frame, **options).audit


def fit(frame: Any, method: Any = "auto", **options: Any) -> FitResult:
    """Do ``floorwise.fit`` on a DataFrame.

    Parameters
    ----------
    frame : pyspark.sql.DataFrame
    method : str or estimator
        As in ``floorwise.fit``.
    **options
        Those of ``floorwise.read_log`` and of ``floorwise.fit``.

    Returns
    -------
    FitResult

    Examples
    --------
    >>> import floorwise as fw
    >>> frame = spark.createDataFrame(fw.datasets.make_bids(300, "uniform"))
    >>> fw.spark.fit(frame, "constant", auction="second-price").policy.method
    'constant'
    """
    log, rest = _read(frame, options)
    return floorwise.fit(log, method, **rest)


def backtest(policy: PolicyLike, frame: Any, **options: Any) -> Backtest:
    """Do ``floorwise.backtest`` on a DataFrame.

    Parameters
    ----------
    policy : Policy, path of a model or floors file, or one floor for all
    frame : pyspark.sql.DataFrame
    **options
        Those of ``floorwise.read_log`` and of ``floorwise.backtest``.

    Returns
    -------
    Backtest

    Examples
    --------
    >>> import floorwise as fw
    >>> frame = spark.createDataFrame(fw.datasets.make_bids(300, "uniform"))
    >>> fw.spark.backtest(0.5, frame, auction="second-price").test_auctions
    300
    """
    log, rest = _read(frame, options)
    return floorwise.backtest(policy, log, **rest)


def predict(policy: PolicyLike, frame: Any, *, field_map: FieldMap = None, **options: Any) -> Any:
    """Give each row of a DataFrame its floor.

    Parameters
    ----------
    policy : Policy, path of a model or floors file, or one floor for all
    frame : pyspark.sql.DataFrame
    field_map : dict, optional
        Which column holds each field of a floors file.
    **options
        Those of ``floorwise.read_log`` that say how cells are written.

    Returns
    -------
    pyspark.sql.DataFrame
        It has a further column ``reserve``, and for a table of rules a column ``rule``. Where reserves are
        multiples of a column, a row with no number there has a null.

    Examples
    --------
    >>> import floorwise as fw
    >>> frame = spark.createDataFrame(fw.datasets.make_bids(300, "uniform"))
    >>> fw.spark.predict(0.5, frame).first().reserve
    0.5
    """
    return priced_frame(as_policy(policy, field_map), frame, log_options(options))


def _read(frame: Any, options: dict[str, Any]) -> tuple[AuctionLog, dict[str, Any]]:
    """Read a DataFrame with the options that are for reading, and return the log and the other options."""
    own = {name: value for name, value in options.items() if name in (*GROUP_OF, "settings")}
    return read_log(frame, **own), {name: value for name, value in options.items() if name not in own}
