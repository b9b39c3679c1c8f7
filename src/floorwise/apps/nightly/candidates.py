"""Learning the next table, and saying what to expect of a table."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from floorwise.apps.nightly.ledger import Scenarios
from floorwise.apps.nightly.settings import Settings
from floorwise.apps.nightly.window import floor_free, thinned
from floorwise.auction.auctions import CONTROL
from floorwise.bidders.hidden_bids import hides_low_bids
from floorwise.bidders.inferred import on_values
from floorwise.core.arrays import uniform
from floorwise.core.columns import DAY
from floorwise.core.progress import step
from floorwise.decide.verdict import MIN_AUCTIONS
from floorwise.evaluate.evaluation import Setup, score
from floorwise.evaluate.slices import Slice
from floorwise.exports.destination import Destination
from floorwise.exports.targets import TARGETS
from floorwise.learn.learning import Learning
from floorwise.learn.rules.estimator import RuleReserve
from floorwise.learn.training import recovery_of
from floorwise.pipeline.results import Backtest
from floorwise.policy.policy import as_rules, table_policy
from floorwise.policy.rules import RuleTable
from floorwise.policy.seller import Limits
from floorwise.pose.problem import posed
from floorwise.read.log import AuctionLog
from floorwise.replay.paired import PairedReplay
from floorwise.replay.pricing import priced_by
from floorwise.replay.replay import Replay, for_all
from floorwise.replay.shocks import unseen_shock

#: From this reaction up, bids made under floors are read as well as those of the control.
_FULL_REACTION = 0.85
_HELD = 82  # the purpose of the random draw
_ENOUGH_FREE = 10 * MIN_AUCTIONS


def destination(settings: Settings) -> Destination:
    """Return where the job's tables go."""
    return Destination(TARGETS[settings.target], settings.field_map, settings.custom_fields or ())


@dataclass(frozen=True)
class Candidate:
    """A new table, and its backtest against the floors in force."""

    table: RuleTable
    result: Backtest


def learn_candidate(
    log: AuctionLog, current: RuleTable | None, settings: Settings, reaction: float | None, has_fallen: bool
) -> Candidate | None:
    """Fit a table within reach of the current one, and score it on the latest auctions. None if there are too few.

    ``reaction`` is how far bidders who shade their bids seem to adjust, if that has been measured. If prices have just
    fallen, the table need not survive their return: floors that followed them down lose little.
    """
    ticks, free, shades = log.auctions.ticks, floor_free(log), log.need_mechanism().given_values is not None
    most, span = max(150_000, 1500 * settings.max_rules), int(ticks[-1] - ticks[0])
    held = ticks > ticks[-1] - (span // 3 if shades else min(span // 3, DAY))
    # Shaded bids are easiest to read where no floor bends them, unless bidders are known to bend them as theory says.
    is_sure = reaction is not None and reaction >= _FULL_REACTION
    used = free if shades and free.sum() >= _ENOUGH_FREE and not is_sure else np.ones(len(log), np.bool_)
    if used is free and (free & held).sum() < MIN_AUCTIONS * 5:  # the control is small, and earlier days had no floors
        held = uniform(log.auctions.keys, _HELD) < 1 / 3
    train = log.take(thinned(log, used & ~held & free, most) | thinned(log, used & ~held & ~free, most))
    test = (
        log.take(
            thinned(log, used & held & free, 60_000) | thinned(log, used & held & ~free, 60_000 if shades else len(log))
        )
        if shades
        else log.take(held)
    )
    if min(len(train), len(test)) < MIN_AUCTIONS:
        return None
    step(f"Learning floors from {len(train):,} auctions")
    baseline, place = table_policy(current or RuleTable.constant(0.0)), destination(settings)
    names = RuleReserve().get_params().keys() & Settings.model_fields.keys()
    learner = RuleReserve(**{name: getattr(settings, name) for name in names}, current=baseline)
    learner.max_change = settings.max_change if current else None
    place.check(learner, log)
    share = 1.0 if reaction is None or is_sure else reaction
    learning = Learning(learner, posed(log, settings.limits)[1], place)
    policy = learning.policy(train, learning.auctions_of(train, share))
    control, known = test.auctions.in_arms(CONTROL), None
    if test.floor is not None and control.sum() >= MIN_AUCTIONS and hides_low_bids(test.top, test.second, test.floor):
        known = Slice.given(control.mean(), baseline)
    leak = log.audit.warning("possible-leak") if settings.fields is None else None
    shock = None if has_fallen else unseen_shock(test.auctions, log.auctions)
    setup = Setup(against=baseline, blocker=leak.code if leak else None, free=known, shock=shock)
    return Candidate(as_rules(policy, "The nightly job").main, score(policy, test, setup))


class Forecast:
    """What tables would earn under the two scenarios, judged on the auctions that ran with no floor."""

    def __init__(self, log: AuctionLog, limits: Limits) -> None:
        self._log, self._limits = log, limits
        self._values = recovery_of(log).values()

    @classmethod
    def of(cls, log: AuctionLog, limits: Limits) -> Forecast | None:
        """Return None if bidders do not shade their bids, or too few auctions had no floor."""
        free = floor_free(log)
        if log.need_mechanism().given_values is None or free.sum() < MIN_AUCTIONS:
            return None
        return cls(log.take(thinned(log, free, 40_000)), limits)

    def scenarios(self, table: RuleTable | None) -> Scenarios:
        """Return a table's lift over no floor."""
        floors = priced_by(table or RuleTable.constant(0.0), self._log)
        trial = PairedReplay(Replay.of(self._log, self._limits), [floors], for_all(np.zeros(len(self._log))))
        base = trial.pairs.baseline.sum() or math.inf
        ignore, adjust = (each.pairs.earned - each.pairs.baseline for each in (trial, on_values(trial, self._values)))
        return Scenarios(
            ignore=ignore.sum() / base,
            adjust=adjust.sum() / base,
            error=max(ignore.std(), adjust.std()) * math.sqrt(len(ignore)) / base,
        )
