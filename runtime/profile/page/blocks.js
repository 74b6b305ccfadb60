// The time of each scope, as a tree that opens.

// The repeats of a block share a row, unless they are all that there is.
function withRepeats(node) {
  if (node.op) return node;
  const children = node.children.map(withRepeats);
  const kinds = groupBy(children, patternOf);
  if (kinds.length === 1) return { ...node, children, repeats: children.length };
  return { ...node, children: kinds.map((kind) => (kind.length > 1 ? { ...rangeOf(kind), repeats: kind.length } : kind[0])) };
}

// Beyond a few, the operators of a group that take little of its time share a row.
function withMinorFolded(node) {
  if (node.op) return node;
  const children = node.children.map(withMinorFolded);
  const least = 0.02 * timeOf(node.ops);
  const minor = new Set(children.filter((child) => child.op && child.op.median_ms < least));
  if (minor.size < 3 || children.length - minor.size < 1) return { ...node, children };
  const folded = { ...rangeOf([...minor]), label: "short operators", first: null, last: null };
  return { ...node, children: [...children.filter((child) => !minor.has(child)), folded] };
}

function blockDetail(node) {
  if (node.op) return nameWithin(node);
  if (!node.repeats) return counted(node.ops.length, "operator");
  return `${node.repeats} blocks, mean ${milliseconds(timeOf(node.ops) / node.repeats)}`;
}

// Children are drawn when their group first opens.
function blockRow(node) {
  const row = barRow({ title: node.label, detail: blockDetail(node), value: timeAndShare(node.ops), bars: [timeBar(node.ops)] }, totalMs);
  if (node.op) return row;
  const inside = html("div", { class: "inside" });
  const draw = () => inside.hasChildNodes() || refill(inside, node.children.map(blockRow));
  if (node.open) draw();
  return html("details", { open: node.open ? "" : null }, html("summary", { click: draw }, row), inside);
}

function showBlocks() {
  const tree = scopeTree(operators, groupBy);
  if (!tree.children?.some((child) => child.children)) return;
  const root = withRanges(withMinorFolded(withRepeats(tree)));
  openSlowest(root, 17);
  const note = "Operators are grouped by the scopes in their names. Click a group to open it.";
  panel("blocks", "Time by block", note, [timeLegend(), html("div", { class: "scrolls tree" }, root.children.map(blockRow))]);
}
