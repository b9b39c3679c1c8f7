"""``floorwise serve``: the live floors file for pages and servers, and a collector of auction events."""
