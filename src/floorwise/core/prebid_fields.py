"""The fields that a rule can name."""

from __future__ import annotations

#: The fields that both Prebid.js and Prebid Server know.
SHARED_FIELDS = ("adUnitCode", "gptSlot", "domain", "mediaType", "size")

#: The fields that Prebid Server knows.
SERVER_FIELDS = (*SHARED_FIELDS, "siteDomain", "pubDomain", "bundle", "channel", "country", "deviceType")

#: These describe a bid and not its auction, so their rules apply to each bid.
BID_FIELDS = ("size", "mediaType")

#: Those, and other names for what is sold and where. A target with no fields of its own takes these for standard.
USUAL_FIELDS = (
    *SERVER_FIELDS,
    *(f"{name}{end}" for name in ("site", "publisher", "app", "adUnit", "placement", "category") for end in ("", "Id")),
    "device",
    "os",
    "browser",
    "platform",
    "format",
    "slot",
    "section",
    "surface",
    "region",
    "geo",
    "hour",
    "weekday",
)

#: These follow from an auction's time, in UTC, so any log with times has them.
CLOCK_FIELDS = ("hourOfDay", "dayOfWeek")

#: What the page's script knows of a slot, beyond Prebid's own fields and the clock.
PAGE_FIELDS = ("country", "deviceType", "browser", "refresh", "hasUserId")
LADDER_KEY = "fwLadder"
