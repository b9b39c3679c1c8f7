// What a publisher would build: the core and the floors module.
import pbjs from "prebid.js";
import "prebid.js/modules/priceFloors";

pbjs.processQueue();
window.pbjs = pbjs;
