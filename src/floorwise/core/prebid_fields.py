"""The fields that a rule can name."""

from __future__ import annotations

SHARED_FIELDS = ("adUnitCode", "gptSlot", "domain", "mediaType", "size")

SERVER_FIELDS = (*SHARED_FIELDS, "siteDomain", "pubDomain", "bundle", "channel", "country", "deviceType")

#: These describe a bid and not its auction, so their rules apply to each bid.
BID_FIELDS = ("size", "mediaType")
