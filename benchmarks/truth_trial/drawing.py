"""Drawing options together, so that every pair which may be combined soon is."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import combinations, count

import numpy as np

from benchmarks.truth_trial.case import KINDS, Case
from benchmarks.truth_trial.habits import speak_a_language
from benchmarks.truth_trial.options import ALWAYS, OPTIONS, REFUSED, cannot_share_a_table

Pair = frozenset[str]
_OPTIONS_IN_A_RUN = (8, 30)


def with_needs(names: Iterable[str]) -> set[str]:
    """Return these options, and those that they cannot be given without."""
    wanted = set(names)
    while missing := {need for name in wanted for need in OPTIONS[name].needs} - wanted:
        wanted |= missing
    return wanted


def may_be_combined(names: set[str], kind: str) -> bool:
    """Return whether a log of this kind can be fitted with all these options."""
    is_refused = any(pair <= names for pair in REFUSED) or cannot_share_a_table(names)
    return all(kind in OPTIONS[name].kinds for name in names) and not is_refused


def pairs_that_must_work() -> set[Pair]:
    """Return every pair of options that some kind of log takes together."""
    return {
        frozenset(pair)
        for pair in combinations(OPTIONS, 2)
        if any(may_be_combined(with_needs((*ALWAYS[kind], *pair)), kind) for kind in KINDS)
    }


def case_with(kind: str, names: Iterable[str], rng: np.random.Generator) -> Case:
    """Draw a market of this kind, and give it these options."""
    case = Case.drawn(kind, rng)
    case.flags = dict.fromkeys(sorted(map(str, with_needs((*ALWAYS[kind], *names)))))
    for name, option in OPTIONS.items():
        if name in case.flags:
            case.flags[name] = option.apply(case)
    speak_a_language(case)
    return case


def cases(seed: int) -> Iterator[Case]:
    """Yield cases of each kind in turn. Each takes the options that have met the fewest of its others so far."""
    met = Counter[Pair]()
    for number in count():
        rng = np.random.default_rng([seed, number])
        kind = KINDS[number % len(KINDS)] if number % 7 else KINDS[0]
        names = with_needs(ALWAYS[kind])
        size = rng.integers(*_OPTIONS_IN_A_RUN)
        while len(names) < size:
            choices = [with_needs((*names, name)) for name in rng.permutation(list(OPTIONS)) if name not in names]
            choices = [choice for choice in choices if may_be_combined(choice, kind)]
            if not choices:
                break

            def new_pairs(choice: set[str], names: set[str] = names) -> float:
                added = choice - names
                return sum(not met[frozenset((new, other))] for new in added for other in choice - {new}) / len(added)

            names = max(choices, key=new_pairs) if rng.random() < 0.8 else choices[0]
        met.update(map(frozenset, combinations(names, 2)))
        yield case_with(kind, names, rng)
