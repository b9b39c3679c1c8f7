// Bidders that bid what a slot tells them to. This file runs in Node and in a page.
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

if (typeof module === "object") module.exports = { BIDDERS, adUnit, stub };
