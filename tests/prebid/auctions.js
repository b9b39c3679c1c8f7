// Runs auctions in real Prebid.js. Reads a list of pages on standard input, and prints each one's auctionEnd events.
// A page has a url, floors, and auctions: each a list of slots, with a code, perhaps a gptSlot, and the bids to make.
const esbuild = require("esbuild");
const fs = require("fs");
const { JSDOM, VirtualConsole } = require("jsdom");
const { BIDDERS, adUnit, stub } = require("./stubs");

const bundle = esbuild.buildSync({ entryPoints: [`${__dirname}/entry.js`], bundle: true, format: "iife", write: false });

async function visit({ url, floors, auctions, adjustment }) {
  const { window } = new JSDOM("", { url, runScripts: "outside-only", virtualConsole: new VirtualConsole() });
  Object.assign(window, { fetch: () => Promise.reject(new Error("no network")), Request, Headers, Response });
  const own = (value) => window.JSON.parse(JSON.stringify(value));
  window.eval(bundle.outputFiles[0].text);
  const { pbjs } = window;
  const events = [];
  BIDDERS.forEach((bidder) => pbjs.registerBidAdapter(stub(bidder), bidder));
  pbjs.bidderSettings = adjustment ? { a: { bidCpmAdjustment: (cpm) => cpm * adjustment } } : {};
  pbjs.setConfig(own({ floors: floors, cache: { allowVastXmlOnly: true }, userSync: { syncEnabled: false } }));
  pbjs.onEvent("auctionEnd", (event) => events.push(JSON.parse(JSON.stringify(event))));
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
