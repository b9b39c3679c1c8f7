// Runs auctions in real Prebid.js. Reads a list of pages on standard input, and prints each one's auctionEnd events.
// A page has a url, floors, and auctions: each a list of slots, with a code, perhaps a gptSlot, and the bids to make.
const esbuild = require("esbuild");
const fs = require("fs");
const { JSDOM, VirtualConsole } = require("jsdom");

const bundle = esbuild.buildSync({ entryPoints: [`${__dirname}/entry.js`], bundle: true, format: "iife", write: false });
const BIDDERS = ["a", "b", "c"];

function stub(bidder) {
  return () => ({
    callBids(request, addBidResponse, done) {
      for (const slot of request.bids) {
        for (const bid of slot.params.bids.filter((each) => each.bidder === bidder)) {
          const [width, height] = bid.size.split("x").map(Number);
          addBidResponse(slot.adUnitCode, {
            ...{ requestId: slot.bidId, auctionId: slot.auctionId, adUnitId: slot.adUnitId, adId: `${Math.random()}` },
            ...{ bidderCode: bidder, currency: "USD", netRevenue: true, ttl: 60, creativeId: "c", width, height },
            ...{ ad: "<p>an ad</p>", vastXml: "<VAST/>", getSize: () => bid.size, ...bid },
          });
        }
      }
      done();
    },
  });
}

function adUnit({ code, gptSlot, bids }) {
  return {
    code,
    mediaTypes: { banner: { sizes: [[300, 250], [728, 90]] }, video: { context: "instream", playerSize: [640, 480] } },
    ortb2Imp: gptSlot ? { ext: { data: { adserver: { name: "gam", adslot: gptSlot } } } } : {},
    bids: BIDDERS.map((bidder) => ({ bidder, params: { bids } })),
  };
}

async function visit({ url, floors, auctions, adjustment, script }) {
  const { window } = new JSDOM("", { url, runScripts: "outside-only", virtualConsole: new VirtualConsole() });
  Object.assign(window, { fetch: () => Promise.reject(new Error("no network")), Request, Headers, Response });
  const own = (value) => window.JSON.parse(JSON.stringify(value));
  window.eval(bundle.outputFiles[0].text);
  const { pbjs } = window;
  const events = [];
  BIDDERS.forEach((bidder) => pbjs.registerBidAdapter(stub(bidder), bidder));
  pbjs.bidderSettings = adjustment ? { a: { bidCpmAdjustment: (cpm) => cpm * adjustment } } : {};
  pbjs.setConfig(own({ floors: floors, cache: { allowVastXmlOnly: true }, userSync: { syncEnabled: false } }));
  if (script) {
    window.navigator.sendBeacon = (_, body) => events.push(JSON.parse(body));
    window.eval(script);
  } else {
    pbjs.onEvent("auctionEnd", (event) => events.push(JSON.parse(JSON.stringify(event))));
  }
  for (const slots of auctions) {
    await pbjs.requestBids({ adUnits: own(slots.map(adUnit)), timeout: 20000 });
  }
  await new Promise((resolve) => setTimeout(resolve, 0));
  window.close();
  return events;
}

(async () => {
  const results = [];
  for (const page of JSON.parse(fs.readFileSync(0, "utf8"))) results.push(await visit(page));
  process.stdout.write(JSON.stringify(results), () => process.exit(0));
})();
