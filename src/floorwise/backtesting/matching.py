"""Whether a policy and a log belong together, and whether the policy has seen the log before."""

from __future__ import annotations

import json
from collections.abc import Iterator

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sides import SIDES
from floorwise.core.arrays import Floats, Keys, Sums, mix
from floorwise.core.callers import flag_of
from floorwise.core.columns import period
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.policy.policy import Policy
from floorwise.policy.provenance import Fingerprint, Training, bid_digest, bid_hashes, lowest_marks
from floorwise.policy.rules import RulesModel
from floorwise.read.log import AuctionLog, Input

SEEN_IN_TRAINING = "seen-in-training"
#: What a model and a log must agree on: the attribute of both, what it is called, and the codes' first word.
_TERMS = (
    ("auction", "auction type", "auction-type"),
    ("currency", "currency", "currency"),
    ("price_unit", "price unit", "price-unit"),
)
#: If the model has seen more than this share of a log, the message speaks of the whole log.
_NEARLY_ALL = 0.99
#: A log counts as seen only if it matches this many times as often as its own repeated bids would explain.
_CHANCE_FACTOR = 3
#: A further share of matches that is put down to chance where only bids are compared.
_CHANCE_OF_BIDS_ALONE = 0.02
#: The most that is ever put down to chance, without and with auction ids.
_MAX_CHANCE = 0.99
_MAX_CHANCE_WITH_IDS = 0.5
_MICROSECONDS_IN_A_SECOND = 10**6


def check_terms(policy: Policy, log: Input) -> list[Finding]:
    """Refuse a log of another auction type, currency or price unit. Return findings where only one side says."""
    findings = _check_file(policy.rules, log) if policy.rules else []
    if policy.side and policy.side != SIDES[log.audit.winner]:
        raise InputError(
            "auction-type-mismatch",
            f"These are {policy.side.words.say('{floors} for a {seller}')}, but {log.name} was read with "
            f"--winner {log.audit.winner}. Check that option.",
        )
    if policy.training is None:
        return findings
    if policy.training.rules and isinstance(log, AuctionLog) and log.mechanism:
        _check_reserve_on(policy.training.rules, log.mechanism)
    return findings + _check_training(policy.training, log)


def _check_training(training: Training, log: Input) -> list[Finding]:
    """Check the auction type, currency and unit that a model was fitted under against the log's."""
    findings = []
    for option, term, code in _TERMS:
        fitted = getattr(training, option)
        logged = getattr(log, option, None)
        flag = flag_of(option)
        if fitted and logged and fitted != logged:
            convert = ", convert with --rate," if option == "currency" else ""
            raise InputError(
                f"{code}-mismatch",
                f"The model's {term} is {fitted}, but that of {log.name} is {logged}. Check {flag}{convert} or fit a "
                "model on this log.",
            )
        if fitted != logged:
            template = (
                "Only the {who} states a {term} ({value}), so the two could not be checked against each other. Pass "
                "{flag} when fitting and when scoring."
            )
            values = {"who": "model" if fitted else "log", "term": term, "value": fitted or logged, "flag": flag}
            findings.append(Finding(f"{code}-unstated", template, values, allows="keep"))
    return findings


def _check_file(rules: RulesModel, log: Input) -> list[Finding]:
    """Check a floors file's currency and unit against the log's."""
    findings = [Finding("floors-file", "{note}", {"note": note}) for note in rules.notes]
    if rules.currency and log.currency is None:
        template = "The {floors} are in {currency}, and the log may not be. Pass its --currency."
        findings.append(Finding("currency-unstated", template, {"currency": rules.currency}, allows="keep"))
    if rules.price_unit and log.price_unit is None:
        template = "The unit of the {floors} is {unit}, and that of the log may not be. Pass its --price-unit."
        findings.append(Finding("price-unit-unstated", template, {"unit": rules.price_unit}, allows="keep"))
    elif rules.price_unit not in (None, log.price_unit):
        raise InputError(
            "price-unit-mismatch",
            f"The floors' unit is {rules.price_unit}, and that of {log.name} is {log.price_unit}. Check --price-unit.",
        )
    return findings


def digest_of(log: AuctionLog) -> str:
    """Hash all the log's bids together."""
    # Digests add up modulo 2^64, so the result does not depend on how the log is parted.
    digests = log.dataset.map(lambda part: int(bid_digest(*_highest_two(part)), 16))
    return f"{sum(digests) % 2**64:016x}"


def training_record(train: AuctionLog, source: AuctionLog) -> Training:
    """Return what a model remembers of the auctions that it was fitted on, and of the log that they came from."""
    count, ends = train.extent()
    first_time, last_time = period(ends)
    marks = np.concatenate(train.dataset.map(lambda part: lowest_marks(_marks(part)[0])))
    return Training(
        auction=source.need_mechanism().name,
        mechanism=json.loads(json.dumps(source.need_mechanism().options, default=str)),
        log_format=source.audit.format,
        spelling=source.terms.spelling,
        currency=source.currency,
        price_unit=source.price_unit,
        auctions=count,
        first_time=first_time,
        last_time=last_time,
        fingerprint=Fingerprint.of(marks, digest_of(source)),
    )


def seen_before(policy: Policy, log: AuctionLog) -> Iterator[Finding]:
    """Yield a finding if the policy was fitted on some of these auctions, or may have been."""
    if policy.training is None:
        return
    share = _share_seen(policy.training.fingerprint, log)
    if share is None and _overlaps(policy.training, log):
        cause = "This log falls within the model's training period, and is too small to tell from its training data"
    elif share is not None and share > _chance_matches(log, bids_alone=False):
        cause = (
            "The model was fitted on these {auctions}"
            if share > _NEARLY_ALL
            else "The model was fitted on some of these {auctions}"
        )
    else:
        return
    yield Finding(SEEN_IN_TRAINING, cause + ", so this lift flatters it. Backtest on later {auctions}.", allows="keep")


def _share_seen(known: Fingerprint, log: AuctionLog) -> float | None:
    """Return the share of the log's auctions that were trained on, or None if the fingerprint cannot tell for any."""
    if digest_of(log) == known.digest:
        return 1.0

    def count_overlap(part: Auctions) -> Sums:
        in_full, by_bids = _marks(part)
        return {"in_full": np.array(known.overlap(in_full)), "by_bids": np.array(known.overlap(by_bids))}

    sums = log.dataset.total(count_overlap)
    seen, testable = sums["in_full"]
    seen_by_bids, testable_by_bids = sums["by_bids"]
    if seen_by_bids and seen_by_bids / testable_by_bids > _chance_matches(log, bids_alone=True):
        return float(seen_by_bids / testable_by_bids)
    return float(seen / testable) if testable else None


def _overlaps(training: Training, log: AuctionLog) -> bool:
    first, last = period(log.time)
    if not (first and last and training.first_time and training.last_time):
        return False
    return first <= training.last_time and last >= training.first_time


def _highest_two(part: Auctions) -> tuple[Floats, Floats]:
    """Return the bids that a fingerprint is made of, which are the same whichever bid wins."""
    bids = part.bids.distinct.by_amount
    return bids.top, bids.second


def _marks(part: Auctions) -> tuple[Keys, Keys]:
    """Hash each auction that had a bid: with its id and time, and by its bids alone, which is all an estimator sees."""
    top, second = _highest_two(part)
    plain = full = bid_hashes(top, second)
    if part.id_hash is not None:
        full = mix(full, part.id_hash)
    if part.time is not None:
        full = mix(full, (part.timestamps // _MICROSECONDS_IN_A_SECOND).view(np.uint64))
    return full[top > 0], plain[top > 0]


def _chance_matches(log: AuctionLog, *, bids_alone: bool) -> float:
    """Return the share of marks that an unrelated log could match, since round bids repeat."""
    if not bids_alone and log.time is not None:
        return 0.0  # marks that include a time do not repeat

    # As one complex number, each pair of a top and a second bid can be counted by ``unique``.
    has_bid = log.top > 0
    _, counts = np.unique(log.top[has_bid] + 1j * log.second[has_bid], return_counts=True)
    if not len(counts):
        return 0.0

    share_repeated = float(counts[counts > 1].sum() / counts.sum())
    if bids_alone:
        return min(_CHANCE_FACTOR * share_repeated + _CHANCE_OF_BIDS_ALONE, _MAX_CHANCE)
    if log.auctions.id_hash is None:
        return min(_CHANCE_FACTOR * share_repeated, _MAX_CHANCE)
    # Two logs may number their auctions alike. A match then needs the two with the same id to have the same bids.
    collision_rate = float((counts * (counts - 1)).sum() / counts.sum() ** 2)
    return min(_CHANCE_FACTOR * collision_rate, _MAX_CHANCE_WITH_IDS)


def _check_reserve_on(fitted_under: Mechanism, scored_under: Mechanism) -> None:
    """Refuse to score floors on ads' bids as floors on their scores, or the other way round."""
    fitted = fitted_under.options.get("reserve_on")
    scored = scored_under.options.get("reserve_on")
    if fitted and scored and fitted != scored:
        raise InputError(
            "auction-type-mismatch",
            f"These floors apply to the {fitted}, not the {scored}. Pass --reserve-on {fitted}.",
        )
