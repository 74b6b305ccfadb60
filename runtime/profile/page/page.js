const profile = JSON.parse(document.getElementById("profile").textContent);
const operators = profile.operators.map((op, position) => ({ ...op, position }));
const gainOf = (op) => op.roofline?.gain_ms ?? 0;
const text = (title, value) => ({ title, value, text: true });
const number = (title, value, format) => ({ title, value, format });

function showSummary() {
  const { latency_ms: latency, memory_bytes: memory } = profile;
  const ms = (value) => (value == null ? null : `${figure(value)} ms`);
  const mebibytes = (bytes) => `${(bytes / 2 ** 20).toFixed(1)} MiB`;
  const figures = {
    median: ms(latency.median),
    p99: ms(latency.p99),
    [`at a batch of ${profile.batch}`]: `${figure(profile.items_per_second)} /s`,
    "operators' sum": operators.length ? ms(latency.median - profile.overhead_ms) : null,
    "critical path": profile.schedule ? ms(profile.schedule.critical_path_ms) : null,
    loading: ms(profile.load_ms),
    "first run": ms(profile.first_run_ms),
    "weights and inputs": mebibytes(memory.weights),
    activations: mebibytes(memory.activations),
    scratch: mebibytes(memory.scratch),
  };
  const machine = [...profile.gpus, profile.cpu, profile.simd, profile.precision, `threads: ${profile.threads}`, profile.build];
  document.title = `${profile.net || "net"}: doppio profile`;
  const warning = profile.warning ? html("p", { class: "warning" }, `Warning: ${profile.warning}.`) : null;
  fill(document.getElementById("summary"), {}, [
    profile.contended ? warning : null,
    html("h1", {}, profile.net || "net"),
    html("p", {}, machine.join(" · ")),
    profile.free_dimensions ? html("p", {}, profile.free_dimensions.map((d) => `${d.name} = ${d.size}`).join(" · ")) : null,
    profile.contended ? null : warning,
    profile.why_no_roofline ? html("p", {}, `There is no roofline, since ${profile.why_no_roofline}.`) : null,
    html("dl", {}, Object.entries(figures).map(([name, value]) => value && html("div", {}, html("dt", {}, name), html("dd", {}, value)))),
  ]);
}

function panel(id, title, note, content, kind = "") {
  const section = html("section", { id, class: kind }, html("h2", {}, title), html("p", {}, note), content);
  document.getElementById("panels").append(section);
}

function showCharts() {
  const pale = profile.limits.length ? "The pale part of a bar could be won at the hardware's limit." : "Medians.";
  const slowestFirst = (rows) => rows.sort((a, b) => b.ms - a.ms).slice(0, 16);
  for (const limits of profile.limits) {
    const there = operators.filter((op) => op.device === limits.device);
    const note = "Each dot is an operator, sized by its time. Winograd's stand at the products that they do.";
    const ceilings = limits.device === "cpu" ? (profile.ceilings ?? []) : [];
    panel(`roofline-${limits.device}`, `Roofline, ${limits.device}`, note, rooflineChart(limits, ceilings, there));
  }
  const bars = operators.map((op) => ({ name: `${op.position} ${op.name}`, ms: op.median_ms, gain: gainOf(op), tip: tooltip(op) }));
  panel("by-operator", "Time by operator", pale, barChart(slowestFirst(bars)));

  const types = new Map();
  for (const op of operators) {
    const row = types.get(op.type) ?? { name: op.type, ms: 0, gain: 0 };
    types.set(op.type, { ...row, ms: row.ms + op.median_ms, gain: row.gain + gainOf(op) });
  }
  panel("by-type", "Time by type", pale, barChart(slowestFirst([...types.values()])));
}

function showOperators() {
  const total = sum(operators.map((op) => op.median_ms));
  const rate = (amount, op) => (amount > 0 ? amount / op.median_ms / 1e6 : null);
  const shapes = (blobs) => blobs.map((blob) => blob.shape.join("×") || "scalar").join(" ");
  const columns = [
    number("#", (op) => op.position, String),
    text("type", (op) => op.type),
    text("name", (op) => op.name),
    number("ms", (op) => op.median_ms),
    number("share", (op) => op.median_ms / total, percent),
    number("GFLOP/s", (op) => rate(op.flops, op)),
    number("GB/s", (op) => rate(op.bytes, op)),
    text("limit", (op) => [op.roofline?.limit, op.roofline?.reason].filter(Boolean).join(": ")),
    number("reached", (op) => op.roofline?.share, percent),
    number("ms to win", (op) => op.roofline?.gain_ms),
    text("in", (op) => op.precision),
    text("kernel", (op) => (op.fell_back ? "on the CPU: " : "") + op.kernel),
    text("shapes", (op) => `${shapes(op.inputs)} → ${shapes(op.outputs)}`),
  ];
  if (operators.some((op) => op.mean_support != null)) columns.splice(-2, 0, number("mean support", (op) => op.mean_support));
  if (operators.some((op) => op.nodes)) columns.push(text("nodes", (op) => op.nodes?.join(", ")));
  const note = "Click a title to sort. GFLOP/s counts a convolution as a direct one, so Winograd's can pass the peak.";
  panel("graph", "Graph", "The deeper the colour, the longer the time, in ms.", graphChart(operators), "wide");
  // In a long net the first rows would often be views and arithmetic on shapes.
  const rows = operators.length > 64 ? [...operators].sort((a, b) => b.median_ms - a.median_ms) : operators;
  panel("operators", "Operators", note, sortableTable(columns, rows), "wide");
}

function showComparison({ against, interleaved, latency, operators: rows }) {
  const change = (ratio) => `${ratio >= 1 ? "+" : ""}${(100 * (ratio - 1)).toFixed(1)}%`;
  const columns = [
    text("type", (row) => row.type),
    text("name", (row) => row.name),
    number("other, ms", (row) => row.before_ms || null),
    number("this, ms", (row) => row.after_ms || null),
    number("change", (row) => row.ratio, change),
    number("at least", (row) => row.low || null, change),
    number("at most", (row) => row.high, change),
  ];
  const note = `${interleaved ? "Timed in turns" : "Timed apart"}, with 95% confidence intervals.`;
  panel("comparison", `Against ${against}`, note, sortableTable(columns, [{ type: "whole net", ...latency }, ...rows]), "wide");
}

function showPrecisionComparison({ lowered, mixed, layers, rest, keep_float32: kept, random_inputs }) {
  // JSON has null for an infinite error, and nothing for one that is not known.
  const error = (value) => (value ?? Infinity).toExponential(1);
  const outcome = (title, o) =>
    `${title}: ${figure(o.after_ms)} ms against ${figure(o.before_ms)}, with an error of ${error(o.error)}.`;
  const columns = [
    text("advice", (row) => (row.keep ? "keep in float32" : "")),
    text("type", (row) => row.type),
    text("name", (row) => row.name),
    number("float32, ms", (row) => row.before_ms),
    number(`${profile.precision}, ms`, (row) => row.after_ms),
    number("ms won", (row) => row.before_ms - row.after_ms),
    number("error", (row) => (row.error === null ? Infinity : row.error), error),
  ];
  const note =
    "A layer's error is the relative L2 error of the worst output, with only that layer lowered. " +
    "Those with the most error for the time won come first.";
  const content = [
    random_inputs ? html("p", { class: "warning" }, "The inputs are random, and real ones may give other errors.") : null,
    html("p", {}, outcome(`All in ${profile.precision}`, lowered)),
    mixed && kept.length
      ? [html("p", {}, outcome("With this flag", mixed)), html("code", {}, `--keep_float32 '${kept.join(",")}'`)]
      : null,
    sortableTable(columns, [...layers, { type: "other steps", ...rest }]),
  ];
  panel("precision", `${profile.precision} against float32`, note, content, "wide");
}

function showAccuracy({ outputs, random, first_non_finite: culprit }) {
  const error = (value) => value.toPrecision(2);
  const columns = [
    text("output", (row) => row.name),
    number("largest error", (row) => row.max_error ?? Infinity, error),
    number("relative L2 error", (row) => row.relative_l2_error ?? Infinity, error),
  ];
  const notes = [
    "Against the net as written, on the CPU.",
    random ? "The two runs draw different random numbers." : "",
    culprit ? `The first NaN or infinity comes from #${culprit.position}, ${culprit.type} ${culprit.name}.` : "",
  ];
  panel("accuracy", "Accuracy", notes.join(" "), sortableTable(columns, outputs));
}

function showSweep(points) {
  const columns = [
    number("threads", (point) => point.threads, String),
    number("batch", (point) => point.batch, String),
    number("ms", (point) => point.median_ms),
    number("items/s", (point) => (1e3 * point.batch) / point.median_ms),
    text("warning", (point) => (point.contended ? "did not have the cores to itself" : "")),
  ];
  panel("sweep", "Sweep", "Medians of whole runs.", sortableTable(columns, points));
}

showSummary();
if (profile.precision_comparison) showPrecisionComparison(profile.precision_comparison);
if (profile.comparison) showComparison(profile.comparison);
if (operators.length) showCharts();
if (profile.samples_ms.length) {
  const note = `${profile.latency_ms.runs} runs, with no clock between the operators.`;
  panel("latency", "Latency", note, histogram(profile.samples_ms, profile.latency_ms));
}
if (profile.accuracy) showAccuracy(profile.accuracy);
if (profile.sweep) showSweep(profile.sweep);
if (operators.length) showOperators();
