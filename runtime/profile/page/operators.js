// The tables of all operators.
const shapeOf = (blob) => blob.shape.join("×") || "scalar";
const shapesOf = (op) => [...op.inputs.map(shapeOf), "→", ...op.outputs.map(shapeOf)];
const limitOf = ({ roofline }) => roofline && `${percent(roofline.share)} ${roofline.limit}`;

// For a tooltip.
function describe(op) {
  return [
    `#${op.position} ${op.type} ${op.name}`,
    [timeAndShare([op]), limitOf(op), op.precision, op.kernel].filter(Boolean).join(" · "),
    shapesOf(op).join(" "),
  ].join("\n");
}

// A fused step opens, to show what it holds.
function operatorCell(_, op) {
  const parts = html("p", {}, breakable(op.type), op.nodes?.map((node) => html("span", { class: "held" }, breakable(node))));
  return [
    html("b", { class: profile.backward_ms && `keyed ${passOf(op)}` }, breakable(typeOf(op))),
    op.nodes?.length > 1 || op.short_type
      ? html("details", {}, html("summary", { class: "name" }, breakable(op.name)), parts)
      : html("span", { class: "name" }, breakable(op.name)),
  ];
}

// A column that no operator has a value for is left out.
function operatorColumns(ops) {
  const rate = (amount, op) => (amount > 0 ? amount / op.median_ms / 1e6 : null);
  const limit = (_, op) => [limitOf(op), op.roofline.reason && html("span", { class: "name" }, op.roofline.reason)];
  const shapes = (_, op) => shapesOf(op).map((shape) => [html("span", { class: "shape" }, shape), " "]);
  const varies = (value) => (new Set(ops.map(value)).size > 1 ? value : () => null);
  return [
    number("#", (op) => op.position, String),
    text("operator", (op) => `${op.type} ${op.name}`, operatorCell),
    number("ms", (op) => op.median_ms),
    number("share", (op) => op.median_ms / totalMs, percent),
    number("to win, ms", (op) => op.roofline?.gain_ms),
    number("limit", (op) => op.roofline?.share, limit),
    number("calls", (op) => op.calls, String),
    number("copies, ms", (op) => op.copy_ms?.median),
    number("GFLOP/s", (op) => rate(op.flops, op)),
    number("GB/s", (op) => rate(op.bytes, op)),
    number("mean support", (op) => op.mean_support),
    text("pass", varies(passOf)),
    text("device", (op) => (profile.gpus.length > 0 ? op.device : null)),
    text("in", varies((op) => op.precision)),
    text("kernel", (op) => (op.fell_back ? "on the CPU: " : "") + op.kernel),
    text("shapes", (op) => shapesOf(op).join(" "), shapes),
  ].filter((column) => ops.some((op) => column.value(op) != null));
}

// In a long net the first rows would often be views and arithmetic on shapes.
const operatorTable = (ops, all = ops) =>
  sortableTable(operatorColumns(all), all.length > 60 ? highestFirst(ops, (op) => op.median_ms) : ops);

function listMatching(test) {
  const ops = operators.filter(test);
  const all = html("button", { click: () => listMatching(() => true) }, "Clear");
  const count = ops.length < operators.length && html("p", {}, `${ops.length} of ${operators.length} operators, ${timeAndShare(ops)} `, all);
  refill(document.getElementById("listed"), count, operatorTable(ops, operators));
}

function listOperators(positions) {
  const wanted = new Set(positions);
  listMatching((op) => wanted.has(op.position));
  document.getElementById("operators").scrollIntoView();
}

function showOperators() {
  const search = ({ target }) =>
    listMatching((op) => [op.type, op.name, op.kernel, op.nodes].join(" ").toLowerCase().includes(target.value.toLowerCase()));
  const box = html("input", { type: "search", placeholder: "Filter by type, name or kernel", "aria-label": "Filter", input: search });
  const note = "Click a title to sort. GFLOP/s counts a convolution as a direct one, so Winograd's can pass the peak.";
  panel("operators", "Operators", note, [html("div", { class: "tools" }, box), html("div", { id: "listed" })], "wide");
  listMatching(() => true);

  const nested = operators.flatMap((op) => op.nested ?? []);
  const holder = "# is the operator that holds the net. A row covers all the calls in a run, and its holder's row includes it.";
  if (nested.length > 0) panel("nested", "Operators of nested nets", holder, operatorTable(nested), "wide");
}
