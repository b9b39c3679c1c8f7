// floorwise's script for a page that runs Prebid.js with its priceFloors module. Load it before any auction.
// It fetches the floors, tells the ad server which arm each slot ran in, and posts each auction to the collector.
// To add what the browser does not know, set window.floorwise = { country: "de", deviceType: "phone" }.
(() => {
  const home = new URL(".", document.currentScript.src);
  const pbjs = (window.pbjs = window.pbjs || {});
  const googletag = (window.googletag = window.googletag || {});
  const shape = SHAPE_OF_AN_EVENT;

  // Only the fields in the shape leave the page.
  const kept = (value, form) => {
    if (form === 1) return typeof value === "object" ? undefined : value;
    if (Array.isArray(form)) return Array.isArray(value) ? value.map((each) => kept(each, form[0])) : undefined;
    return value ? Object.fromEntries(Object.keys(form).map((key) => [key, kept(value[key], form[key])])) : undefined;
  };

  const only = (event, codes) => {
    const own = (bids) => (bids || []).filter((bid) => codes.includes(bid.adUnitCode));
    const bidderRequests = (event.bidderRequests || []).map((request) => ({ bids: own(request.bids) }));
    const bids = { bidsReceived: own(event.bidsReceived), bidsRejected: own(event.bidsRejected) };
    return { ...event, ...bids, adUnitCodes: codes, bidderRequests };
  };

  // A beacon outlives the page, but the browser takes only 64 KiB of them at a time.
  const post = (event) => {
    const body = new Blob([JSON.stringify(event)], { type: "text/plain" });
    const codes = event.adUnitCodes || [];
    if (body.size > LARGEST_POST && codes.length > 1) {
      const half = codes.length >> 1;
      [codes.slice(0, half), codes.slice(half)].forEach((some) => post(only(event, some)));
    } else if (!navigator.sendBeacon(new URL("events", home), body)) {
      fetch(new URL("events", home), { method: "POST", body, mode: "no-cors" }).catch(() => {});
    }
  };

  const armOf = (floors) => {
    if (!floors || floors.location === "noData") return "notfloored";
    if (floors.skipped) return floors.skippedReason === "random" ? "control" : "notfloored";
    return (floors.modelVersion || "unnamed").toLowerCase().replace(/[^a-z0-9_.-]/g, "").slice(0, 40);
  };

  const markSlots = (event) => {
    const asked = (event.bidderRequests || []).flatMap((request) => request.bids || []);
    (googletag.cmd = googletag.cmd || []).push(() => {
      for (const slot of googletag.pubads().getSlots()) {
        const bid = asked.find((each) => [slot.getSlotElementId(), slot.getAdUnitPath()].includes(each.adUnitCode));
        if (bid) slot.setTargeting("fw_arm", armOf(bid.floorData));
      }
    });
  };

  (pbjs.que = pbjs.que || []).push(() => {
    const own = window.pbjs.getConfig("floors") || {};
    const fields = Object.fromEntries(["country", "deviceType"].map((name) => [name, () => window.floorwise?.[name]]));
    window.pbjs.setConfig({
      floors: {
        auctionDelay: 200,
        endpoint: { url: new URL("floors.json", home).href },
        ...own,
        additionalSchemaFields: { ...fields, ...own.additionalSchemaFields },
      },
    });
    window.pbjs.onEvent("auctionEnd", (event) => {
      markSlots(event);
      post(kept({ ...event, domain: location.hostname, ...window.floorwise }, shape));
    });
  });
})();
