"use strict";
const $ = (id) => document.getElementById(id);
const figures = JSON.parse($("figures").textContent);
const [INK, SOFT, BLUE, RUST] = ["#1b2430", "#7b8593", "#1f5fa8", "#b4491c"];
// Lines and marks differ in shape as well as colour, so that they read in black and white.
const STYLES = [[BLUE, "solid", "circle"], [RUST, "dash", "square"], ["#16704a", "dot", "diamond"], [SOFT, "dashdot", "x"]];

// Plotly reads a few HTML tags in labels, so users' text is escaped once more.
const label = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const axis = (text, more) => ({ title: { text }, automargin: true, fixedrange: true, gridcolor: "#eceff3", ...more });
const lifts = (text, more) => axis(text, { tickformat: "+.1~%", hoverformat: "+.1%", zerolinecolor: INK, ...more });
const DAY = 864e5;
function dates(days) {
  const span = 1 + (Date.parse(days.at(-1)) - Date.parse(days[0])) / DAY;
  return axis("", { type: "date", tickformat: span > 300 ? "%b %Y" : "%b %e", dtick: DAY * Math.ceil(span / (innerWidth < 600 ? 4 : 9)) });
}

function draw(id, traces, layout) {
  const look = { font: { family: "system-ui, sans-serif", color: INK }, margin: { t: layout.shapes ? 48 : 10, r: 10, b: 40, l: 50 } };
  // Printing does not wait for the margin to make room for a legend.
  const legend = { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", bgcolor: "transparent" };
  return Plotly.react(id, traces, { ...look, legend, ...layout }, { displayModeBar: false, responsive: true });
}

function drawCurves() {
  const curve = figures.curves[$("segment")?.value ?? 0];
  const [floorName, revenueName, soldName, ...lineNames] = figures.labels.map(label);
  const adjusts = curve.revenue_if_adjusted !== null;
  const quantities = {
    floor: { at: 0, values: [curve.prices, curve.prices], axis: axis(floorName, { hoverformat: ".4~g" }) },
    revenue: { at: 1, values: [curve.revenue, curve.revenue_if_adjusted], axis: axis(revenueName, { hoverformat: ".4~g" }) },
    sold: { at: 2, values: [curve.sell_rate, curve.sell_rate_if_adjusted], axis: axis(soldName, { tickformat: ".0%", hoverformat: ".1%" }) },
  };
  const plot = (id, x, y) => {
    const lines = lineNames.slice(0, adjusts ? 2 : 1).map((name, at) => ({
      name, x: x.values[at], y: y.values[at], mode: "lines", line: { color: STYLES[at][0], dash: STYLES[at][1] },
    }));
    const marks = [["Today", curve.today, "circle-open"], ["Proposed", curve.proposed, "star"]].map(([name, point, symbol]) => ({
      name, x: [point[x.at]], y: [point[y.at]], mode: "markers", cliponaxis: false,
      marker: { symbol, size: 13, color: INK, line: { width: symbol === "star" ? 0 : 2 } },
    }));
    const blind = { type: "rect", x0: 0, x1: curve.logged, yref: "paper", y0: 0, y1: 1, fillcolor: SOFT, opacity: 0.15,
      line: { width: 0 }, name: "Bids may be missing", showlegend: true };
    const shapes = x.at === 0 && curve.logged > 0 ? [blind] : [];
    return draw(id, [...lines, ...marks], { xaxis: { ...x.axis }, yaxis: { ...y.axis }, shapes });
  };
  const { floor, revenue, sold } = quantities;
  return Promise.all([plot("revenue", floor, revenue), plot("sell-rate", floor, sold)]);
}

function drawTrade() {
  const { today, points, curve } = figures.trade;
  const [soldName, gainName] = figures.trade_labels.map(label);
  const [x, y] = [points.map((point) => point.sell_rate), points.map((point) => point.lift)];
  // The chart closes in on today and the choices, since the far end of the curve is of no use to anyone.
  const around = (values, margin, least) => {
    const [low, high] = [Math.min(...values), Math.max(...values)];
    const room = Math.max(margin * (high - low), least);
    return [low - room, high + room];
  };
  const [left, right] = around([today, ...x], 0.45, 0.04);
  // Each label takes another side, so that those of close points do not meet.
  const textposition = ["middle right", "bottom left", "top center"].slice(-points.length);
  const marker = {
    color: BLUE, opacity: 1, symbol: points.map((point) => (point.is_saved ? "star" : "circle")), size: points.map((point) => (point.is_saved ? 18 : 10)),
  };
  const labelled = { cliponaxis: false, showlegend: false, hoverinfo: "x+y+text" };
  const traces = [
    { ...labelled, x, y, text: points.map((point) => point.name), textposition, mode: "lines+markers+text", line: { color: BLUE }, marker },
    { ...labelled, x: [today], y: [0], text: ["today"], textposition: "bottom left", mode: "markers+text",
      marker: { symbol: "circle-open", size: 12, color: INK, line: { width: 2 } } },
  ];
  if (curve) traces.push({ name: label(curve.name), x: curve.sell_rate, y: curve.lift, mode: "lines", line: { color: SOFT, dash: "dash" }, zorder: -1 });
  const nearby = curve?.lift.filter((_, at) => curve.sell_rate[at] >= left && curve.sell_rate[at] <= right) ?? [];
  return draw("trade", traces, {
    xaxis: axis(soldName, { tickformat: ".1~%", hoverformat: ".1%", range: [Math.max(left, 0), Math.min(right, 1.02)] }),
    yaxis: lifts(gainName, { range: around([0, ...y, Math.max(0, ...nearby)], 0.2, 0.005), zerolinecolor: SOFT }),
    showlegend: Boolean(curve),
    margin: { t: curve ? 30 : 10, r: 10, b: 40, l: 50 },
  });
}

const bars = (values) => ({ color: values.map((lift) => (lift < 0 ? RUST : BLUE)) });

function drawDays() {
  const [x, y] = [figures.days.map((day) => day.name), figures.days.map((day) => day.lift)];
  return draw("days", [{ type: "bar", name: "", x, y, marker: bars(y) }], { xaxis: dates(x), yaxis: lifts("Gain"), bargap: 0.35 });
}

function drawPriceChanges() {
  const [x, y] = [figures.price_changes.map((each) => each.prices - 1), figures.price_changes.map((each) => each.lift)];
  const trace = { name: "", x, y, mode: "lines+markers", line: { color: BLUE } };
  return draw("price-changes", [trace], { xaxis: lifts("Change of all prices", { tickformat: "+.0%" }), yaxis: lifts("Gain") });
}

function drawSegments() {
  const segments = [...figures.segments].sort((a, b) => a.lift - b.lift);
  const [x, y] = [segments.map((each) => each.lift), segments.map((_, at) => at)];
  const ticktext = segments.map(({ name }) => label(name.length > 22 ? `${name.slice(0, 21)}…` : name));
  const hovertext = segments.map((each) => label(each.name));
  const trace = { type: "bar", orientation: "h", name: "", x, y, marker: bars(x), hovertext, hoverinfo: "x+text" };
  const layout = { xaxis: lifts("Gain"), yaxis: axis("", { tickvals: y, ticktext, showgrid: false, zeroline: false, ticklabelstandoff: 6 }) };
  if (!segments[0].money) return draw("segments", [trace], layout);
  // The money stands in a column at the right, clear of bars that point either way.
  const atRight = { xref: "paper", x: 1, xshift: 84, xanchor: "right", showarrow: false };
  const annotations = [
    ...segments.map((each, at) => ({ ...atRight, y: at, text: each.money })),
    { ...atRight, yref: "paper", y: 1, yanchor: "bottom", text: `<b>${label(figures.currency ?? "Gain")} a month</b>` },
  ];
  return draw("segments", [trace], { ...layout, annotations, margin: { t: 22, r: 88, b: 40, l: 50 } });
}

function drawArms() {
  const x = figures.arm_days.map((each) => each.day);
  const traces = figures.arm_days[0].arms.map(({ name }, at) => {
    const arms = figures.arm_days.map((each) => each.arms[at]);
    const [color, dash, symbol] = STYLES[at % STYLES.length];
    const reach = (end) => arms.map((arm) => (arm.lift_interval ? Math.abs(arm.lift_interval[end] - arm.lift) : null));
    return {
      name: label(name), x, y: arms.map((arm) => arm.lift), mode: "lines+markers", line: { color, dash },
      marker: { symbol, size: 8 }, offsetgroup: at, error_y: { array: reach(1), arrayminus: reach(0), thickness: 1, color },
    };
  });
  return draw("arm-days", traces, { xaxis: dates(x), yaxis: lifts("Gain"), scattermode: "group", scattergap: 0.7, showlegend: true });
}

function workRules() {
  const body = $("rules").tBodies[0];
  const heads = [...$("rules").tHead.rows[0].cells];
  $("search").addEventListener("input", ({ target }) => {
    for (const row of body.rows) row.hidden = !row.textContent.toLowerCase().includes(target.value.toLowerCase());
  });
  heads.forEach((head, column) => head.addEventListener("click", () => {
    const sign = head.ariaSort === "ascending" ? -1 : 1;
    heads.forEach((each) => each.removeAttribute("aria-sort"));
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    const text = (row) => row.cells[column].textContent;
    const number = (row) => (!head.matches(".field") && parseFloat(text(row).replace(/[,~]/g, ""))) || 0;
    body.append(...[...body.rows].sort((a, b) => sign * (number(a) - number(b) || text(a).localeCompare(text(b)))));
  }));
}

async function start() {
  if ($("rules")) workRules();
  const packed = Uint8Array.from(atob($("plotly").textContent), (char) => char.charCodeAt(0));
  const script = document.createElement("script");
  script.textContent = await new Response(new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"))).text();
  document.head.append(script);
  $("segment")?.addEventListener("change", drawCurves);
  const charts = { trade: drawTrade, revenue: drawCurves, days: drawDays, segments: drawSegments, "arm-days": drawArms, "price-changes": drawPriceChanges };
  // A chart in a closed section has no width, so it is drawn when that opens.
  const drawShown = (within) => Promise.all(
    Object.entries(charts).filter(([id]) => within.contains($(id)) && !$(id).closest("details:not([open])")).map(([, chart]) => chart()),
  );
  for (const section of document.querySelectorAll("details")) section.addEventListener("toggle", () => drawShown(section));
  await drawShown(document.body);
  // Plotly resizes after a delay, which printing does not wait for.
  matchMedia("print").addEventListener("change", () => document.querySelectorAll(".js-plotly-plot").forEach((chart) => {
    Plotly.relayout(chart, { autosize: true });
  }));
  document.body.dataset.ready = "true";
}

start();
