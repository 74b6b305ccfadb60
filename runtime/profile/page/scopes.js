// Groups operators by the scopes in their names.

// "/encoder/layer.0/Add" is in "/encoder/" and "/encoder/layer.0/". Caffe2's names have no slash
// between blocks, so there a number ends a scope: "res2_0_branch2a" is in "res2_" and "res2_0_".
function scopesOfName(name) {
  const MOST_SCOPES = 12;
  const leaf = name.lastIndexOf("/") + 1;
  return [...name.matchAll(/[^/]\/|\d[_.-](?=.)/g)]
    .filter((match) => match[0][1] === "/" || match.index >= leaf)
    .slice(0, MOST_SCOPES)
    .map((match) => name.slice(0, match.index + 2));
}

// A gradient operator is named after a weight or an earlier layer. It belongs with the operator that
// wrote the blob whose gradient it reads.
function addScopes(ops) {
  const writers = new Map();
  for (const op of ops) {
    const written = op.inputs.map((blob) => /^(.*)_grad(_autosplit_\d+)?$/s.exec(blob.name)?.[1]);
    const forward = op.is_gradient && written.map((name) => writers.get(name) ?? writers.get(name?.slice(1))).find(Boolean);
    op.scopes = forward ? forward.scopes : scopesOfName(op.name);
    if (!op.is_gradient) for (const blob of op.outputs) writers.set(blob.name, op);
  }
}

const withoutSeparators = (name) => name.replace(/^\/|[/_.-]$/g, "");

// A node is {label, ops, children}, and a leaf has `op` in place of `children`. `split` is groupBy,
// or runsOf for groups that run without a break. A scope with one member gets no node of its own.
function scopeTree(ops, split, depth = 0, outer = "") {
  if (ops.length === 1) return { label: typeOf(ops[0]), ops, op: ops[0], outer };
  const parts = split(ops, (op) => op.scopes[depth] ?? op);
  if (parts.length === 1) return scopeTree(ops, split, depth + 1, outer);
  const scope = ops[0].scopes[depth - 1] ?? "";
  const folder = scope.slice(0, scope.lastIndexOf("/") + 1);
  const children = parts.map((part) => scopeTree(part, split, depth + 1, folder));
  return { label: withoutSeparators(scope.slice(outer.length)), ops, children };
}

// An operator's name, without what its group's label has said.
const nameWithin = ({ op, outer }) => (op.name.startsWith(outer) ? op.name.slice(outer.length) : op.name);

function rangeOf(nodes) {
  const name = (node) => node.first ?? (node.op ? `#${node.op.position}` : node.label);
  const [first, last] = [name(nodes[0]), nodes.at(-1).last ?? name(nodes.at(-1))];
  return { label: `${first} to ${last}`, first, last, ops: nodes.flatMap((node) => node.ops), children: nodes };
}

// Cuts a long list of children into ranges, so that no level is too much to take in.
function withRanges(node) {
  const [MOST_CHILDREN, RANGE] = [24, 10];
  if (node.op) return node;
  let children = node.children.map(withRanges);
  while (children.length > MOST_CHILDREN) {
    const ranges = runsOf([...children.entries()], ([i]) => Math.floor(i / RANGE));
    children = ranges.map((range) => (range.length > 1 ? rangeOf(range.map(([, child]) => child)) : range[0][1]));
  }
  return { ...node, children };
}

// Groups whose labels differ only in their numbers, as in res2 or inception_3a, are repeats of one block.
const patternOf = (node) => (node.op ? node : node.label.replace(/\d+([a-z]$)?/g, "0"));

// Opens the slowest groups, as long as at most `room` nodes show. One repeat stands for the others,
// unless there is room for everything.
function openSlowest(root, room) {
  const opened = new Set();
  const mayOpen = (node) => node.children && !node.open && (root.ops.length <= room || !opened.has(patternOf(node)));
  root.open = true;
  for (let shown = root.children; ; ) {
    const [next] = highestFirst(shown.filter(mayOpen), (node) => timeOf(node.ops));
    if (!next || (root.ops.length > room && shown.length + next.children.length > room)) return;
    next.open = true;
    opened.add(patternOf(next));
    shown = [...shown, ...next.children];
  }
}
