"""Simpler ways to keep floors up. Each takes last night's log, and returns the tables to run next."""

import numpy as np

import floorwise as fw
from floorwise.core.arrays import Floats
from floorwise.learn.learning import learn_policy
from floorwise.policy.destination import Destination
from floorwise.policy.policy import table_policy
from floorwise.policy.rules import RuleTable
from floorwise.policy.seller import Seller
from floorwise.read.log import AuctionLog
from floorwise.replay.problem import pose


def refit(log: AuctionLog, running: list[RuleTable], fields: list[str], max_change: float) -> list[RuleTable]:
    """Fit our own table on the log, and publish it untested, with no exploring slice."""
    step = {"current": table_policy(running[0]), "max_change": max_change} if running else {}
    return learn_policy(pose(log, Seller()), fw.RuleReserve(fields=fields, **step), Destination()).model.tables


def steer(floors: Floats, sell_rate: Floats, target: float, gain: float, max_change: float) -> Floats:
    """Raise each segment's floor if more than the target sold yesterday, and else lower it."""
    return floors * (1 + np.clip(gain * (sell_rate - target), -max_change, max_change))
