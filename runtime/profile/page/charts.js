// Where the time and the memory go.
const SLOWEST_SHOWN = 8;

// An operator that holds nets gives way to theirs.
const innermost = () => operators.flatMap((op) => op.nested ?? [op]);

function showTimeByType() {
  const types = highestFirst(groupBy(innermost(), (op) => op.type), timeOf);
  const row = (title, ops) => ({ title, detail: `× ${ops.length}`, value: timeAndShare(ops), bars: [timeBar(ops)] });
  const others = types.length > SLOWEST_SHOWN ? types.splice(SLOWEST_SHOWN - 1) : [];
  const rows = types.map((ops) => row(typeOf(ops[0]), ops));
  if (others.length > 0) rows.push(row(`${others.length} more types`, others.flat()));
  panel("by-type", "Time by type", null, [timeLegend(), barChart(rows)]);
}

function showSlowestOperators() {
  const slowest = highestFirst(operators, (op) => op.median_ms).slice(0, SLOWEST_SHOWN);
  const row = (op) => ({ title: typeOf(op), detail: `#${op.position} ${op.name}`, value: timeAndShare([op]), bars: [timeBar([op])] });
  panel("by-operator", "Slowest operators", null, [timeLegend(), barChart(slowest.map(row))]);
}

// An operator is placed by the FLOPs that it really does, so Winograd stays under the roof.
// The shortest would only stretch the axes.
function rooflinePoints(all) {
  const slowest = largest(all.map((op) => op.median_ms));
  const ops = all.filter((op) => op.median_ms > slowest / 500);
  const types = highestFirst(groupBy(highestFirst(ops, (op) => op.median_ms), (op) => op.type), timeOf);
  const labelled = types.slice(0, 7).map(([op]) => op);
  return [...new Set([...labelled, ...ops])].map((op) => {
    const flops = op.flops - (op.saved_flops ?? 0);
    return {
      x: flops / op.bytes,
      y: flops / op.median_ms / 1e6,
      radius: 2 + 5 * Math.sqrt(op.median_ms / slowest),
      kind: passOf(op),
      tip: describe(op),
      label: labelled.includes(op) && typeOf(op),
    };
  });
}

function showRoofline(limits) {
  const points = rooflinePoints(innermost().filter((op) => op.device === limits.device && op.flops > (op.saved_flops ?? 0) && op.bytes > 0));
  const lower = limits.device === "cpu" ? (profile.ceilings ?? []) : [];
  const peaks = [{ precision: "float32", ...limits }, ...lower].map((peak) => [peak.precision, peak.flops_per_second / 1e9]);
  const levels = limits.levels.map((level) => [level.name, level.bytes_per_second / 1e9]);
  const [top, widest] = [peaks, levels].map((rates) => largest(rates.map(([, rate]) => rate)));
  const xs = [...points.map((point) => point.x), ...levels.map(([, rate]) => top / rate)];
  const [left, right] = [smallest([...xs, top / widest / 16]), largest([...xs, (32 * top) / widest])];
  const lines = [
    ...peaks.map(([name, rate]) => ({ points: [[Math.max(rate / widest, left), rate], [right, rate]], label: `${name} ${figure(rate)} GFLOP/s`, kind: "ink" })),
    ...levels.map(([name, rate], i) => ({ points: [[left, left * rate], [top / rate, top]], label: `${name} ${figure(rate)} GB/s`, kind: `series-${2 + (i % 4)}` })),
  ];
  const axes = { x: { title: "FLOPs for each byte", log: true }, y: { title: "GFLOP/s", log: true, covers: [1.6 * top] } };
  const note = "A dot is an operator, sized by its time; the shortest are left out. The further below the lines, the more it could win.";
  const title = profile.limits.length > 1 || limits.device !== "cpu" ? `Roofline of ${limits.device}` : "Roofline";
  panel(`roofline-${limits.device}`, title, note, [legend(passEntries()), plot({ ...axes, points, lines, height: 380 })]);
}

function showMemory() {
  const held = profile.memory_bytes.activations;
  const [peak] = highestFirst(operators, (op) => op.live_bytes);
  const [unit, unitBytes] = held < 2 ** 17 ? ["KiB", 2 ** 10] : ["MiB", 2 ** 20];
  const steps = (op) => [[op.position, op.live_bytes / unitBytes], [op.position + 1, op.live_bytes / unitBytes]];
  const compiled = operators.some((op) => op.holds);
  const note =
    `The activations that are still needed at each operator: at most ${mebibytes(peak.live_bytes)}. ` +
    (compiled ? "They take turns in one arena." : "A workspace frees none of them, so that every blob can be fetched.");
  const chart = plot({
    x: { title: "operator", whole: true, margin: 0 },
    y: { title: unit, margin: 0.15, log: held > 10 * peak.live_bytes, covers: [peak.live_bytes / unitBytes / 2] },
    lines: runsOf(operators, passOf).map((run) => ({ points: run.flatMap(steps), kind: passOf(run[0]), filled: true })),
    rules: [{ y: held / unitBytes, label: `${compiled ? "the arena" : "the workspace"} holds ${mebibytes(held)}` }],
    points: [{ x: peak.position + 0.5, y: peak.live_bytes / unitBytes, kind: passOf(peak), label: `peak at #${peak.position} ${typeOf(peak)}`, tip: describe(peak) }],
    height: 380,
  });
  panel("memory", "Memory over the run", note, [legend(passEntries()), chart]);
}

function showLatency() {
  const { latency_ms: latency, samples_ms: samples, overhead_ms: overhead } = profile;
  const every = latency.runs / samples.length;
  const chart = plot({
    x: { title: "run", whole: true, margin: 0.02 },
    y: { title: "ms", log: latency.max > 4 * latency.median, margin: 0.2 },
    points: samples.map((ms, i) => ({ x: 1 + i * every, y: ms, radius: samples.length > 100 ? 2 : 3.5, tip: milliseconds(ms) })),
    rules: ["median", "p99"].map((name) => ({ y: latency[name], label: `${name} ${milliseconds(latency[name])}` })),
    height: 200,
  });
  const note = `${counted(latency.runs, "whole run")}, with no clock between the operators.`;
  panel("latency", "Latency", overhead == null ? note : `${note} The operators' medians add up to ${milliseconds(latency.median - overhead)}.`, chart);
}
