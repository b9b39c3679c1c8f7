"""All that a verdict may rest on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from floorwise.core.findings import Finding
from floorwise.replay.paired import LEAST_LIFT, Estimate


class ScenarioGain(NamedTuple):
    """A policy's gain in one of the scenarios that decide the verdict.

    Attributes
    ----------
    if_only_here, if_not_here : Finding or None
        The reasons for a live test: if the policy gains only in this scenario, and if it gains in several others but
        not in this one. A scenario that stands alone needs neither.
    rules_out : bool
        Whether floors that show no gain here are not even worth a test.
    """

    estimate: Estimate
    if_only_here: Finding | None = None
    if_not_here: Finding | None = None
    rules_out: bool = False


@dataclass(frozen=True, kw_only=True)
class Stake:
    """Floors that are not proven, but that the nightly job can run on all traffic, watch, and take back.

    Attributes
    ----------
    lift, least_lift : float
        The lift that is expected, and the one that it must pass for the change to be worth making.
    worst_lift, allowed_loss : float
        The lowest plausible lift, and the share of revenue that the job may put at risk.
    """

    lift: float
    least_lift: float = LEAST_LIFT
    worst_lift: float
    allowed_loss: float


@dataclass(frozen=True)
class Evidence:
    """What evaluating floors found.

    A backtest or a report has ``scenario_gains``, a live test ``arms``, and a job a ``stake``.

    Attributes
    ----------
    auctions : int
        How many were scored.
    arms : list
        The interval of each challenger's lift over what runs today. It is endless until the arm has enough auctions.
    unproven : Finding or None
        Why no replay of such auctions can prove a gain, if that is so.
    is_blind : bool
        Whether a lack of gain is mostly a worst case, because the new floors lie where the log may lack bids.
    """

    findings: Sequence[Finding]
    auctions: int = 0
    scenario_gains: Sequence[ScenarioGain] = ()
    arms: Sequence[tuple[float, float]] = ()
    unproven: Finding | None = None
    is_blind: bool = False
    stake: Stake | None = None


SHOWING_UNKNOWN = Finding(
    "showing-unknown",
    "The log does not say which ads were shown, so the lift counts every winning bid as paid. A slot that is seldom "
    "shown then weighs too much. Log Prebid's bidWon events too, or judge by the ad server's revenue.",
)
