"""A fit on one screen: the figures that matter most, and last the verdict and what to do next.

The screen is made of parts. The lifts, the choices and the ending are always shown. The others are taken in the order
of their ``Rank`` while they fit. A warning that does not fit is named by its code.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from pathlib import Path
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text

from floorwise.backtesting.results import Backtest
from floorwise.core.errors import Notice
from floorwise.core.words import Words, amount, counted, lift_text, period_text, price, unit
from floorwise.present import totals
from floorwise.present.show import (
    ADVICE,
    learned_in_words,
    lift_lines,
    print_fit_in_full,
    raise_only_line,
    refit_line,
    table_sizes_line,
)
from floorwise.present.terminal import (
    height,
    note_text,
    plain,
    print_notes,
    print_warnings,
    say,
    show,
    table_of,
    unsaid,
    warning_text,
)
from floorwise.totals.result import HistoryResult

if TYPE_CHECKING:
    from floorwise.fitting import FitResult

MOST_LINES = 25
_CHANGES_SHOWN = (10, 6, 3)  # of a report's floors: the first of these counts that fits


class Rank(IntEnum):
    """What gets room on the screen first."""

    ALWAYS = auto()
    FILES = auto()
    CAVEAT = auto()  # what holds the verdict back, or qualifies the lift
    OUTCOME = auto()
    WARNING = auto()
    BACKGROUND = auto()
    CHANGES = auto()
    NOTE = auto()


@dataclass(frozen=True, eq=False)
class Part:
    """Lines or tables that are shown whole or not at all. A warning or a note has its ``notice``."""

    rank: Rank
    content: Sequence[Text | Table]
    notice: Notice | None = None

    @classmethod
    def of(cls, rank: Rank, *lines: str) -> Part:
        """Return a part of plain lines."""
        return cls(rank, [plain(line) for line in lines])

    @property
    def height(self) -> int:
        """The lines that it takes."""
        return sum(map(height, self.content))


def print_summary(
    result: FitResult, saved: Path | None, written: Sequence[Path], next_step: str, lists_segments: bool
) -> None:
    """Print a fit in ``MOST_LINES`` lines. ``written`` are its files besides the model that was ``saved``."""
    scored = result.backtest
    ending = _ending(scored, next_step)
    figures = [*_figures(result, saved, lists_segments), *_choices(scored)]
    closing = [*_files(result, saved, written), *_notices(scored)]

    parts = _fitting([*figures, *closing], ending)
    if isinstance(scored, HistoryResult):
        for count in _CHANGES_SHOWN:
            changes = _changes(scored, count)
            parts = _fitting([*figures, changes, *closing], ending)
            if changes in parts:
                break

    for part in [*parts, _pointer(closing, parts), ending]:
        _print(part)


def print_in_full(
    result: FitResult, saved: Path | None, written: Sequence[Path], next_step: str, lists_segments: bool
) -> None:
    """Print all that the terminal has to say of a fit, with the same ending."""
    scored = result.backtest
    print_fit_in_full(result, saved, lists_segments)
    for part in [*_choices(scored), *_files(result, saved, written)]:
        _print(part)
    print_notes(scored.notes)
    print_warnings(scored.warnings, said=scored.why)
    _print(_ending(scored, next_step))


def print_example(result: FitResult) -> None:
    """Print a fit that has no files and no next step, with its warnings on standard output."""
    scored = result.backtest
    for part in [*_figures(result), *_choices(scored)]:
        _print(part)
    for notice in unsaid(scored.warnings, scored.why):
        show(warning_text(notice))
    say()
    for line in _verdict(scored):
        show(line)


def _print(part: Part) -> None:
    for item in part.content:
        show(item, stderr=part.notice is not None)


def _fitting(parts: list[Part], ending: Part) -> list[Part]:
    """Return the parts that fit on the screen above the pointer to the rest and the ``ending``, in their own order."""
    taken = [part for part in parts if part.rank is Rank.ALWAYS]
    for part in sorted(parts, key=lambda part: part.rank):
        if part in taken:
            continue
        tried = [*taken, part]
        if sum(own.height for own in [*tried, _pointer(parts, tried), ending]) <= MOST_LINES:
            taken = tried
    return [part for part in parts if part in taken]


def _pointer(parts: list[Part], shown: list[Part]) -> Part:
    """Return the sentence that says what ``--verbose`` adds, and names each warning that is not shown."""
    hidden = [(part.rank, part.notice.code) for part in parts if part.notice and part not in shown]
    codes = [code for rank, code in hidden if rank is not Rank.NOTE]
    note_count = len(hidden) - len(codes)

    names = ", ".join(dict.fromkeys(codes))
    more = []
    if codes:
        more.append(f"{counted(len(codes), 'more warning')} ({names})")
    if note_count:
        more.append(counted(note_count, "note"))
    rest = f"{', '.join(more)} and every figure" if more else "every figure"
    return Part(Rank.ALWAYS, [plain(f"Add --verbose for {rest}.", "yellow" if codes else "dim")])


def _words(scored: Backtest | HistoryResult) -> Words:
    return scored.detail.words if isinstance(scored, Backtest) else Words()


def _verdict(scored: Backtest | HistoryResult) -> list[Text]:
    advice = _words(scored).say(ADVICE[scored.verdict])
    return [plain(f"Verdict: {scored.verdict}. {advice}.", "bold"), plain(scored.why)]


def _ending(scored: Backtest | HistoryResult, next_step: str) -> Part:
    return Part(Rank.ALWAYS, [plain(""), *_verdict(scored), plain(f"Next: {next_step}", "bold")])


def _figures(result: FitResult, saved: Path | None = None, lists_segments: bool = False) -> Iterator[Part]:
    """Yield what was read, and what the floors come to."""
    scored = result.backtest
    if isinstance(scored, HistoryResult):
        yield Part.of(Rank.BACKGROUND, totals.read_line(scored))
        yield Part.of(Rank.ALWAYS, *totals.lift_lines(scored))
        return

    scope = scored.scope
    read = scored.detail.words.say(
        "Read {read:,} {auctions}, and learned {learned}.",
        read=scored.detail.audit.auctions,
        learned=learned_in_words(result),
    )
    held_out = f"Scored on {scope.test_auctions:,} of them{period_text(scope.first_time, scope.last_time)}."
    yield Part.of(Rank.BACKGROUND, read, held_out)
    yield Part.of(Rank.ALWAYS, *lift_lines(scored))
    for caveat in filter(None, [scored.aside, refit_line(result)]):
        yield Part.of(Rank.CAVEAT, caveat)
    yield Part.of(Rank.OUTCOME, *_outcome_lines(scored))
    if sizes := table_sizes_line(result):
        yield Part.of(Rank.BACKGROUND, sizes)
    if offer := raise_only_line(result, saved):
        yield Part.of(Rank.OUTCOME, offer)
    if lists_segments:
        yield _segments(scored)


def _segments(scored: Backtest) -> Part:
    """Return how many segments gain and lose. Only a whole interval counts, since the extremes are mostly luck."""
    segments = scored.breakdown.segments
    intervals = [segment.lift_interval for segment in segments if segment.lift_interval]
    gaining = sum(low > 0 for low, _ in intervals)
    losing = sum(high < 0 for _, high in intervals)
    condition = f", {scored.detail.broken_down.phrase}" if scored.scenarios else ""
    counts = f"a clear gain for {gaining:,} of {len(segments):,}, and a clear loss for {losing:,}"
    return Part.of(Rank.OUTCOME, f"By {scored.breakdown.segment_column}{condition}: {counts}.")


def _outcome_lines(scored: Backtest) -> Iterator[str]:
    """Yield the revenue, the sell rate and the gain in money, in the scenario that floors were learned from."""
    words = scored.detail.words
    scope = scored.scope
    case = scored.detail.guide
    prices_in = f" {unit(scope.currency, scope.price_unit)}" if scope.currency or scope.price_unit == "cpm" else ""
    if scored.scenarios:
        yield f"{case.phrase[0].upper()}{case.phrase[1:]}:"
    yield words.say(
        "{Revenue} per {auction}: {after}, from {before}. {Sell_rate}: {rate:.1%}, from {rate_before:.1%}.",
        after=price(case.revenue) + prices_in,
        before=price(case.baseline_revenue),
        rate=case.sell_rate,
        rate_before=scored.gain.baseline_sell_rate,
    )
    if case.monthly_gain is not None and scored.verdict != "keep":
        yield f"The gain is about {amount(case.monthly_gain, scope.currency)} a month."


def _choices(scored: Backtest | HistoryResult) -> Iterator[Part]:
    """Yield the table of the choices, if there are any."""
    if not scored.choices:
        return
    currency = scored.scope.currency if isinstance(scored, Backtest) else scored.currency
    rows = [
        [
            f"{choice.name} (chosen)" if choice.is_chosen else choice.name,
            "" if choice.lift is None else lift_text(choice.lift, choice.lift_interval),
            "" if choice.sell_rate is None else f"{choice.sell_rate:.1%}",
            "" if choice.monthly_gain is None else amount(choice.monthly_gain, currency),
        ]
        for choice in scored.choices
    ]
    header = ["--choose", "lift (95%)", _words(scored).sell_rate, "gain a month"]
    if all(choice.monthly_gain is None for choice in scored.choices):
        header, *rows = (row[:-1] for row in [header, *rows])

    lead_in = ""
    if isinstance(scored, Backtest) and scored.scenarios:
        lead_in = f"The choices, {scored.detail.guide.phrase}:"
    yield Part(Rank.ALWAYS, [plain(lead_in), table_of(header, rows)])


def _changes(scored: HistoryResult, most: int) -> Part:
    """Return the first of the floors that a report's owner should change."""
    header, *rows = totals.checklist_as_text(scored)
    if not rows:
        return Part(Rank.CHANGES, [])
    return Part(Rank.CHANGES, [plain(totals.changes_title(len(rows), most)), table_of(header, rows[:most])])


def _files(result: FitResult, saved: Path | None, written: Sequence[Path]) -> Iterator[Part]:
    sentences = []
    if saved:
        is_advised = result.backtest.verdict != "keep"
        sentences.append(f"Saved {saved}." if is_advised else f"Saved {saved}, marked as not advised.")
    if written:
        sentences.append(f"Wrote {', '.join(map(str, written))}.")
    if sentences:
        yield Part.of(Rank.FILES, " ".join(sentences))


def _notices(scored: Backtest | HistoryResult) -> Iterator[Part]:
    """Yield the notes, and the warnings other than the one that is the verdict's reason."""
    for notice in unsaid(scored.notes):
        yield Part(Rank.NOTE, [note_text(notice)], notice)
    for notice in unsaid(scored.warnings, scored.why):
        rank = Rank.CAVEAT if _may_limit_the_verdict(scored, notice) else Rank.WARNING
        yield Part(rank, [warning_text(notice)], notice)


def _may_limit_the_verdict(scored: Backtest | HistoryResult, warning: Notice) -> bool:
    if isinstance(scored, HistoryResult):  # which does not keep its findings
        return scored.verdict != "adopt"
    return any(own.code == warning.code and own.allows != "adopt" for own in scored.detail.findings)
