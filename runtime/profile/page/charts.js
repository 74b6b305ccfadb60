const WIDTH = 640;
const chart = (height, ...children) => svg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, role: "img" }, children);
const label = (x, y, text, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, text);

// A logarithmic scale over the whole powers of ten that cover `values`.
function logScale(values, from, to) {
  const low = Math.floor(Math.log10(smallest(values)));
  const high = Math.max(Math.ceil(Math.log10(largest(values))), low + 1);
  const scale = (value) => from + ((Math.log10(value) - low) / (high - low)) * (to - from);
  scale.ticks = Array.from({ length: high - low + 1 }, (_, i) => Number(`1e${low + i}`));
  return scale;
}

// An operator is placed by the FLOPs that it really does, so Winograd stays under the roof.
// Each of `ceilings` is a further roof, for the operators that ran in its precision.
function rooflineChart(limits, ceilings, operators) {
  const [top, bottom, left, right] = [16, 320, 48, WIDTH - 16];
  const roofs = [{ precision: "float32", flops_per_second: limits.flops_per_second }, ...ceilings];
  const peak = largest(roofs.map((roof) => roof.flops_per_second)) / 1e9;
  const points = operators
    .filter((op) => op.flops > 0 && op.bytes > 0)
    .map((op) => {
      const flops = op.flops - (op.saved_flops ?? 0);
      return { op, intensity: flops / op.bytes, rate: flops / op.median_ms / 1e6 };
    });
  const ridge = (level, rate = peak) => (rate * 1e9) / level.bytes_per_second;
  const x = logScale([0.1, ...points.map((p) => p.intensity), ...limits.levels.map((level) => ridge(level))], left, right);
  const y = logScale([peak * 1.2, limits.flops_per_second / 2e10, ...points.map((p) => p.rate)], bottom, top);
  const slowest = largest(operators.map((op) => op.median_ms));
  const roof = (level, i) => {
    const rate = level.bytes_per_second / 1e9;
    const start = Math.max(x.ticks[0], y.ticks[0] / rate);
    const path = `M${x(start)},${y(start * rate)}L${x(ridge(level))},${y(peak)}`;
    const name = `${level.name} ${figure(rate)} GB/s`;
    return [
      svg("path", { class: "roof", d: path }, svg("title", {}, name)),
      label(right - 8, bottom - 14 * (limits.levels.length - i) + 6, name, "end"),
    ];
  };
  // Ceilings may coincide, so each name has a place of its own along its line.
  const ceiling = ({ precision, flops_per_second }, i) => {
    const rate = flops_per_second / 1e9;
    const start = Math.max(left, x(ridge(limits.levels[0], rate)));
    return [
      svg("path", { class: "roof", d: `M${start},${y(rate)}H${right}` }),
      label(right - 140 * i, y(rate) - 5, `${precision} ${figure(rate)} GFLOP/s`, "end"),
    ];
  };
  const dot = ({ op, intensity, rate }) => {
    const weight = op.median_ms / slowest;
    const place = { cx: x(intensity), cy: y(rate), r: 3 + 6 * Math.sqrt(weight) };
    return svg("circle", { class: "dot", fill: heat(0.35 + 0.65 * weight), ...place }, tooltip(op));
  };
  return chart(
    bottom + 36,
    x.ticks.map((t) => [svg("path", { class: "grid", d: `M${x(t)},${top}V${bottom}` }), label(x(t), bottom + 14, t)]),
    y.ticks.map((t) => [svg("path", { class: "grid", d: `M${left},${y(t)}H${right}` }), label(left - 6, y(t) + 4, t, "end")]),
    limits.levels.map(roof),
    roofs.map(ceiling),
    label((left + right) / 2, bottom + 32, "FLOPs for each byte; GFLOP/s upward"),
    points.map(dot),
  );
}

// A row is {name, ms, gain, tip}. The pale part of a bar is what could be won.
function barChart(rows) {
  const [left, room, step] = [250, WIDTH - 320, 22];
  const longest = largest(rows.map((row) => row.ms));
  const bar = (i, ms, opacity) =>
    svg("rect", { class: "bar", x: left, y: i * step + 3, width: (ms / longest) * room, height: step - 6, opacity });
  return chart(
    rows.length * step,
    rows.map((row, i) =>
      svg(
        "g",
        {},
        row.tip ?? svg("title", {}, row.name),
        label(left - 8, i * step + 15, shortened(row.name, 39), "end"),
        bar(i, row.ms, 0.35),
        bar(i, row.ms - row.gain, 1),
        label(left + (row.ms / longest) * room + 6, i * step + 15, `${figure(row.ms)} ms`, "start"),
      ),
    ),
  );
}

// The last bin also takes the runs beyond the 99th percentile.
function histogram(samples, latency) {
  const [bins, bottom, left, right] = [40, 150, 24, WIDTH - 24];
  const low = latency.min;
  const range = Math.max(latency.p99 - low, low * 1e-3);
  const counts = new Array(bins).fill(0);
  for (const ms of samples) counts[Math.min(Math.floor(((ms - low) / range) * bins), bins - 1)] += 1;
  const x = (ms) => left + ((ms - low) / range) * (right - left);
  const bar = (count, i) => {
    const height = (count / largest(counts)) * (bottom - 20);
    const place = { x: x(low + (i * range) / bins), y: bottom - height, width: (right - left) / bins - 1, height };
    return svg("rect", { class: "bar", ...place }, svg("title", {}, `${count} runs`));
  };
  return chart(
    bottom + 20,
    counts.map(bar),
    svg("path", { class: "roof", d: `M${x(latency.median)},14V${bottom}M${left},${bottom}H${right}` }),
    label(x(latency.median), 10, "median"),
    label(left, bottom + 15, `${figure(low)} ms`, "start"),
    label(right, bottom + 15, `${figure(low + range)} ms or more`, "end"),
  );
}
