"""All that a verdict may rest on."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from floorwise.core.findings import Finding
from floorwise.replay.paired import Estimate


class Outlook(NamedTuple):
    """A policy's gain in one scenario that has a say, and the reasons for a live test: if it gains only there, or
    in several scenarios but not there. If it ``rules_out``, floors that show no gain there are not worth a test.
    """

    estimate: Estimate
    if_only_here: Finding
    if_not_here: Finding
    rules_out: bool = False


@dataclass(frozen=True)
class Evidence:
    """What evaluating floors found. A backtest has ``outlooks``, and a live test has ``arms``.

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
    auctions: int
    outlooks: Sequence[Outlook] = ()
    arms: Sequence[tuple[float, float]] = ()
    unproven: Finding | None = None
    is_blind: bool = False


SHOWING_UNKNOWN = Finding(
    "showing-unknown",
    "The log does not say which ads were shown, so the lift counts every winning bid as paid. A slot that is seldom "
    "shown then weighs too much. Log Prebid's bidWon events too, or judge by the ad server's revenue.",
)
