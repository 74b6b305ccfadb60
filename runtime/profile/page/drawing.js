// What all sections are made of: elements, figures and panels.

// Names from the net only ever reach the page as text nodes.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function refill(element, ...children) {
  element.replaceChildren();
  return fill(element, {}, children);
}

const sum = (values) => values.reduce((a, b) => a + b, 0);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const highestFirst = (items, score) => [...items].sort((a, b) => score(b) - score(a));

// The lists of the items that have the same key.
function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return [...groups.values()];
}

// The same, but only neighbours share a list.
function runsOf(items, keyOf) {
  const runs = [];
  for (const [i, item] of items.entries()) {
    if (i === 0 || keyOf(item) !== keyOf(items[i - 1])) runs.push([]);
    runs.at(-1).push(item);
  }
  return runs;
}

const figure = (value) => (Math.abs(value) >= 100 || value === 0 ? value.toFixed(0) : value.toPrecision(3));
const percent = (fraction) => `${(100 * fraction).toFixed(fraction < 0.095 ? 1 : 0)}%`;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const milliseconds = (ms) => (ms > 0 && ms < 0.01 ? `${figure(1e3 * ms)} µs` : `${figure(ms)} ms`);
const mebibytes = (bytes) => (bytes < 2 ** 17 ? `${figure(bytes / 2 ** 10)} KiB` : `${figure(bytes / 2 ** 20)} MiB`);

// A long name breaks after its separators, where it can.
const breakable = (name) => name.split(/(?<=[/+_])/).map((part) => [part, html("wbr", {})]);

const CHART_FONT = "12px system-ui, sans-serif";
const ruler = document.createElement("canvas").getContext("2d");

function textWidth(string, weight = "") {
  ruler.font = `${weight} ${CHART_FONT}`;
  return ruler.measureText(string).width;
}

// A text that is too wide loses its middle, since names tend to differ at their ends.
function fitted(string, width, weight) {
  const letters = [...string];
  for (let kept = Math.min(letters.length, width / 3); kept > 3 && textWidth(string, weight) > width; --kept) {
    string = [...letters.slice(0, kept / 2), "…", ...letters.slice(1 - kept / 2)].join("");
  }
  return string;
}

// An entry is [kind, text]. A kind is a class of page.css that sets a colour.
const legend = (entries) =>
  html("ul", { class: "legend" }, entries.map((entry) => entry && html("li", { class: entry[0] }, entry[1])));

// Charts are drawn at their real width, so that their text has the same size on any screen.
const charts = [];

function responsive(draw) {
  charts.push({ draw, frame: html("div", { class: "chart" }), width: 0 });
  return charts.at(-1).frame;
}

function drawCharts() {
  for (const chart of charts) {
    const width = chart.frame.clientWidth;
    if (width > 0 && width !== chart.width) refill(chart.frame, chart.draw((chart.width = width)));
  }
}

function panel(id, title, note, content, kind = "") {
  const section = html("section", { id, class: kind }, html("h2", {}, title), note && html("p", {}, note), content);
  document.getElementById("panels").append(section);
  drawCharts();
}
