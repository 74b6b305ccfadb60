// Two nets, or two precisions, side by side. A change is {before_ms, after_ms, ratio, low, high}.
const changeText = (ratio) => `${ratio >= 1 ? "+" : "−"}${(100 * Math.abs(ratio - 1)).toFixed(1)}%`;
const changedMost = (changes) => highestFirst(changes, (change) => Math.abs(change.after_ms - change.before_ms)).slice(0, 6);

// JSON has null for a bound that is infinite.
function verdictOf({ ratio, low, high, before_ms: before }) {
  if (ratio == null) return { word: before > 0 ? "gone" : "new", kind: "forward" };
  if (high == null) return { word: "too few runs", kind: "forward" };
  if (low > 1) return { word: "slower", kind: "bad" };
  return high < 1 ? { word: "faster", kind: "good" } : { word: "within noise", kind: "forward" };
}

function changeRow(title, detail, change, { word, kind } = verdictOf(change)) {
  const times = `${figure(change.before_ms)} → ${figure(change.after_ms)} ms`;
  const verdict = [change.ratio && changeText(change.ratio), word].filter(Boolean).join(", ");
  return {
    title,
    detail,
    value: [times, verdict && [" ", html("b", { class: kind === "forward" ? null : kind }, verdict)]],
    bars: [[{ kind: "muted", size: change.before_ms }], [{ kind, size: change.after_ms }]],
  };
}

function headlineOf(change) {
  const { word, kind } = verdictOf(change);
  const interval = change.high != null && ` With 95% confidence, the change is between ${changeText(change.low)} and ${changeText(change.high)}.`;
  const headline = kind === "forward" ? `No clear change: ${word}.` : `${percent(Math.abs(change.ratio - 1))} ${kind === "good" ? "less" : "more"} time.`;
  return html("p", { class: "headline" }, html("b", { class: kind === "forward" ? null : kind }, headline), interval);
}

// Totals have no interval, and so no verdict.
function totalRows(rows, keyOf) {
  const total = (group, side) => sum(group.map((row) => row[side]));
  const changes = groupBy(rows, keyOf).map((group) => ({ key: keyOf(group[0]), before_ms: total(group, "before_ms"), after_ms: total(group, "after_ms") }));
  return changedMost(changes).map((change) => changeRow(change.key, null, change, { kind: "forward" }));
}

// Each is [title, rows of bars]. Where the nets differ in their operators, whole blocks are compared.
function breakdownsOf(rows) {
  const shortTypes = new Map(operators.map((op) => [op.type, typeOf(op)]));
  const shortType = (row) => shortTypes.get(row.type) ?? row.type;
  const unmatched = rows.filter((row) => row.ratio == null);
  if (unmatched.length === 0) {
    return [
      ["Types that changed most", totalRows(rows, shortType)],
      ["Operators that changed most", changedMost(rows).map((row) => changeRow(shortType(row), row.name, row))],
    ];
  }
  const blockOf = (row) => withoutSeparators(scopesOfName(row.name).slice(0, 2).at(-1) ?? "outside any block");
  return [
    groupBy(rows, blockOf).length > 1 && ["Blocks that changed most", totalRows(rows, blockOf)],
    ["Operators that only one side runs on their own", totalRows(unmatched, shortType)],
  ].filter(Boolean);
}

function showComparison({ against, interleaved, drift, one_thread: oneThread, doubt, latency, operators: rows }) {
  const half = ([title, bars]) => html("div", {}, html("h3", {}, title), barChart(bars));
  const columns = [
    text("type", (row) => row.type),
    text("name", (row) => row.name),
    number("other, ms", (row) => row.before_ms || null),
    number("this, ms", (row) => row.after_ms || null),
    number("change", (row) => row.ratio, changeText),
    number("at least", (row) => row.low || null, changeText),
    number("at most", (row) => row.high, changeText),
    text("verdict", (row) => verdictOf(row).word),
  ];
  const note = [
    interleaved ? "The two were timed in turns." : "The other was timed earlier.",
    drift && `The machine itself took ${figure(drift)} times as long as then. The percentages allow for that, and the times do not.`,
    oneThread && profile.threads > 1 && "The whole net's change is that of its work on one thread, and may miss a loss of scaling.",
  ];
  const content = [
    headlineOf(latency),
    doubt && html("p", { class: "warning" }, doubt),
    legend([["muted", "the other"], ["forward", "this"], ["good", "this, faster"], ["bad", "this, slower"]]),
    barChart([changeRow("whole net", null, latency)]),
    rows.length > 0 && [
      html("div", { class: "halves" }, breakdownsOf(rows).map(half)),
      foldedTable("All operators, matched by name and type", columns, rows),
    ],
  ];
  panel("comparison", `Against ${against}`, note.filter(Boolean).join(" "), content, "wide");
}

function showPrecisionComparison({ lowered, mixed, layers, rest, keep_float32: kept, random_inputs: random }) {
  // JSON has null for an infinite error, and nothing for one that is not known.
  const error = (value) => (value ?? Infinity).toExponential(1);
  const won = (layer) => layer.before_ms - layer.after_ms;
  const outcome = (title, change) => changeRow(title, `error ${error(change.error)}`, change);
  const advised = mixed && kept.length > 0;
  const columns = [
    text("advice", (row) => (row.keep ? "keep in float32" : "")),
    text("type", (row) => row.type),
    text("name", (row) => row.name),
    number("float32, ms", (row) => row.before_ms),
    number(`${profile.precision}, ms`, (row) => row.after_ms),
    number("ms won", won),
    number("error", (row) => (row.error === null ? Infinity : row.error), error),
  ];
  const points = layers.filter((layer) => layer.error > 0).map((layer, i) => ({
    x: won(layer),
    y: layer.error,
    kind: layer.keep ? "bad" : "good",
    label: i < 3 && layer.name,
    tip: `${layer.type} ${layer.name}`,
  }));
  const outcomes = [
    legend([["muted", "float32"]]),
    barChart([outcome(`All in ${profile.precision}`, lowered), ...(advised ? [outcome("With the flag below", mixed)] : [])]),
    advised && html("code", {}, `--keep_float32 '${kept.join(",")}'`),
  ];
  const scatter = points.length > 0 && html(
    "div",
    {},
    legend([["bad", "keep in float32"], ["good", "lower"]]),
    plot({ x: { title: "ms won by a layer" }, y: { title: "its error", log: true }, points, height: 260 }),
  );
  const content = [
    random && html("p", { class: "warning" }, "The inputs are random, and real ones may give other errors."),
    html("div", { class: "halves" }, html("div", {}, outcomes), scatter),
    foldedTable("All layers, with the most error for the time won first", columns, [...layers, { type: "other steps", ...rest }]),
  ];
  const note = "An error is the relative L2 error of the worst output. A layer's is with only that layer lowered.";
  panel("precision", `${profile.precision} against float32`, note, content, "wide");
}
