// The settings of a sweep: what is best, throughput against latency, and a table.

const sizesOf = (point) => (point.dimensions ?? []).map(({ name, size }) => `${name}=${size}`).join(", ");
// Older profiles have only the median.
const itemsPerSecond = (point) => point.items_per_second ?? (1e3 * point.batch) / point.median_ms;

function sweepPlot(points, limit) {
  const varied = ["batch", "threads", "callers", "rate"].filter((key) => points.some((point) => point[key] !== points[0][key]));
  const settingOf = (point) => varied.map((key) => `${key}=${point[key]}`).join(" ");
  const hasP99 = points.some((point) => point.p99_ms != null);
  const latencyOf = (point) => (hasP99 ? (point.p99_ms ?? point.max_ms) : point.median_ms);
  const groups = groupBy(points, sizesOf);
  const kindOf = (point) => `series-${groups.findIndex((group) => group.includes(point)) % 6}`;
  const isUnsure = (point) => point.overloaded || (hasP99 && point.p99_ms == null);

  // The settings that no other beats in both throughput and latency.
  const frontOf = (group) => {
    const front = [];
    for (const point of highestFirst(group, (each) => -latencyOf(each))) {
      if (!isUnsure(point) && (front.length === 0 || itemsPerSecond(point) > itemsPerSecond(front.at(-1)))) front.push(point);
    }
    return front;
  };
  const fronts = groups.map(frontOf);
  const worthALabel = new Set(points.length <= 8 ? points : fronts.flat());
  const dot = (point) => ({
    x: latencyOf(point),
    y: itemsPerSecond(point),
    label: point.best ? `best: ${settingOf(point) || sizesOf(point)}` : worthALabel.has(point) && settingOf(point),
    tip: `${sizesOf(point)} ${settingOf(point)}\n${figure(itemsPerSecond(point))} items/s at ${milliseconds(latencyOf(point))}`.trim(),
    kind: isUnsure(point) ? "muted" : kindOf(point),
    radius: point.best ? 7 : 4,
  });
  return [
    plot({
      x: { title: `${hasP99 ? "p99" : "median"}, ms`, log: true },
      y: { title: "items/s", log: groups.length > 1 },
      points: highestFirst(points, (point) => Number(point.best ?? 0)).map(dot),
      lines: fronts.map((front, i) => ({ points: front.map((point) => [latencyOf(point), itemsPerSecond(point)]), kind: kindOf(groups[i][0]) })),
      rules: limit && hasP99 ? [{ x: limit, label: "limit" }] : [],
      height: 340,
    }),
    legend([
      ...groups.map(([first]) => groups.length > 1 && [kindOf(first), sizesOf(first)]),
      points.some(isUnsure) && ["muted", "overloaded, or too few requests for a p99 and drawn at the slowest"],
    ]),
  ];
}

function sweepTable(points) {
  const notesOf = (point) => [
    point.best && "best",
    point.overloaded && "overloaded",
    point.unserved > 0 && `${point.unserved} unserved`,
    point.contended && "shared its cores",
  ];
  const inMebibytes = (bytes) => (bytes ? bytes / 2 ** 20 : null);
  const columns = [
    ...(points[0].dimensions ?? []).map(({ name }, i) => number(name, (point) => point.dimensions[i]?.size, String)),
    ...["batch", "threads", "callers", "rate", "requests"].map((key) => number(key, (point) => point[key] || null, String)),
    number("requests/s", (point) => point.requests_per_second),
    number("items/s", itemsPerSecond),
    number("p50, ms", (point) => point.median_ms),
    ...["p90", "p99", "max"].map((key) => number(key, (point) => point[`${key}_ms`] || null)),
    number("peak MiB", (point) => inMebibytes(point.peak_bytes)),
    number("loading", (point) => inMebibytes(point.loading_peak_bytes)),
    number("GPU MiB", (point) => inMebibytes(point.gpu_bytes)),
    // Notes that wrapped would make tall rows on a phone.
    text("notes", (point) => notesOf(point).filter(Boolean).join(", ").replaceAll(" ", "\u00a0")),
  ];
  return sortableTable(columns.filter((column) => points.some(column.value)), points);
}

function showSweep(points, { arrivals, seconds, max_p99_ms: limit, conclusions = [] } = {}) {
  const loads = { closed: "Each caller calls again at once", even: "Requests arrive evenly", poisson: "Requests arrive at random" };
  const method = arrivals ? `${loads[arrivals]}, for ${seconds} s. Latency counts from when a request was due.` : "Whole runs, one after the other.";
  const content = [
    conclusions.map((sentence) => html("p", {}, html("strong", {}, sentence))),
    points.length > 1 && sweepPlot(points, limit),
    sweepTable(points),
  ];
  const lines = points.length > 1 ? " A line joins the settings that no other beats on both axes." : "";
  panel("sweep", arrivals ? "Serving" : "Sweep", method + lines, content, "wide");
}
