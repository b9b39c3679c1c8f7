"""Where floors can be sent, and what each place can see and hold."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from floorwise.core.columns import fold
from floorwise.core.errors import InputError, suggestion

SHARED_FIELDS = ("adUnitCode", "gptSlot", "domain", "mediaType", "size")
SERVER_FIELDS = (*SHARED_FIELDS, "siteDomain", "pubDomain", "bundle", "channel", "country", "deviceType")
#: These describe a bid and not its auction, so their rules apply to each bid.
BID_FIELDS = ("size", "mediaType")


@dataclass(frozen=True)
class Target:
    """A place's fields (None for any) and default limits. A server's are the tighter of Go's and Java's."""

    name: str
    fields: tuple[str, ...] | None = None
    max_fields: int | None = None
    max_rules: int | None = None
    max_bytes: int | None = None

    @property
    def is_prebid(self) -> bool:
        """Whether it reads a Prebid floors file."""
        return self.fields is not None

    def field_for(self, column: str, field_map: Mapping[str, str], custom: Collection[str] = ()) -> str | None:
        """Return what the target calls a column, or None if it cannot see it."""
        name = next((field for each, field in field_map.items() if fold(each) == fold(column)), column)
        if self.fields is None:
            return name
        known = [*self.fields, *(custom if self.name == "prebid-js" else ())]
        return next((field for field in known if fold(field) == fold(name)), None)

    def need_fields(
        self, columns: Iterable[str], field_map: Mapping[str, str], custom: Collection[str] = ()
    ) -> list[str]:
        """Return what the target calls each column, or say how to mend the first that it cannot see."""
        found = []
        for column in columns:
            field = self.field_for(column, field_map, custom)
            if field is None:
                declared = "If your page declares it in additionalSchemaFields, pass --custom-fields. "
                raise InputError(
                    "unknown-field",
                    f"{self.name} cannot see the field {field_map.get(column, column)!r}, and would ignore the whole "
                    f"file. It sees {', '.join(self.fields or ())}. If the column is one of those, pass --field-map "
                    f"{column}=FIELD. {declared * (self.name == 'prebid-js')}Otherwise fit without it: "
                    f"`floorwise fit --for {self.name}`.",
                )
            if field in found:
                raise InputError("bad-option", f"Two columns stand for the field {field!r}. Check --field-map.")
            found.append(field)
        return found

    def check_size(self, fields: int, rules: int) -> None:
        """Refuse a table that the target would reject."""
        for count, most, what in ((fields, self.max_fields, "fields"), (rules, self.max_rules, "rules")):
            if most is not None and count > most:
                raise InputError(
                    "over-target-limit",
                    f"{self.name} rejects a table with over {most} {what}, and this has {count:,}. "
                    f"`floorwise fit --for {self.name}` keeps within its limits.",
                )


TARGETS = {
    target.name: target
    for target in (
        Target("prebid-js", SHARED_FIELDS),
        Target("prebid-server", SERVER_FIELDS, max_fields=3, max_rules=100, max_bytes=100 * 1024),
        Target("csv"),
        Target("sql"),
    )
}


def target_named(name: str) -> Target:
    """Return a target."""
    if name not in TARGETS:
        raise InputError("bad-option", f"There is no target {name!r}. {suggestion(str(name), TARGETS)}")
    return TARGETS[name]


FieldMap = Mapping[str, str] | Iterable[str] | str | None


def as_field_map(given: FieldMap) -> dict[str, str]:
    """Read ``{"site": "domain"}``, ``"site=domain,slot=adUnitCode"`` or a list of such pairs."""
    if given is None or isinstance(given, Mapping):
        return dict(given or {})
    pairs = [pair.partition("=") for pair in as_names(given)]
    if not all(column.strip() and field.strip() for column, _, field in pairs):
        raise InputError("bad-option", f"--field-map is {given!r}. Write it like site=domain.")
    return {column.strip(): field.strip() for column, _, field in pairs}


def as_names(given: Iterable[str] | str | None) -> list[str]:
    """Read ``"a,b"`` or a list of names."""
    parts = given.split(",") if isinstance(given, str) else given or ()
    return [str(part).strip() for part in parts if str(part).strip()]
