"""From a log to a policy, under any mechanism and limits. A fit and the nightly job both learn this way."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace

import numpy as np

from floorwise.auction.position import CountingClicks, Position
from floorwise.auction.training import TrainingSet
from floorwise.core.columns import BIDDER, fold
from floorwise.core.errors import InputError
from floorwise.core.names import as_names
from floorwise.exports.destination import Destination
from floorwise.learn.auto import AutoReserve
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.buyers import best_table, by_context, known_buyers
from floorwise.learn.constant import ConstantReserve
from floorwise.learn.rules.estimator import RuleReserve
from floorwise.learn.screening import says_something
from floorwise.learn.training import to_learn_from
from floorwise.policy.policy import Policy
from floorwise.policy.rules import RulesModel
from floorwise.policy.seller import Limits
from floorwise.pose.rescaling import for_learning, in_prices
from floorwise.read.log import AuctionLog


@dataclass(frozen=True)
class Learning:
    """A learner, the seller's limits, and where a table would go. The log must be ``posed``."""

    learner: ReserveEstimator
    limits: Limits
    place: Destination = field(default_factory=Destination)

    def auctions_of(self, log: AuctionLog, reaction: float = 1.0) -> TrainingSet:
        """Return what may be learned from."""
        mechanism = log.mechanism
        if self.limits.min_click_share and isinstance(mechanism, Position):
            clicks = mechanism.measures(mechanism.clear(log.auctions.demand.distinct, np.zeros(len(log))))["clicks"]
            usual = float(np.average(clicks, weights=log.auctions.weights)) or 1.0
            log = replace(log, mechanism=CountingClicks(**mechanism.options, usual_clicks=usual))
        columns = self.place.bid_columns(log) if isinstance(self.learner, RuleReserve) else ()
        return to_learn_from(log.take(slice(None)) if _per_buyer(log) else log, self.limits, columns, reaction)

    def policy(self, log: AuctionLog, auctions: TrainingSet) -> Policy:
        """Learn from the log's ``auctions_of``."""
        if not (rule := _per_buyer(log)):
            return self.common(auctions)
        if self.limits.scale:
            raise InputError(
                "bad-option", "--per-buyer cannot be combined with multiples, a cap column, or fees. Leave those out."
            )
        bids, learner = known_buyers(log.auctions.demand.distinct), self.learner
        bids = replace(bids, amount=np.minimum(bids.amount, auctions.top.max()))
        if isinstance(learner, ConstantReserve) or (isinstance(learner, AutoReserve) and not says_something(auctions)):
            table = best_table(learner._weighed(auctions, self.limits), bids, rule == "eager", self.limits)
            return Policy(method="rules", model=RulesModel(tables=[table]), limits=self.limits)
        if isinstance(learner, RuleReserve):
            if self.place.target:
                self.place.target.need_fields([BIDDER], self.place.field_map, self.place.custom_fields)
            if learner.fields is not None and BIDDER not in map(fold, as_names(learner.fields)):
                learner.fields = [BIDDER, *as_names(learner.fields)]
        # Reserves that sell enough under the lazy rule sell at least as much under the eager one.
        rate = self.limits.min_sell_rate and min(self.limits.min_sell_rate / (auctions.sell_rate(0.0) or 1.0), 1.0)
        among_bids = replace(self, limits=replace(self.limits, min_sell_rate=rate))
        found = by_context(among_bids.common, auctions, bids, rule == "eager" and not rate)
        return found.model_copy(update={"limits": self.limits})

    def common(self, auctions: TrainingSet) -> Policy:
        """Learn floors that are the same for all the bidders in an auction."""
        learner, limits, scale = self.learner, self.limits, self.limits.scale
        if scale is None:
            return self._fitted(learner, auctions).model_copy(update={"limits": limits})
        auctions = for_learning(auctions, limits, not isinstance(learner, RuleReserve | ConstantReserve))
        if not isinstance(learner, RuleReserve):
            return in_prices(self._fitted(learner, auctions), limits)
        if learner.max_change is not None:
            raise InputError(
                "bad-option", "--max-change works only on plain floors, not on multiples or ceilings. Leave it out."
            )
        free = replace(learner, price_step=None, price_ladder=None) if scale.is_ceiling else learner
        return in_prices(self._fitted(free, auctions), limits, learner.price_step, learner.price_ladder)

    def _fitted(self, learner: ReserveEstimator, auctions: TrainingSet) -> Policy:
        left = self.limits.for_learner
        learner.set_params(**{name: value for name, value in asdict(left).items() if name in learner.get_params()})
        return (
            self.place.learn(learner, auctions) if isinstance(learner, RuleReserve) else learner._fit_auctions(auctions)
        )


def _per_buyer(log: AuctionLog) -> str | None:
    return log.need_mechanism().options.get("per_buyer")
