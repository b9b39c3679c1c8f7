// floorwise's script for a page that runs Prebid.js with its priceFloors module. Load it with `async`.
// It draws each auction's arm, gives that arm's floors to Prebid, the ad server and Amazon's tag, and posts the auction to
// the collector. To add what the browser does not know, set window.floorwise = { country: "de" }.
(() => {
  const { shape, largestPost, customFields, patience, sample } = SETTINGS_OF_THE_SERVER;
  const home = new URL(".", document.currentScript.src);
  const pbjs = (window.pbjs = window.pbjs || {});
  const googletag = (window.googletag = window.googletag || {});
  const PREBID_FIELDS = ["adUnitCode", "gptSlot", "domain", "mediaType", "size"];
  const CONTROL = "(control)";
  const NOT_FLOORED = "(not floored)";
  const SHARED_DRAW_MS = 2000; // within which requests to Prebid and Amazon count as one auction
  const MOST_REFRESHES = 5; // later refreshes of a slot get this number too
  const isSampled = Math.random() < sample;

  // The floors

  let file;
  let hasWaited = false;
  const fetched = fetch(new URL("floors.json", home))
    .then((reply) => reply.json())
    .then((data) => {
      if (data.modelGroups[0].modelVersion !== NOT_FLOORED) file = data;
    })
    .catch(() => {});
  const timeout = () => new Promise((resolve) => setTimeout(resolve, patience));
  // The first auction waits for the floors, but never longer than `patience`, and no later one waits at all.
  let waiting;
  const whenReady = (work) => {
    if (file || hasWaited) return work();
    waiting ??= Promise.race([fetched, timeout()]).then(() => {
      hasWaited = true;
    });
    return waiting.then(work);
  };

  // The control is a group with no floor, and not a skipped auction, so that the page's own floorMin holds in it.
  const drawGroup = () => {
    const groups = file.modelGroups;
    if (100 * Math.random() < (file.skipRate || 0)) {
      return { modelVersion: CONTROL, schema: { fields: ["adUnitCode"] }, values: { "*": 0 } };
    }
    let left = Math.random() * groups.reduce((sum, group) => sum + group.modelWeight, 0);
    for (const group of groups) {
      left -= group.modelWeight;
      if (left < 0) return group;
    }
    return groups[0];
  };

  // Prebid and Amazon are asked at about the same time, and share one draw.
  let draw;
  const groupFor = (asker) => {
    if (!draw || draw.askers.has(asker) || Date.now() - draw.time > SHARED_DRAW_MS) {
      draw = { group: drawGroup(), time: Date.now(), askers: new Set() };
    }
    draw.askers.add(asker);
    return draw.group;
  };

  // The fields

  const refreshes = {};
  const pageFunctions = {};
  const agent = navigator.userAgent;
  // The first match counts, since most browsers also call themselves Chrome or Safari.
  const BROWSERS = {
    edge: /Edg/,
    opera: /OPR/,
    samsung: /Samsung/,
    firefox: /Firefox|FxiOS/,
    chrome: /Chrome|CriOS/,
    safari: /Safari/,
  };
  const builtIn = {
    hourOfDay: () => new Date().getUTCHours(),
    dayOfWeek: () => ["sun", "mon", "tue", "wed", "thu", "fri", "sat"][new Date().getUTCDay()],
    browser: () => Object.keys(BROWSERS).find((name) => BROWSERS[name].test(agent)) || "other",
    deviceType: () => {
      if (/iPad|Tablet|Android(?!.*Mobi)/.test(agent)) return "tablet";
      return /Mobi/.test(agent) ? "phone" : "desktop";
    },
    refresh: (bid) => Math.min((refreshes[bid.adUnitCode] || 0) + 1, MOST_REFRESHES),
    hasUserId: (bid) => (pbjs.getUserIdsAsEids?.() || bid.userIdAsEids || []).length > 0,
  };

  // A value is always text, since Prebid drops every bid of an auction in which a field gives a number.
  const valueOf = (name, bid, response = {}) => {
    try {
      const fromPage = pageFunctions[name] ? pageFunctions[name](bid, response) : window.floorwise?.[name];
      const value = fromPage ?? builtIn[name]?.(bid);
      return value === undefined || value === null || value === "" ? undefined : String(value);
    } catch {
      return undefined;
    }
  };

  const slotsOf = (code) => {
    const custom = pbjs.getConfig?.("customGptSlotMatching") || window.floorwise?.customSlotMatching;
    const slots = googletag.pubads?.().getSlots?.() || [];
    const isNamed = (slot) => [slot.getSlotElementId(), slot.getAdUnitPath()].includes(code);
    return slots.filter((slot) => isNamed(slot) || custom?.(slot)?.(code));
  };

  const hostOf = (url) => (url && URL.canParse?.(url) !== false ? new URL(url).hostname : location.hostname);

  // What Prebid matches a slot on. Where one of its bids says so, that is taken.
  const fieldsOf = (bid, url, matched = {}) => {
    const server = bid.ortb2Imp?.ext?.data?.adserver;
    const gptSlot = server?.name === "gam" ? server.adslot : slotsOf(bid.adUnitCode)[0]?.getAdUnitPath();
    const fields = { adUnitCode: bid.adUnitCode, gptSlot, domain: hostOf(url) };
    for (const name of new Set([...Object.keys(builtIn), "country", ...customFields])) {
      fields[name] = valueOf(name, bid);
    }
    for (const [name, value] of Object.entries(matched)) {
      const field = name.replace(/^fw_/, "");
      const differs = field in fields && value.toLowerCase() !== fields[field]?.toLowerCase();
      if (differs) fields[field] = value === "*" ? undefined : value;
    }
    return fields;
  };

  // The rule with the fewest wildcards wins, and of those the one that is exact furthest to the left.
  const floorOf = (group, fields) => {
    let keys = [[]];
    for (const name of group.schema.fields) {
      const parts = [fields[name]?.toLowerCase(), "*"].filter(Boolean);
      keys = keys.flatMap((key) => parts.map((part) => [...key, part]));
    }
    const wildcards = (key) => key.filter((part) => part === "*").length;
    keys.sort((a, b) => wildcards(a) - wildcards(b));
    const floors = keys.map((key) => group.values[key.join(group.schema.delimiter || "|")]);
    return floors.find((floor) => typeof floor === "number") ?? group.default ?? 0;
  };

  // Prebid

  // This is done before every auction, since each setConfig by the page replaces the whole configuration. Our fields get
  // names of their own, since Prebid keeps only the first function that it is given for a name.
  const giveToPrebid = () => {
    // The first four settings are named only to leave them out of `own`.
    const config = pbjs.getConfig("floors") || {};
    const { endpoint, data, skipRate, auctionDelay, additionalSchemaFields = {}, ...own } = config;
    for (const [name, work] of Object.entries(additionalSchemaFields)) {
      if (!name.startsWith("fw_")) pageFunctions[name] ??= work;
    }
    if (!file) return;

    const group = JSON.parse(JSON.stringify(groupFor("prebid")));
    const ours = group.schema.fields.filter((name) => !PREBID_FIELDS.includes(name));
    const functions = ours.map((name) => [`fw_${name}`, (bid, response) => valueOf(name, bid || response, response)]);
    group.schema.fields = group.schema.fields.map((name) => (ours.includes(name) ? `fw_${name}` : name));
    pbjs.setConfig({
      floors: {
        ...own,
        additionalSchemaFields: { ...additionalSchemaFields, ...Object.fromEntries(functions) },
        data: { ...file, skipRate: 0, modelGroups: [{ ...group, modelWeight: 100, skipRate: 0 }] },
      },
    });
    keepCacheWithinArms();
  };

  // A cached bid may be used again only in the arm that it was made in.
  const armOfAuction = {};
  const armOfSlot = {};
  let cacheFilter;
  const keepCacheWithinArms = () => {
    const theirs = pbjs.getConfig("bidCacheFilterFunction");
    if (!pbjs.getConfig("useBidCache") || (theirs && theirs === cacheFilter)) return;
    cacheFilter = (bid) => armOfAuction[bid.auctionId] === armOfSlot[bid.adUnitCode] && (!theirs || theirs(bid));
    pbjs.setConfig({ bidCacheFilterFunction: cacheFilter });
  };

  // The ad server reports only values that were defined beforehand, so it gets an arm's role and not its name.
  const roleOf = (name) => {
    if (!name || name === NOT_FLOORED) return "notfloored";
    if (name === CONTROL) return "control";
    const multiple = /^candidate-x([\d.]+)-/.exec(name)?.[1];
    if (multiple) return multiple < 1 ? "lower" : "higher";
    return name.startsWith("candidate") ? "candidate" : "current";
  };

  const setTargeting = (code, targeting) =>
    (googletag.cmd = googletag.cmd || []).push(() => {
      for (const slot of slotsOf(code)) {
        if (slot.setConfig && slot.getConfig) slot.setConfig({ targeting });
        else Object.entries(targeting).forEach(([key, value]) => slot.setTargeting(key, value));
      }
    });

  // Tell the ad server which arm a slot ran in, and with a ladder of prices, under which floor.
  const tellAdServer = (code, arm, fields) => {
    const group = file?.modelGroups.find((each) => each.modelVersion === arm);
    const isOurs = group || arm === CONTROL;
    const targeting = { fw_arm: roleOf(isOurs ? arm : undefined) };
    if (file?.fwLadder) targeting.fw_floor = (group ? floorOf(group, fields) : 0).toFixed(2);
    setTargeting(code, targeting);
  };

  const onAuctionEnd = (event) => {
    const url = event.bidderRequests?.[0]?.refererInfo?.topmostLocation;
    const requests = (event.bidderRequests || []).flatMap((request) => request.bids || []);
    const requestOfSlot = new Map(requests.map((request) => [request.adUnitCode, request]));
    const bids = [...(event.bidsReceived || []), ...(event.bidsRejected || [])];

    const slots = [];
    for (const [code, request] of requestOfSlot) {
      const flooredBid = bids.find((bid) => bid.adUnitCode === code && bid.floorData);
      const fields = fieldsOf(request, url, flooredBid?.floorData.matchedFields);
      const arm = file && !request.floorData?.skipped ? request.floorData?.modelVersion : undefined;
      armOfAuction[event.auctionId] = arm;
      armOfSlot[code] = arm;
      tellAdServer(code, arm, fields);
      refreshes[code] = (refreshes[code] || 0) + 1;
      slots.push({ ...request, fields });
    }

    if (!isSampled) return;
    const sampled = sample < 1 ? sample : undefined;
    post(prune({ ...event, bidderRequests: [{ bids: slots }], sampled }, shape));
  };

  // The collector

  // Only the fields in the shape leave the page.
  const prune = (value, form) => {
    if (form === 1) return typeof value === "object" ? undefined : value;
    if (Array.isArray(form)) return Array.isArray(value) ? value.map((each) => prune(each, form[0])) : undefined;
    if (!value) return undefined;
    return Object.fromEntries(Object.keys(form).map((key) => [key, prune(value[key], form[key])]));
  };

  const onlySlots = (event, codes) => {
    const own = (bids) => (bids || []).filter((bid) => codes.includes(bid.adUnitCode));
    const bidderRequests = (event.bidderRequests || []).map((request) => ({ bids: own(request.bids) }));
    const bids = { bidsReceived: own(event.bidsReceived), bidsRejected: own(event.bidsRejected) };
    return { ...event, ...bids, adUnitCodes: codes, bidderRequests };
  };

  // A beacon outlives the page, but the browser takes only 64 KiB of them at a time.
  const post = (event) => {
    const body = new Blob([JSON.stringify(event)], { type: "text/plain" });
    const codes = event.adUnitCodes || [];
    if (body.size > largestPost && codes.length > 1) {
      const half = codes.length >> 1;
      post(onlySlots(event, codes.slice(0, half)));
      post(onlySlots(event, codes.slice(half)));
    } else if (!navigator.sendBeacon(new URL("events", home), body)) {
      fetch(new URL("events", home), { method: "POST", body, mode: "no-cors" }).catch(() => {});
    }
  };

  // Amazon's tag takes a floor for each slot, in cents of dollars or euros.
  let wrappedFetchBids;
  const giveToAmazon = () => {
    const tag = window.apstag;
    if (!tag?.fetchBids || tag.fetchBids === wrappedFetchBids) return;
    const fetchBids = tag.fetchBids;
    const floored = (request) => {
      if (!file || !["USD", "EUR"].includes(file.currency) || !Array.isArray(request?.slots)) return request;
      const group = groupFor("amazon");
      const slots = request.slots.map((slot) => {
        if (!slot.slotID) return slot;
        const topOrigin = location.ancestorOrigins?.[location.ancestorOrigins.length - 1];
        const fields = fieldsOf({ adUnitCode: slot.slotID }, topOrigin);
        const value = Math.round(100 * floorOf(group, { ...fields, gptSlot: fields.gptSlot || slot.slotName }));
        return value > (slot.floor?.value || 0) ? { ...slot, floor: { value, currency: file.currency } } : slot;
      });
      return { ...request, slots };
    };
    wrappedFetchBids = (request, ...rest) =>
      whenReady(() => fetchBids.call(tag, safely(floored, request) || request, ...rest));
    tag.fetchBids = wrappedFetchBids;
  };

  // No failure of ours may stop the page's auction.
  const safely = (work, ...given) => {
    try {
      return work(...given);
    } catch (error) {
      console.warn("floorwise:", error);
    }
  };

  safely(giveToAmazon);
  pbjs.que = pbjs.que || [];
  pbjs.que[pbjs.libLoaded ? "push" : "unshift"](() => {
    const requestBids = pbjs.requestBids;
    const wrapped = (...given) =>
      whenReady(() => {
        safely(giveToAmazon);
        safely(giveToPrebid);
        return requestBids.apply(pbjs, given);
      });
    pbjs.requestBids = Object.assign(wrapped, requestBids);
    pbjs.onEvent("auctionEnd", (event) => safely(onAuctionEnd, event));
    pbjs.onEvent("bidWon", ({ auctionId, latestTargetedAuctionId, adUnitCode }) => {
      if (isSampled) post({ eventType: "bidWon", args: { auctionId, latestTargetedAuctionId, adUnitCode } });
    });
  });
})();
