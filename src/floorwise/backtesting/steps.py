"""The steps that ``fit``, ``backtest``, a live test and the nightly job all take."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from floorwise.auction.mechanisms import remembering
from floorwise.backtesting.evaluation import Evaluation
from floorwise.backtesting.findings import evidence_of
from floorwise.backtesting.matching import check_terms
from floorwise.backtesting.price_files import load_prices
from floorwise.backtesting.results import Backtest
from floorwise.backtesting.verdict import decide
from floorwise.bidders.automatic.profiles import with_campaigns
from floorwise.core.errors import InputError
from floorwise.core.results import JudgedResult
from floorwise.learn.relisting import with_next_sale
from floorwise.policy.policy import Policy, as_rules
from floorwise.policy.provenance import Advice
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.policy.seller import Seller
from floorwise.read.audit import Audit
from floorwise.read.columns.features import POSSIBLE_LEAK
from floorwise.read.columns.roles import SeemsAReport
from floorwise.read.log import AuctionLog, Input
from floorwise.read.reports.report import Report
from floorwise.replay.problem import Problem, pose


def check_usable(log: AuctionLog | Report) -> None:
    """Refuse a log that cannot be fitted or scored."""
    if isinstance(log, Report) or (isinstance(log, AuctionLog) and not log.terms.has_bids):
        raise SeemsAReport.called(log.name)
    if not isinstance(log, AuctionLog):
        raise InputError("bad-option", f"Expected a log, not {type(log).__name__}. Pass it through read_log first.")
    log.need_mechanism()
    if not len(log):
        raise InputError("empty-log", f"No auction is left in {log.name}. `floorwise audit` shows why.")


def problem_of(log: AuctionLog, seller: Seller) -> Problem:
    """Pose the log under the seller's terms, and work out those terms that follow from the log."""
    return with_campaigns(with_next_sale(pose(log, seller)))


def problem_for(policy: Policy, log: AuctionLog, terms: Seller) -> Problem:
    """Pose the log as the policy's own was, and note whether the two belong together."""
    findings = check_terms(policy, log)
    if policy.training:
        log = log.under(remembering(log.need_mechanism(), policy.training.rules))
    problem = problem_of(log, _terms_for(policy, terms))
    return problem.noting(findings).waiving(POSSIBLE_LEAK)  # the policy's features were not chosen from this log


def _terms_for(policy: Policy, given: Seller) -> Seller:
    """Return the policy's own terms, with the ``given`` ones in their place.

    A user's maximum floors replace those that the policy was fitted under. Caps that the fit learned are part of the
    policy, so they hold as well.
    """
    seller = policy.seller.overridden_by(given)
    caps = _learned_caps(policy)
    if not caps or caps == seller.contracts.max_floors:
        return seller
    return replace(seller, contracts=seller.contracts.with_max_floors(caps))


def _learned_caps(policy: Policy) -> RuleTable | None:
    """Return the caps by which a fit met each segment's sell rate. A model file keeps them as its maximum floors."""
    return policy.seller.contracts.max_floors if policy.seller.limits.sell_rate_by else None


def audit_under(log: AuctionLog | Report, seller: Seller) -> Audit:
    """Return the audit as a fit under these terms would see it. With no terms, the log need not be one to fit."""
    if not seller.options or isinstance(log, Report):
        return log.audit
    problem = pose(log, seller)
    for name in seller.columns:
        problem.columns.numbers(name)  # raises unless the column is there and holds numbers
    return problem.audit.listing(problem.findings, problem.words)


def judge(evaluation: Evaluation, templates: Mapping[str, str] | None = None) -> Backtest:
    """Give the verdict on an evaluation, and put the result in the user's terms.

    ``templates`` has other sentences for findings, by their codes, for a caller whose users have other remedies.
    """
    evidence = evidence_of(evaluation)
    if templates:
        findings = [replace(old, template=templates.get(old.code, old.template)) for old in evidence.findings]
        evidence = replace(evidence, findings=findings)
    return Backtest.of(evaluation, evidence, decide(evidence, evaluation.problem.words))


def tables_for(policy: Policy, log: Input, needed_by: str) -> RulesModel:
    """Return a policy's tables in the log's currency, or say that what they are ``needed_by`` takes only tables."""
    policy = load_prices(policy, log.terms)
    rules = as_rules(policy, needed_by)
    check_terms(policy, log)
    terms = {"currency": log.currency or rules.currency, "price_unit": log.price_unit or rules.price_unit}
    return rules.model_copy(update=terms)


def advice_of(result: JudgedResult, refit: bool = False) -> Advice:
    """Return what a model remembers of the backtest or the live test that judged it."""
    return Advice(
        verdict=result.verdict, reason=result.reason, lift=result.lift, lift_interval=result.lift_interval, refit=refit
    )
