"""What columns are called, which differs by program, by style and by language."""

from __future__ import annotations

import re
from collections.abc import Sequence

from floorwise.core.callers import can_pass
from floorwise.core.columns import fold
from floorwise.core.errors import InputError
from floorwise.core.shell import shell_word

_PRICE = "(e?cpm|cpc|price|amount|value)?"
#: The whole heading of each role, once folded.
_WHOLE = {
    "auction-id": "(auction|request|bidrequest|lot|tender|auktion|subasta|asta|leilão)s?(id|no|number|ref|key|uuid)",
    "bid": f"{_PRICE}(bid|offer|quote|gebot|puja|oferta|offerta|offre|lance|入札額?|出价){_PRICE}",
    "bidder": "(bidder|dsp|seat|buyer|tenderer|bieter|postor|licitador|enchérisseur|offerente|入札者)(id|name|code)?",
    "floor": "(e?cpm|bid|price)?floor(price|e?cpm|micros)?|(ecpm|precio|preço)mínimo|(ecpm|prix)plancher|"
    "mindest(preis|ecpm)",
    "arm": "fwarm|arm|maxadunittest|keyvalues?(name)?|customcriteria|customtargeting",
    "network": "(ad)?(network|source)(name)?|bidder|buyer|demand(channel|partner)|yieldpartner|"
    "f[ou][ne]n?tedean[uú]ncios|sourcedannonces|anzeigenquelle|広告ソース",
    "calendar": "(year|quarter|month|week|weekday|dayofweek|hour|hourofday)(andyear|name)?|año|ano|année|jahr|anno|"
    "m[eê]se?|mois|monat|semana|semaine|woche|settimana|hora|heure|stunde|[年月週]|曜日",
}
#: A word that the heading of each of a report's sums has.
_WORD = {
    "requests": "requests|attempts|opportunities|solicitudes|solicitações|demandes|requêtes|anfragen|richieste|"
    "リクエスト|请求|запросы",
    "impressions": "impressions|impresiones|impressões|impressionen|impressioni|表示回数|展示|показы",
    "revenue": "revenue|earnings|ingresos|ganhos|receita|revenus|einnahmen|umsatz|entrate|収益|收入|доход",
}
#: Such a heading is that of a rate, or of only a part of the sum.
_RATE = re.compile(r"[%/]|(\b|_)(rate|ctr|per|por|par|pro|avg|average|e?cpm|rpm)(\b|_)(?!.*revenue)", re.IGNORECASE)
_PART = re.compile(
    "matched|filled|response|viewable|measurable|eligible|coincid|correspond|corrispond|überein|一致|匹配"
)
_ADMOBS_REVENUE = re.compile(
    "(estimated|est)earnings|(ingresos|ganhos)estimados|revenusestimés|geschätzteeinnahmen|entratestimate|推定収益額?"
)
_FAMILY = re.compile("adexchange|adserver|adsense|admobnetwork|yieldgroup|mediation|programmatic")
_STYLE = re.compile(r"^(row\.)?(dimension|column|metric)(values|attribute)?s?\.|\(.*\)|\.(\w*value)$|['’]", re.I)  # noqa: RUF001


def heading(name: str) -> str:
    """Return a heading without its style: ``Column.TOTAL_REVENUE`` and ``Total revenue ($)`` are the same."""
    return fold(_STYLE.sub("", name.strip()))


def suits(role: str, name: str) -> bool:
    """Return whether a column's name says that it has this role."""
    if role in _WHOLE:
        return bool(re.fullmatch(_WHOLE[role], heading(name)))
    is_the_sum = not (counts_a_part(name) or _RATE.search(_STYLE.sub("", name)))
    return is_the_sum and bool(re.search(_WORD[role], heading(name)))


def is_admobs_revenue(name: str) -> bool:
    """Return whether a heading is what AdMob calls its revenue, on its screens or in its API."""
    return bool(_ADMOBS_REVENUE.fullmatch(heading(name)))


def counts_a_part(name: str) -> bool:
    """Return whether a heading speaks of only some requests or impressions, such as those that were matched."""
    return bool(_PART.search(heading(name)))


def of_the_family(names: Sequence[str], requests: str) -> list[str]:
    """Keep the sums that count the same demand as these requests. Ad Manager has one set for each kind of demand."""

    def family(name: str) -> list[str]:
        return _FAMILY.findall(heading(name))

    alike = [name for name in names if family(name) == family(requests)]
    if alike or not family(requests):
        return alike or list(names)
    return [name for name in names if not family(name) and "total" not in heading(name)]


def which_one(source: str, option: str, names: Sequence[str]) -> InputError:
    """Return the question to ask where several columns could have a role, and would give different results."""
    listed = ", ".join(map(repr, names[:8]))
    if not can_pass(f"--{option}"):
        return InputError(
            "ambiguous-column", f"{source} has several columns that could be the {option}: {listed}. Keep one."
        )
    return InputError(
        "ambiguous-column",
        f"{source} has several columns that could be meant by --{option}: {listed}. Name the "
        f"right one, like --{option} {shell_word(names[0])}.",
    )
