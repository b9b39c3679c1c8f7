"""Whether a policy and a log belong together, and whether the policy has seen the log before."""

from __future__ import annotations

import json

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Keys, mix
from floorwise.core.columns import period
from floorwise.core.errors import InputError, Notice
from floorwise.policy.policy import Policy
from floorwise.policy.provenance import Fingerprint, Training, bid_digest, bid_hashes, lowest_marks
from floorwise.policy.rules import RulesModel
from floorwise.read.log import AuctionLog


def check_terms(policy: Policy, log: AuctionLog) -> list[Notice]:
    """Refuse a log of another auction type, currency or price unit. Warn where only one side says."""
    notices = _check_file(policy.model, log) if isinstance(policy.model, RulesModel) else []
    has_ceilings = policy.limits.lowest_wins or (isinstance(policy.model, RulesModel) and policy.model.main.is_ceiling)
    if (has_ceilings or policy.training) and bool(has_ceilings) != log.is_tender:
        raise InputError(
            "auction-type-mismatch",
            f"These are {'ceilings for a buyer' if has_ceilings else 'floors for a seller'}, but {log.name} was "
            f"read with --winner {log.audit.winner}. Check that option.",
        )
    fitted_on, read_on = (
        (policy.training.mechanism if policy.training else {}).get("reserve_on"),
        log.mechanism and log.mechanism.options.get("reserve_on"),
    )
    if fitted_on and read_on and fitted_on != read_on:
        raise InputError(
            "auction-type-mismatch",
            f"These floors apply to the {fitted_on}, not the {read_on}. Pass --reserve-on {fitted_on}.",
        )
    for option in ("auction", "currency", "price_unit") if policy.training else ():
        fitted, found, words = getattr(policy.training, option), getattr(log, option), option.replace("_", " ")
        words = "auction type" if option == "auction" else words
        flag = f"--{option.replace('_', '-')}"
        if fitted and found and fitted != found:
            raise InputError(
                f"{words.replace(' ', '-')}-mismatch",
                f"The model's {words} is {fitted}, but that of {log.name} is {found}. Check {flag}"
                f"{', convert with --rate,' if option == 'currency' else ''} or fit a model on this log.",
            )
        if fitted != found:
            notices.append(
                Notice(
                    f"{words.replace(' ', '-')}-unstated",
                    f"Only the {'model' if fitted else 'log'} states a {words} ({fitted or found}), so the two "
                    f"could not be checked against each other. Pass {flag} when fitting and when scoring.",
                )
            )
    return notices


def _check_file(rules: RulesModel, log: AuctionLog) -> list[Notice]:
    """Check a floors file's currency against the log's."""
    notices = [Notice("floors-file", note) for note in rules.notes]
    if rules.currency and log.currency is None:
        notices.append(Notice("currency-unstated", f"The floors are in {rules.currency}. Pass the log's --currency."))
    elif rules.currency not in (None, log.currency, *log.terms.rates):
        raise InputError(
            "currency-mismatch",
            f"The floors are in {rules.currency}, and {log.name} is in {log.currency}. Pass --currency "
            f"{log.currency} --rate {rules.currency}=<its worth in {log.currency}>.",
        )
    return notices


def digest_of(log: AuctionLog) -> str:
    """Hash all the log's bids together."""
    return f"{sum(log.dataset.map(lambda part: int(bid_digest(part.bids.top, part.bids.second), 16))) % 2**64:016x}"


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


def seen_before(policy: Policy, log: AuctionLog) -> Notice | None:
    """Return a warning if the policy was fitted on some of these auctions, or may have been."""
    training = policy.training
    if training is None:
        return None
    known = training.fingerprint
    seen, testable = log.dataset.total(lambda part: {"marks": np.array([*map(known.overlap, _marks(part))])})["marks"].T
    by_bids_alone = seen[1] > 0 and seen[1] / testable[1] > _chance_matches(log, False)
    share = (
        1.0
        if digest_of(log) == known.digest
        else seen[1] / testable[1]
        if by_bids_alone
        else seen[0] / testable[0]
        if testable[0]
        else None
    )
    if share is None:
        first, last = period(log.time)
        if not (first and last and training.first_time and training.last_time):
            return None
        if first > training.last_time or last < training.first_time:
            return None
        cause = "This log falls within the model's training period, and is too small to tell from its training data"
    elif share > _chance_matches(log, True):
        cause = f"The model was fitted on {'these' if share > 0.99 else 'some of these'} auctions"
    else:
        return None
    return Notice("seen-in-training", f"{cause}, so this lift flatters it. Backtest on later auctions.")


def _marks(part: Auctions) -> tuple[Keys, Keys]:
    """Hash each auction that had a bid: with its id and time, and by its bids alone, which is all an estimator sees."""
    top = part.bids.top
    plain = full = bid_hashes(top, part.bids.second)
    if part.id_hash is not None:
        full = mix(full, part.id_hash)
    if part.time is not None:
        full = mix(full, (part.ticks // 10**6).view(np.uint64))
    return full[top > 0], plain[top > 0]


def _chance_matches(log: AuctionLog, in_full: bool) -> float:
    """Return a share of marks that an unrelated log could match: without times, round bids repeat."""
    if in_full and log.time is not None:
        return 0.0
    bid = log.top > 0
    _, counts = np.unique(log.top[bid] + 1j * log.second[bid], return_counts=True)
    if not len(counts):
        return 0.0
    if log.auctions.id_hash is None or not in_full:
        return min(3 * float(counts[counts > 1].sum() / counts.sum()) + 0.02 * (not in_full), 0.99)
    return min(3 * float((counts * (counts - 1)).sum() / counts.sum() ** 2), 0.5)
