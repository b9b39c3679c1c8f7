"""Prebid.js and Prebid Server as places to send floors."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from floorwise.core.columns import BIDDER, fold
from floorwise.core.errors import InputError, Notice
from floorwise.core.prebid_fields import SERVER_FIELDS, SHARED_FIELDS
from floorwise.core.prices import round_down
from floorwise.core.shell import shell_word
from floorwise.exports.prebid.lint import Capacity, LintFinding, Program, lint_text
from floorwise.exports.target import Naming, Target
from floorwise.policy.arms import whole_percents
from floorwise.policy.destination import AMPLE_ROOM, Room
from floorwise.policy.policy import Policy
from floorwise.policy.prebid_file import Json
from floorwise.policy.rules import WILDCARD, RulesModel, RuleTable

_RULES_FOR_A_BROWSER = 1000  # about 50 kB, which every visitor downloads before the first auction
#: A file's keys are joined by the first of these that no value holds.
_DELIMITERS = "|^~;#"
#: The fields that mean one thing in the browser and another on a server.
_MEANINGS = {
    "adUnitCode": "In the browser, adUnitCode is the ad unit's code. On a server it is the gpid, or else the tag id.",
    "domain": (
        "In the browser, domain is the page's host name, www included. On a server it is the request's site.domain."
    ),
}


@dataclass(frozen=True)
class PrebidTarget(Target):
    """The fields that a Prebid program can see, its default limits, and whether it is Prebid.js."""

    reads_cpm: ClassVar[bool] = True
    fields: tuple[str, ...] = ()
    limits: Capacity = field(default_factory=Capacity)
    is_browser: bool = False

    def field_for(self, column: str, field_map: Mapping[str, str], custom: Collection[str] = ()) -> str | None:
        name = super().field_for(column, field_map) or column
        known = [*self.fields, *(name for name in custom if self.is_browser or name == BIDDER)]
        return next((field for field in known if fold(field) == fold(name)), None)

    def why_unseen(self, column: str, field: str) -> str:
        declared = (
            "If your page declares it in additionalSchemaFields, pass --custom-fields. " if self.is_browser else ""
        )
        if field == BIDDER and not self.is_browser:
            return (
                "Only the Java Prebid Server has the field 'bidder'. The Go server would ignore the whole file. If "
                "your host runs Java, pass --custom-fields bidder. Otherwise fit without --per-buyer."
            )
        return (
            f"{self.name} cannot see the field {field!r}, and would ignore the whole file. It sees "
            f"{', '.join(self.fields)}. "
            f"If the column is one of those, pass --field-map {shell_word(f'{column}=FIELD')}. "
            f"{declared}Otherwise fit a table without it, using --exclude or --fields."
        )

    def is_standard(self, column: str, field_map: Mapping[str, str], custom: Collection[str] = ()) -> bool:
        return self.field_for(column, field_map, custom) is not None

    def can_name(self, label: str) -> bool:
        return _DELIMITERS[0] not in label

    @property
    def room(self) -> Room:
        return Room(self.limits.fields or AMPLE_ROOM.fields, self.limits.rules or _RULES_FOR_A_BROWSER)

    @property
    def most_rules(self) -> int | None:
        return self.limits.rules

    def check_size(self, fields: int, rules: int) -> None:
        exceeded = next(self.limits.exceeded_by(fields, rules), None)
        if exceeded:
            what, count, most = exceeded
            raise InputError(
                "over-target-limit",
                f"{self.name} rejects a table with over {most} {what}, and this has {count:,}. "
                f"`floorwise fit --for {self.name}` keeps within its limits.",
            )

    def export(self, policy: Policy, naming: Naming) -> tuple[bytes, list[Notice]]:
        content, notices = super().export(policy, naming)
        source = policy.training and policy.training.log_format
        rules = self.named(policy, naming)
        fields = self._fields_used(rules)
        other_programs = ("prebid-server", "openrtb") if self.is_browser else ("prebid-js",)
        if source in other_programs:
            notices += [
                Notice(
                    "field-meaning",
                    f"These rules were learned from a {source} log, and may never match in {self.name}. {why}",
                )
                for field, why in _MEANINGS.items()
                if field in fields
            ]
        if self.is_browser:
            notices.append(
                Notice(
                    "replaces-ad-unit-floors",
                    "A fetched floors file replaces any floors set on the ad units themselves. They are not merged.",
                )
            )
        return content, notices

    def render(self, rules: RulesModel) -> tuple[str, list[Notice]]:
        """Write a bare data object in schema 2, which the browser and both servers read alike."""
        if rules.currency is None:
            raise InputError("missing-currency", "Prebid takes floors with no currency for dollars. Pass --currency.")
        weights, skip = whole_percents([table.share for table in rules.tables])
        document: Json = {
            "floorsSchemaVersion": 2,
            "floorProvider": "floorwise",
            "currency": rules.currency,
            **rules.extras,
        }
        if skip:
            document["skipRate"] = skip
        document["modelGroups"] = [
            {"modelVersion": table.name or "floorwise", "modelWeight": weight}
            | table.extras
            | self._group(table, rules)
            for table, weight in zip(rules.tables, weights, strict=True)
        ]
        text = json.dumps(document, indent=1, ensure_ascii=False) + "\n"

        findings = self.lint(text, "the file", rules.custom_fields)
        if too_large := next((finding for finding in findings if finding.code == "file-too-large"), None):
            raise InputError("over-target-limit", f"{too_large.message} Fit fewer rules with --max-rules.")
        notices = [Notice(finding.code, finding.message) for finding in findings]
        if "size" in self._fields_used(rules):
            notices.append(
                Notice(
                    "size-rules",
                    "Bidders see size rules unevenly. One that asks for a slot with several sizes is told the "
                    "wildcard floor, so it may not adjust to the rule that its bid then meets.",
                )
            )
        return text, notices

    def lint(self, text: str, name: str, custom: Collection[str]) -> list[LintFinding]:
        """Check a file's text."""
        return lint_text(text, name, Program(self.name, self.is_browser, self.fields, self.limits), custom)

    def _fields_used(self, rules: RulesModel) -> set[str | None]:
        return {self.field_for(name, rules.field_map) for table in rules.tables for name in table.used}

    def _group(self, table: RuleTable, rules: RulesModel) -> Json:
        """Return a table as one of the file's ``modelGroups``."""
        table = table.with_catch_all()
        # A field that no rule uses is kept only if the target knows it. Dropping it changes no rule's precedence.
        known = [field for field in table.fields if self.field_for(field, rules.field_map, rules.custom_fields)]
        kept = [at for at, field in enumerate(table.fields) if field in known or field in table.used]
        fields = self.need_fields([table.fields[at] for at in kept], rules.field_map, rules.custom_fields)
        self.check_size(len(fields), len(table.keys))

        delimiter = _choose_delimiter(table)
        values = {
            delimiter.join(key[at] for at in kept) or WILDCARD: round_down(floor) for key, floor in table.ranked()
        }
        # A group needs a field, so a single floor is written as a wildcard over one.
        schema = {"fields": fields or ["mediaType"], "delimiter": delimiter}
        return {"schema": schema, "values": values, "default": round_down(table.default)}


def _choose_delimiter(table: RuleTable) -> str:
    """Return a delimiter that none of the table's values holds, and refuse a value that Prebid could not match."""
    parts = {part for key in table.keys for part in key} - {WILDCARD}
    unused = [delimiter for delimiter in _DELIMITERS if not any(delimiter in part for part in parts)]
    delimiter = unused[0] if unused else _DELIMITERS[0]
    for part in sorted(parts):
        if delimiter in part or WILDCARD in part:
            raise InputError(
                "bad-floors", f"Prebid cannot match the value {part!r}, which holds | or *. Remove its rule."
            )
    return delimiter


BROWSER = PrebidTarget("prebid-js", SHARED_FIELDS, is_browser=True)
#: The limits are the tighter of Go's and Java's.
SERVER = PrebidTarget("prebid-server", SERVER_FIELDS, Capacity(fields=3, rules=100, size=63 * 1024))
