// Left to right. An operator stands one column after the last that it depends on.
function graphChart(operators) {
  const [width, height, across, down] = [168, 36, 192, 48];
  const writers = new Map();
  const columns = [];
  const nodes = operators.map((op) => {
    const sources = [...new Set(op.inputs.map((blob) => writers.get(blob.name)).filter(Boolean))];
    const column = 1 + largest([-1, ...sources.map((source) => source.column)]);
    const row = (columns[column] = (columns[column] ?? -1) + 1);
    const node = { op, sources, column, x: column * across + 1, y: row * down + 28 };
    for (const blob of op.outputs) writers.set(blob.name, node);
    return node;
  });

  // An edge that skips columns bows up, past the operators between.
  const edge = (from, to) => {
    const [x0, y0, x1, y1] = [from.x + width, from.y + height / 2, to.x, to.y + height / 2];
    const lift = to.column - from.column > 1 ? down : 0;
    return svg("path", { class: "edge", d: `M${x0},${y0}C${x0 + 20},${y0 - lift} ${x1 - 20},${y1 - lift} ${x1},${y1}` });
  };
  const slowest = largest(operators.map((op) => op.median_ms));
  const box = ({ op, x, y }) =>
    svg(
      "g",
      { class: "node" },
      tooltip(op),
      svg("rect", { x, y, width, height, rx: 5, fill: heat(op.median_ms / slowest) }),
      label(x + width / 2, y + 15, shortened(op.type, 24)),
      label(x + width / 2, y + 29, `${shortened(op.name, 15)} ${figure(op.median_ms)}`),
    );
  const size = { width: columns.length * across, height: (largest(columns) + 1) * down + 28 };
  const edges = nodes.map((node) => node.sources.map((source) => edge(source, node)));
  return html("div", { class: "scrolls" }, svg("svg", size, edges, nodes.map(box)));
}
