"""The kinds of auction that ``--auction`` can name, and the options that each accepts."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, cast, get_type_hints

from pydantic import BeforeValidator, ConfigDict, Field, InstanceOf, create_model
from pydantic.fields import FieldInfo

from floorwise.auction.ascending import Ascending, PricesAlone
from floorwise.auction.buyer_rules import BUYER_RULES
from floorwise.auction.first_price import FirstPrice
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.position import Position
from floorwise.auction.procurement import Procurement
from floorwise.auction.second_price import SecondPrice
from floorwise.auction.sides import Winner
from floorwise.core.callers import flag_of
from floorwise.core.errors import InputError

MECHANISMS: dict[str, type[Mechanism]] = {kind.name: kind for kind in (SecondPrice, FirstPrice, Position, Ascending)}
#: What a log is checked against while its rules are unknown. Every sealed sale agrees with it on who wins.
PLAIN_SALE = SecondPrice()
#: Values that are true of every auction that lacks the option, and so are never refused.
_NEUTRAL = {"winner": "highest", "increment": 0.0, "rivals": "hidden"}


def _check_known(auction: Any) -> Any:
    if not (isinstance(auction, Mechanism) or auction in list(MECHANISMS)):
        raise ValueError(f"it should be one of {', '.join(MECHANISMS)}")
    return auction


def _declared_options() -> dict[str, Any]:
    """Return the type of each option of any mechanism, annotated with its checks and its description."""
    *others, last = MECHANISMS
    options: dict[str, Any] = {
        "auction": Annotated[
            InstanceOf[Mechanism] | str,
            BeforeValidator(_check_known),
            Field(description=f"{', '.join(others)} or {last}. Never guessed."),
        ],
        "winner": Annotated[Winner, Field(description="highest (the default), or lowest for a buyer's tenders.")],
    }
    kinds: list[type[Mechanism]] = [*MECHANISMS.values(), Procurement]
    for kind in kinds:
        hints = get_type_hints(kind, include_extras=True)
        options |= {option.name: hints[option.name] for option in fields(kind) if option.name != "sale"}
    return options


_OPTIONS: dict[str, Any] = {
    name: (hint | None, Field(None, description=FieldInfo.from_annotation(hint).description))
    for name, hint in _declared_options().items()
}
#: Checks the value of every option that states an auction's rules.
RuleOptions = create_model("RuleOptions", __config__=ConfigDict(extra="forbid", allow_inf_nan=False), **_OPTIONS)


def mechanism_of(options: Mapping[str, Any]) -> Mechanism | None:
    """Return the rules that these options state, or None if they name no auction.

    An option that the mechanism does not declare is refused, since it would be ignored.
    """
    # Each step takes its own options out of ``given``, so that those which nothing takes are left.
    given = {name: value for name, value in options.items() if value is not None and value != _NEUTRAL.get(name)}
    auction = given.pop("auction", None)
    mechanism = auction
    if isinstance(auction, str):
        kind = MECHANISMS[auction]
        own = {name: given.pop(name) for name in _option_names(kind) if name in given}
        mechanism = kind(**own)
    if given.pop("winner", None):
        mechanism = Procurement.priced_as(mechanism, given.pop("lower_limit", None), given.pop("limit_moves", None))

    if given:
        name = next(iter(given))
        flag = flag_of(name)
        raise InputError("bad-option", f"{flag} needs {_options_that_allow(name)}. Pass that, or leave the option out.")
    return mechanism


def rule_options(auction: str | None, winner: str) -> list[str]:
    """Return the options that state further rules of this kind of auction."""
    kinds = [MECHANISMS[auction]] if auction else []
    if winner == "lowest":
        kinds.append(Procurement)
    return [name for kind in kinds for name in _option_names(kind)]


def _option_names(kind: type[Mechanism]) -> list[str]:
    return [option.name for option in fields(kind)]


def _options_that_allow(option: str) -> str:
    names = [name for name, kind in MECHANISMS.items() if option in _option_names(kind)]
    return f"--auction {' or '.join(names)}" if names else "--winner lowest"


def stored_mechanism(name: str, options: Mapping[str, Any]) -> Mechanism | None:
    """Return the rules that a model file records, or None if they came from a mechanism that is not listed here."""
    return mechanism_of({**options, "auction": name}) if name in MECHANISMS else None


def with_buyer_rule(mechanism: Mechanism, rule: str) -> Mechanism:
    """Return the mechanism with a reserve for each bidder, which apply by the rule ``lazy`` or ``eager``."""
    if rule not in BUYER_RULES:
        raise InputError("bad-option", f"--per-buyer is {rule!r}. Choose lazy or eager.")
    auction = mechanism.name if mechanism.name in MECHANISMS else mechanism
    return cast(Mechanism, mechanism_of({**mechanism.options, "auction": auction, "per_buyer": rule}))


def remembering(mechanism: Mechanism, fitted_under: Mechanism | None) -> Mechanism:
    """Return a log's rules with the buyers' rule that a model was fitted under, unless the log states its own."""
    rule = fitted_under.options.get("per_buyer") if fitted_under else None
    return with_buyer_rule(mechanism, rule) if rule and not mechanism.buyer_rule else mechanism


def for_prices_alone(mechanism: Mechanism | None) -> Mechanism | None:
    """Return the rules under which a log of just the prices paid can be read, if there are any."""
    if isinstance(mechanism, SecondPrice) and not mechanism.buyer_rule:
        return PricesAlone(mechanism.increment)
    return None
