// Bar charts. They are HTML, so that a long name wraps and is never cut off.

// A row is {title, detail, value, bars}. A bar is a list of segments, each {kind, size}.
function barRow({ title, detail, value, bars }, scale) {
  const segment = ({ kind, size }) => size > 0 && html("i", { class: kind, style: `--size: ${size / scale}` });
  return html(
    "div",
    { class: "row" },
    html("span", { class: "name" }, html("b", {}, breakable(title)), " ", detail && breakable(detail)),
    html("span", { class: "value" }, value),
    bars.map((segments) => html("div", { class: "bar" }, segments.map(segment))),
  );
}

function barChart(rows) {
  const scale = largest(rows.flatMap((row) => row.bars).map((bar) => sum(bar.map((segment) => segment.size))));
  return html("div", { class: "bars" }, rows.map((row) => barRow(row, scale)));
}

const timeOf = (ops) => sum(ops.map((op) => op.median_ms));
const gainOf = (ops) => sum(ops.map((op) => op.roofline?.gain_ms ?? 0));
const typeOf = (op) => op.short_type ?? op.type;
const passOf = (op) => (op.is_gradient ? "backward" : "forward");
const timeAndShare = (ops) => `${milliseconds(timeOf(ops))} · ${percent(timeOf(ops) / totalMs)}`;

// The time of some operators, with a colour for each pass. What could be won is pale.
function timeBar(ops) {
  return groupBy(ops, passOf).flatMap((pass) => [
    { kind: passOf(pass[0]), size: timeOf(pass) - gainOf(pass) },
    { kind: `${passOf(pass[0])} pale`, size: gainOf(pass) },
  ]);
}

const passEntries = () => (profile.backward_ms ? [["forward", "forward"], ["backward", "backward"]] : []);
const timeLegend = () => legend([...passEntries(), profile.limits.length > 0 && ["forward pale", "pale: could be won at the hardware's limit"]]);
