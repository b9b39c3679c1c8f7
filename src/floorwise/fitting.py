"""``fit``: pose the problem, hold auctions out, learn on the rest, evaluate on those held out, and decide."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import timedelta
from typing import Any, NamedTuple

from floorwise.auction.mechanisms import with_buyer_rule
from floorwise.backtesting.evaluation import EvaluationOptions, evaluate
from floorwise.backtesting.figures.baselines import Method, compare_methods
from floorwise.backtesting.figures.choices import score_choices
from floorwise.backtesting.figures.profile import profile_of
from floorwise.backtesting.learners import Learner, TableOptions, choose_learner
from floorwise.backtesting.matching import training_record
from floorwise.backtesting.own_floors import resolve_baseline
from floorwise.backtesting.price_files import load_prices, seller_of
from floorwise.backtesting.protecting import Protector
from floorwise.backtesting.results import Backtest
from floorwise.backtesting.sources import as_log, fit_codes, split_options
from floorwise.backtesting.steps import advice_of, check_usable, judge, problem_of
from floorwise.bidders.level.daily import DailyLevels, at_expected_level
from floorwise.bidders.registry import Scenarios
from floorwise.core.arrays import Floats
from floorwise.core.choices import Choice, ChoiceName, check_choice
from floorwise.core.dates import seconds
from floorwise.core.errors import InputError, Notice
from floorwise.core.findings import Finding, Verdict
from floorwise.core.names import FieldMap, as_names
from floorwise.core.notebook import as_frame, summary_html
from floorwise.core.outputs import Output, PathLike
from floorwise.core.progress import step
from floorwise.core.words import price
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.learning import learn, learn_choices
from floorwise.learn.screening import informative_features
from floorwise.policy.policy import Policy
from floorwise.policy.seller import Seller
from floorwise.read.log import AuctionLog, Input
from floorwise.read.reports.report import Report
from floorwise.replay.holdout import Split, hold_out
from floorwise.replay.problem import ParentProblem, Problem
from floorwise.replay.shocks import unseen_shock
from floorwise.totals.fit import TotalsOptions, fit_history
from floorwise.totals.result import HistoryResult

#: The share of the auctions that is kept for the verdict, by default.
HOLDOUT = 0.25
_SECONDS_IN_A_DAY = 86_400

_RANDOM_SPLIT = Finding(
    "no-time",
    "The log has no times, so the {auctions} to score on were drawn at random, and a change of prices goes unseen. If "
    "a column holds times, name it with --time.",
    is_remark=True,
)


class LogSplit(NamedTuple):
    """The auctions that floors were learned from, and those that they were scored on."""

    train: AuctionLog
    test: AuctionLog


@dataclass(frozen=True, repr=False)
class FitResult:
    """A policy, and how it did on auctions that played no part in fitting or choosing it.

    Attributes
    ----------
    verdict : {"adopt", "keep", "experiment"}
    why : str
        The reason for that verdict, in words.
    lift, lift_interval
        Over today's floors, 0.05 being 5%, with its 95% interval. For a log, they are with the bids as they were, and
        ``backtest.scenarios`` has the lifts if bidders react.
    choices : list of Choice
        How the ``careful``, ``balanced`` and ``most`` floors did.
    warnings : list
        Each has a ``code`` and a ``message``.
    policy : Policy
        The floors, which ``predict`` and ``save`` use whatever the verdict.
    backtest : Backtest or HistoryResult
        Every figure. For a report of totals, it is what its curves say of the policy.
    methods : list
        The ``method``, ``revenue`` and ``lift`` of the policy and of simpler or freer methods on those auctions. A
        table is compared with the forest, which shows what the rule budget costs. At first price, these suppose that
        bidders adjust.
    raise_only : FitResult or None
        If only a test can confirm these floors because some are lower than today's: floors that are nowhere lower.
    split : LogSplit or None
        The ``train`` and ``test`` parts of the log, on which to fit and score another model. A report has none.

    Examples
    --------
    >>> import floorwise as fw
    >>> result = fw.fit(fw.datasets.make_bids(), "constant", auction="second-price")
    >>> low, high = result.lift_interval
    >>> low < result.lift < high
    True
    >>> result.to_frame().shape
    (1, 10)
    """

    policy: Policy
    backtest: Backtest | HistoryResult
    methods: list[Method]
    raise_only: FitResult | None = None
    split: LogSplit | None = field(default=None, repr=False, compare=False)

    @property
    def verdict(self) -> Verdict:
        """Whether to ``adopt`` these floors, ``keep`` today's, or ``experiment`` first."""
        return self.backtest.verdict

    @property
    def why(self) -> str:
        """The reason for the verdict, in words."""
        return self.backtest.why

    @property
    def lift(self) -> float | None:
        """The gain as a share of what today's floors earn, or None if it cannot be known."""
        return self.backtest.lift

    @property
    def lift_interval(self) -> tuple[float, float] | None:
        """The lift's 95% interval."""
        return self.backtest.lift_interval

    @property
    def choices(self) -> list[Choice]:
        """How the ``careful``, ``balanced`` and ``most`` floors did."""
        return self.backtest.choices

    @property
    def warnings(self) -> list[Notice]:
        """What needs your attention."""
        return self.backtest.warnings

    @property
    def policy_(self) -> Policy:
        """The floors, under an estimator's name for them, so that a result serves wherever a policy does."""
        return self.policy

    def predict(self, rows: Any) -> Floats:
        """Return a floor for each auction of a log, or for each row of whatever ``Policy.predict`` takes."""
        return self.policy.predict(rows.columns if isinstance(rows, AuctionLog) else rows)

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model file. It replaces a file that is no model only with ``overwrite``, and never the log."""
        audit = self.backtest.detail.audit if isinstance(self.backtest, Backtest) else self.backtest.audit
        Output(path, overwrite, audit.files).check()
        self.policy.save(path, overwrite=overwrite)

    def to_dict(self) -> dict[str, Any]:
        """Return what ``fit --json`` prints."""
        assert self.policy.advice is not None
        advice = self.raise_only.policy.advice if self.raise_only else None
        return self.backtest.to_dict() | {
            "method": self.policy.method,
            "train_auctions": self.policy.training and self.policy.training.auctions,
            "refit": self.policy.advice.refit,
            "methods": [asdict(method) for method in self.methods],
            "raise_only": advice.model_dump(exclude={"refit"}) if advice else None,
        }

    def to_frame(self, table: str = "summary", library: str | None = None) -> Any:
        """Return the ``summary``, ``methods``, or a table of the backtest, as a pandas or else Polars dataframe."""
        if table == "methods":
            return as_frame({table: self.methods}, table, library)
        return self.backtest.to_frame(table, library)

    def plot(self, line: str | None = None, segments: Sequence[str] | str | None = None) -> Any:
        """Return a Plotly figure of a few curves, with today's and the new floors marked.

        Parameters
        ----------
        line : str, optional
            A column of the table ``curves``, such as ``sell_rate``. The default is the revenue that floors are learned
            from.
        segments : list of str, optional
            The names of the curves to draw. The default is the four largest.
        """
        return self.backtest.plot(line, segments)

    def __repr__(self) -> str:
        return f"FitResult({self.policy!r}, {self.backtest!r})"

    def _repr_html_(self) -> str:
        if not isinstance(self.backtest, Backtest):
            return self.backtest._repr_html_() + self.policy._repr_html_()
        title = self.backtest.detail.words.say("{Revenue} per {auction}, by method")
        methods = summary_html(title, {method.method: price(method.revenue) for method in self.methods})
        return self.backtest._repr_html_() + methods + self.policy._repr_html_()


def fit(
    log: Any,
    method: Any = "auto",
    *,
    against: Any = None,
    holdout: float = HOLDOUT,
    refit: bool = False,
    seed: int = 0,
    by: str | None = None,
    choose: str = "most",
    protect: str | None = None,
    per_buyer: str | None = None,
    half_life: str | timedelta | None = None,
    target: str | None = None,
    fields: Sequence[str] | str | None = None,
    max_rules: int | None = None,
    max_change: float | None = None,
    price_step: float | str | None = None,
    price_ladder: Sequence[float] | None = None,
    field_map: FieldMap = None,
    custom_fields: Iterable[str] | str | None = None,
    floor_history: Any = None,
    varied_at_random: bool = False,
    groups: Sequence[Sequence[str] | str] = (),
    **options: Any,
) -> FitResult:
    """Learn floors from a log, and say whether to adopt them.

    Parameters
    ----------
    log : AuctionLog, Report, or anything that ``read_log`` takes
        A file or a dataframe is read first.
    method : str or estimator
        ``auto``, ``constant``, ``linear``, ``kernel``, ``forest`` or ``rules``; one of floorwise's estimators; or any
        other with ``fit`` and ``predict``. That gets a dataframe of features and the top two bids, or if it is a
        regressor, the top bid.
    against : as ``policy`` in ``backtest``, optional
        What runs today. The default is the logged floors if there are any, else no reserve.
    holdout : float
        The share of auctions kept for the verdict: the latest, or random ones if the log has no times.
    refit : bool
        Whether to fit again on every auction after scoring. The policy is then not the one that was scored.
    seed : int
    by : str, optional
        The column each of whose values gets an entry in ``segments``.
    choose : {"most", "balanced", "careful"}
        Which of the three choices between revenue and sales to judge and return. ``choices`` has the figures of all.
    protect : str, optional
        A column, such as the publisher. Each of its values keeps today's floors unless it is expected to gain.
    unsold_value, unsold_value_column, min_sell_rate, min_floor, max_floor, half_life
        The seller's limits, as in the estimators. ``min_floor`` and ``max_floor`` may also be floors files or tables.
    sell_rate_by, commission_column : str, optional
        The column for each of whose values ``min_sell_rate`` must hold; and that of each auction's commission.
    min_click_share : float, optional
        In a position auction, the share of the clicks with no reserve that must remain.
    multiple_of, max_floor_column : str, optional
        A column, such as an estimate, that floors are multiples of; and a column that they may not exceed.
    commission, buyers_premium, listing_fee : float, optional
        The share of the price that the seller gives up, the share that it gets on top, and its fee for each auction.
    acts_as : {"owner", "agent"}, optional
        An agent sells for others. It keeps the commission, and gives up the rest of the price.
    relist : float, optional
        What listing an unsold lot again is worth, as a share of the same listing today.
    per_buyer : {"lazy", "eager"}, optional
        Learn a reserve for each bidder, as the same option of ``read_log`` does.
    target : {"prebid-js", "prebid-server", "gam", "csv", "sql"}, optional
        Learn rules within that target's fields and limits.
    fields, max_rules, max_change, price_step, price_ladder
        As in ``RuleReserve``, with ``against`` as the current table. Any of them turns ``auto`` into ``rules``.
    field_map, custom_fields
        As in ``export``. The model remembers them.
    floor_history, varied_at_random
        For a report of totals: a file or dataframe of dated floors, and whether its floors were drawn by chance.
    groups : list of lists
        For a report of totals: labels that must share a floor, such as ``[["US", "CA"], ["DE", "AT"]]``.
    **options
        Beside the seller's terms above: those of ``read_log``, such as ``auction="second-price"``.

    Returns
    -------
    FitResult
        The ``verdict`` and the ``lift`` on the held-out auctions, with ``predict`` and ``save`` for the floors.

    Examples
    --------
    >>> import floorwise as fw
    >>> bids = fw.datasets.make_bids()
    >>> result = fw.fit(bids, auction="second-price", fields="size")
    >>> result.verdict, result.lift > 0.05
    ('adopt', True)
    >>> result.predict(bids[:3]).shape
    (3,)
    >>> result.save("model.json")
    """
    chosen = check_choice(choose)
    reading, terms = split_options(options, fit)
    if per_buyer is not None and not isinstance(log, Input):
        reading["per_buyer"] = per_buyer  # it is an option of the reader too
    codes = fit_codes(
        by=by, protect=protect, target=target, fields=fields, field_map=field_map, custom_fields=custom_fields
    )
    log = as_log(log, reading, terms, against=against, field_map=field_map, codes=codes)
    table = TableOptions(
        target=target,
        fields=fields,
        max_rules=max_rules,
        max_change=max_change,
        price_step=price_step,
        price_ladder=price_ladder,
        field_map=field_map,
        custom_fields=custom_fields,
    )
    if isinstance(log, Report):
        if method not in ("auto", "rules") or per_buyer or max_rules or by or refit or holdout != HOLDOUT:
            raise InputError(
                "bad-option",
                "A report gets a floor for each cell. Leave out --method, --per-buyer, --max-rules, --by, "
                "--holdout and --refit.",
            )
        baseline = None if against is None else load_prices(against, log.terms, field_map)
        half_life_days = None if half_life is None else seconds(half_life, "--half-life") / _SECONDS_IN_A_DAY
        history = TotalsOptions(floor_history, varied_at_random, [as_names(group) for group in groups], chosen, protect)
        seller = seller_of(terms, log.terms)
        policy, projection = fit_history(log, seller, baseline, table, history, half_life_days, seed)
        return FitResult(policy, projection, methods=[])

    if floor_history is not None or varied_at_random or groups:
        raise InputError(
            "bad-option", "--floor-history, --varied-at-random and --groups are for a report of totals. Leave them out."
        )
    check_usable(log)
    baseline, log = resolve_baseline(against, log, field_map)
    if per_buyer is not None:
        log = log.under(with_buyer_rule(log.need_mechanism(), per_buyer))
    learner = choose_learner(method, table, log, baseline, half_life=half_life, seed=seed)

    problem = _pose_for(learner, log, seller_of(terms, log.terms))
    split = _screen_features(hold_out(problem, holdout, seed), learner.estimator)
    setup = EvaluationOptions(
        against=baseline,
        shock=unseen_shock(split.test.auctions, problem.auctions),  # a shift of prices that few days could hide
        parent=split.parent,  # price levels may be judged from the whole log
        levels=DailyLevels.of(problem),
        by=by,
    )
    protector = Protector.of(protect, learner, log, problem, baseline, max_rules) if protect else None
    plan = _Plan(learner, chosen, protector, refit)
    result, scenarios = _learn_and_judge(log, split, plan, setup)

    # If the floors gain only by being lower than today's, which takes a live test to confirm, offer a second policy.
    # It is learned without the auctions that teach lower floors.
    only_gaining = scenarios.offering_raise_only(result.backtest.reason)
    is_kept = only_gaining.for_raise_only if only_gaining else None
    if is_kept is None:
        return result
    narrowed = replace(split, train=split.train.where(is_kept), parent=ParentProblem(split.parent.whole.where(is_kept)))
    raise_only, _ = _learn_and_judge(log, narrowed, plan, replace(setup, parent=None))
    return replace(result, raise_only=raise_only)


def _pose_for(learner: Learner, log: AuctionLog, given: Seller) -> Problem:
    """Pose the log under the estimator's own terms, with the ``given`` ones in their place."""
    problem = problem_of(log, learner.estimator.terms().overridden_by(given))
    scale = problem.seller.scale
    if scale and not scale.is_plain:
        learner.destination.check_scale(scale)
    if problem.time is None:
        problem = problem.noting([_RANDOM_SPLIT])
    return problem


class _Plan(NamedTuple):
    """How to learn floors, which choice to keep, whom to protect, and whether to fit again after scoring."""

    learner: Learner
    choose: ChoiceName
    protector: Protector | None
    refit: bool

    def protected(self, choices: dict[ChoiceName, Policy], problem: Problem) -> dict[ChoiceName, Policy]:
        return self.protector.protect(choices, problem) if self.protector else choices


def _learn_and_judge(
    log: AuctionLog, split: Split, plan: _Plan, setup: EvaluationOptions
) -> tuple[FitResult, Scenarios]:
    """Learn on the training auctions and judge on the others. Return the scenarios that were scored too."""
    step("Learning floors")
    estimator, destination = plan.learner.estimator, plan.learner.destination
    train = at_expected_level(split.train, DailyLevels.of(split.train))
    learned = learn(train, estimator, destination, setup.against)
    choices = plan.protected(learned.choices, train)
    policy = choices[plan.choose]

    shipped = policy
    if plan.refit:
        step("Fitting again on every auction")
        train = at_expected_level(split.parent.whole, setup.levels)
        shipped = plan.protected(learn_choices(train, estimator, destination, setup.against), train)[plan.choose]

    step("Scoring on the held-out auctions")
    test = split.test.noting([plan.protector.remark(shipped, train)]) if plan.protector else split.test
    # The best single floor is a benchmark, so it too must not have seen the held-out auctions.
    evaluation = evaluate(policy, test, replace(setup, constant=learned.constant, shipped=shipped))
    backtest = replace(judge(evaluation), choices=score_choices(evaluation, choices, plan.choose))

    parts = LogSplit(train=log.where(split.is_learned_from), test=log.where(lambda part: ~split.is_learned_from(part)))
    provenance = {
        "training": training_record(log if plan.refit else parts.train, log),
        "advice": advice_of(backtest, plan.refit),
        "profile": profile_of(evaluation),
    }
    methods = compare_methods(evaluation, learned.baselines)
    result = FitResult(shipped.model_copy(update=provenance), backtest, methods, split=parts)
    return result, evaluation.scenarios


def _screen_features(split: Split, estimator: ReserveEstimator) -> Split:
    """Keep a very wide log to the features that say something of prices in the training auctions."""
    if estimator.names_features():
        return split
    return split.with_features(informative_features(split.train))
