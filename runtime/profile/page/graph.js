// The net as a graph of groups. An open group is laid out alone, and is one box to those around it.
const [NODE_HEIGHT, FRAME_PADDING, FRAME_TITLE] = [38, 8, 24];

// Gives each operator its `sources` and `targets` among `ops`.
function connect(ops) {
  const writers = new Map();
  for (const op of ops) {
    op.sources = [...new Set(op.inputs.map((blob) => writers.get(blob.name)).filter(Boolean))];
    op.targets = [];
    for (const source of op.sources) source.targets.push(op);
    for (const blob of op.outputs) writers.set(blob.name, op);
  }
}

// What enters a group comes from `entry`, and what leaves it goes to `exit`.
function edgesBetween(boxes, entry, exit) {
  const boxOf = new Map(boxes.flatMap((box) => box.node.ops.map((op) => [op, box])));
  return boxes.flatMap((box) => {
    const sources = new Set(box.node.ops.flatMap((op) => op.sources).map((op) => boxOf.get(op) ?? entry));
    sources.delete(box);
    const leaves = box.node.ops.some((op) => op.targets.some((target) => !boxOf.has(target)));
    return [...[...sources].map((source) => [source, box]), ...(leaves ? [[box, exit]] : [])];
  });
}

// A box is {node, width, height, content}, and its content is drawn from the top left.
function closedBox(node, view) {
  const [title, detail] = [fitted(node.label, 200, "bold"), timeAndShare(node.ops)];
  const width = largest([124, textWidth(title, "bold") + 32, textWidth(detail) + 16]);
  const line = (y, kind, string) => svg("text", { class: kind, x: 8, y }, string);
  const size = { width, height: NODE_HEIGHT, rx: 6 };
  const content = svg(
    "g",
    { class: `node ${passOf(node.ops[0])}`, ...view.control(node) },
    svg("title", {}, node.op ? describe(node.op) : `${node.label}: ${counted(node.ops.length, "operator")}`),
    svg("rect", { ...size, "fill-opacity": 0.04 + 0.5 * Math.min(timeOf(node.ops) / view.slowest, 1) }),
    line(16, "title", title),
    line(31, null, detail),
    node.children && svg("text", { class: "title", x: width - 8, y: 16, "text-anchor": "end" }, "+"),
  );
  return { node, ...size, content };
}

function insideOf(node, view) {
  const boxes = node.children.map((child) => (child.open ? openBox : closedBox)(child, view));
  const [entry, exit] = [{ width: 0, height: 0, first: true }, { width: 0, height: 0, last: true }];
  const edges = edgesBetween(boxes, entry, exit);
  const used = (port) => (edges.some((edge) => edge.includes(port)) ? [port] : []);
  const { width, height, paths } = layOut([...used(entry), ...boxes, ...used(exit)], edges);
  const content = [
    paths.map((d) => svg("path", { class: "edge", d })),
    boxes.map((box) => svg("g", { transform: `translate(${box.x - box.width / 2},${box.y})` }, box.content)),
  ];
  return { width, height, content, entry, exit };
}

function openBox(node, view) {
  const inside = insideOf(node, view);
  const [enters, leaves] = [inside.entry.x != null, inside.exit.x != null];
  const top = FRAME_TITLE + (enters ? 0 : FRAME_PADDING);
  const [width, height] = [inside.width + 2 * FRAME_PADDING, top + inside.height + FRAME_PADDING];
  const content = [
    svg("rect", { class: "frame", width, height, rx: 8 }),
    svg(
      "g",
      { class: "node opened", ...view.control(node) },
      svg("rect", { width, height: FRAME_TITLE, rx: 8 }),
      svg("text", { class: "title", x: 8, y: 16 }, fitted(node.label, width - 30, "bold")),
      svg("text", { class: "title", x: width - 8, y: 16, "text-anchor": "end" }, "−"),
    ),
    svg("g", { transform: `translate(${FRAME_PADDING},${top})` }, inside.content),
    leaves && svg("path", { class: "edge", d: `M${FRAME_PADDING + inside.exit.x},${height - FRAME_PADDING}V${height}H${width / 2}` }),
  ];
  return { node, width, height, content };
}

// A group holds only operators that run one after another, so the groups form no cycle.
function graphTree(ops) {
  connect(ops);
  const tree = withRanges(scopeTree(ops, runsOf));
  const root = tree.op ? { ops, children: [tree] } : tree;
  openSlowest(root, 16);
  return root;
}

const closedNodes = (node) => (node.open ? node.children.flatMap(closedNodes) : [node]);

function showGraph() {
  const passes = groupBy(operators, passOf).map(graphTree);
  const frame = html("div", { class: "scrolls graph" });
  const selection = html("p", { class: "selection", "aria-live": "polite" });
  const controls = new Map();
  let root = passes[0];

  const draw = () => {
    const view = { control, slowest: largest(closedNodes(root).map((node) => timeOf(node.ops))) };
    const { width, height, content } = insideOf(root, view);
    const { scrollTop } = frame;
    refill(frame, svg("svg", { width: width + 4, height: height + 4 }, svg("g", { transform: "translate(2,2)" }, content)));
    frame.scrollTop = scrollTop;
    tabs.forEach((tab, i) => tab.setAttribute("aria-pressed", passes[i] === root));
  };
  const activate = (node) => {
    if (node.op) return refill(selection, describe(node.op));
    node.open = !node.open;
    draw();
    const element = frame.querySelector(`[data-node="${controls.get(node)}"]`);
    element.focus({ preventScroll: true });
    element.scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  const control = (node) => {
    if (!controls.has(node)) controls.set(node, controls.size);
    return {
      "data-node": controls.get(node),
      role: "button",
      tabindex: 0,
      "aria-expanded": node.children && Boolean(node.open),
      click: () => activate(node),
      keydown: (event) => event.key === "Enter" && activate(node),
    };
  };
  const tabs = passes.map((pass) => html("button", { click: () => draw((root = pass)) }, passOf(pass.ops[0])));

  draw();
  const note = "Data flows down, and a deeper colour takes longer. Click a group to open it, or an operator for its shapes.";
  const apart = " Edges between the two passes are left out.";
  panel("graph", "Graph", note + (passes.length > 1 ? apart : ""), [passes.length > 1 && html("div", { class: "tools" }, tabs), frame, selection]);
  frame.scrollLeft = (frame.scrollWidth - frame.clientWidth) / 2;
}
