// Points and lines on two axes.

// Scales have `ticks`, at least `spacing` pixels apart.
function logScale(values, from, to, spacing) {
  const positive = values.filter((value) => value > 0);
  const [low, high] = [Math.log10(smallest(positive)) - 0.1, Math.log10(largest(positive)) + 0.1];
  const scale = (value) => from + ((Math.max(Math.log10(value), low) - low) / (high - low)) * (to - from);
  const decade = Math.abs(to - from) / (high - low);
  const digits = decade > 7 * spacing ? [1, 2, 3, 5, 7] : decade > 3.4 * spacing ? [1, 2, 5] : [1];
  scale.ticks = [];
  for (let power = Math.floor(low); power <= high; power += Math.ceil(spacing / decade)) {
    scale.ticks.push(...digits.map((digit) => Number(`${digit}e${power}`)).filter((t) => t >= 10 ** low && t <= 10 ** high));
  }
  return scale;
}

function linearScale(values, from, to, spacing, { whole, margin = 0.1 }) {
  const low = Math.min(smallest(values), 0);
  const range = (1 + margin) * (Math.max(largest(values), 0) - low) || 1;
  const scale = (value) => from + ((value - low) / range) * (to - from);
  const least = Math.max((range * spacing) / Math.abs(to - from), whole ? 1 : 0);
  const step = [1, 2, 5, 10].map((digit) => digit * 10 ** Math.floor(Math.log10(least))).find((size) => size >= least);
  scale.ticks = [];
  for (let i = Math.ceil(low / step); i * step <= low + range; ++i) scale.ticks.push(Number((i * step).toPrecision(6)));
  return scale;
}

const tickText = (value) => (value !== 0 && (Math.abs(value) < 1e-3 || value >= 1e6) ? value.toExponential() : String(value));

// An axis is {title, log, whole, margin, covers}: `covers` are more values for it to reach.
//   points  {x, y, label, tip, kind, radius}; the first get their labels first
//   lines   {points: [[x, y], ..], label, kind, filled}
//   rules   {x or y, label, kind}, across the whole plot
function plot({ x: xAxis, y: yAxis, points = [], lines = [], rules = [], height = 300 }) {
  points = points.filter((point) => Number.isFinite(point.x) && Number.isFinite(point.y));
  const scaleOf = (axis, key, ...pixels) => {
    const corners = lines.flatMap((line) => line.points).map(([x, y]) => ({ x, y }));
    const values = [...points, ...corners, ...rules].map((item) => item[key]).concat(axis.covers).filter(Number.isFinite);
    return (axis.log && largest(values) > 0 ? logScale : linearScale)(values, ...pixels, axis);
  };

  return responsive((width) => {
    const area = { top: 22, bottom: height - 38, right: width - 16 };
    const y = scaleOf(yAxis, "y", area.bottom, area.top, 32);
    area.left = 10 + largest([12, ...y.ticks.map((tick) => textWidth(tickText(tick)))]);
    const x = scaleOf(xAxis, "x", area.left, area.right, 56);
    const { left, right, top, bottom } = area;
    const caption = (cx, cy, anchor, string) => svg("text", { x: cx, y: cy, "text-anchor": anchor }, string);
    const fits = (tick) => textWidth(tickText(tick)) / 2 <= Math.min(x(tick), width - x(tick));

    const dots = points.map((point) => ({ radius: 4, kind: "series-0", ...point, at: [x(point.x), y(point.y)] }));
    const paths = [
      ...rules.map((rule) => ({
        ...rule,
        kind: `${rule.kind ?? "muted"} dashed`,
        corners: rule.x == null ? [[left, y(rule.y)], [right, y(rule.y)]] : [[x(rule.x), top], [x(rule.x), bottom]],
      })),
      ...lines.map((line) => ({ kind: "series-0", ...line, corners: line.points.map(([u, v]) => [x(u), y(v)]) })),
    ].filter((path) => path.corners.length > 0);
    const stroke = ({ corners, kind, filled }) => [
      filled && svg("path", { class: `area ${kind}`, d: `M${corners[0][0]},${bottom}L${corners.join("L")}V${bottom}` }),
      svg("path", { class: `line ${kind}`, d: `M${corners.join("L")}` }),
    ];
    const dot = ({ at: [cx, cy], radius, kind, tip }) =>
      svg("circle", { class: `dot ${kind}`, cx, cy, r: radius }, tip && svg("title", {}, tip));

    const anchorsOf = (corners) => [...pointsAlong(corners).filter((_, i) => i % 3 === 2), corners.at(-1)];
    const labels = [
      ...paths.map((path) => ({ text: path.label, anchors: path.label && anchorsOf(path.corners), kind: path.kind })),
      ...dots.map(({ label, at, radius }) => ({ text: label, anchors: [at], radius, kind: "ink" })),
    ].filter((label) => label.text);
    const outline = ({ at: [cx, cy], radius: r }) => [[cx - r, cy], [cx + r, cy], [cx, cy - r], [cx, cy + r]];
    const obstacles = [...dots.flatMap(outline), ...paths.flatMap((path) => pointsAlong(path.corners))];

    return svg(
      "svg",
      { width, height, role: "img", "aria-label": `${yAxis.title} against ${xAxis.title}` },
      x.ticks.map((t) => [svg("path", { class: "grid", d: `M${x(t)},${top}V${bottom}` }), fits(t) && caption(x(t), bottom + 18, "middle", tickText(t))]),
      y.ticks.map((t) => [svg("path", { class: "grid", d: `M${left},${y(t)}H${right}` }), caption(left - 6, y(t) + 4, "end", tickText(t))]),
      caption(0, 11, "start", fitted(yAxis.title, width)),
      caption(width / 2, height - 4, "middle", fitted(xAxis.title, width)),
      paths.map(stroke),
      highestFirst(dots, (point) => point.radius).map(dot),
      placeLabels(labels, obstacles, { ...area, left: left + 2, right: width }),
    );
  });
}
