// A layered layout, from top to bottom, after Sugiyama: assign layers, order each, then place it.
const [LAYER_GAP, BOX_GAP] = [18, 12];

// A box is one layer below its last source. One without a source sits just above its first target.
// A box marked `first` stays on top, and one marked `last` goes below all others.
function assignLayers(boxes, edges) {
  for (const box of boxes) {
    box.layer = 1 + largest([-1, ...edges.filter(([, to]) => to === box).map(([from]) => from.layer)]);
  }
  if (boxes.at(-1).last) boxes.at(-1).layer = 1 + largest(boxes.slice(0, -1).map((box) => box.layer));
  for (const box of boxes.filter(({ layer }) => layer === 0)) {
    const targets = edges.filter(([from]) => from === box);
    if (targets.length > 0 && !box.first) box.layer = smallest(targets.map(([, to]) => to.layer)) - 1;
  }
}

// An edge gets a waypoint in each layer that it passes. Edges from one box share theirs, so a mask
// that every block reads takes one lane. Returns the layers, and each edge as its boxes and waypoints.
function addWaypoints(boxes, edges) {
  const layers = Array.from({ length: 1 + largest(boxes.map((box) => box.layer)) }, () => []);
  const add = (box) => layers[box.layer].push(Object.assign(box, { above: new Set(), below: new Set(), lane: [] }));
  boxes.forEach(add);
  const routes = edges.map(([from, to]) => {
    while (from.lane.length < to.layer - from.layer - 1) {
      from.lane.push({ width: 0, layer: from.layer + from.lane.length + 1 });
      add(from.lane.at(-1));
    }
    const route = [from, ...from.lane.slice(0, to.layer - from.layer - 1), to];
    for (let i = 1; i < route.length; ++i) {
      route[i - 1].below.add(route[i]);
      route[i].above.add(route[i - 1]);
    }
    return route;
  });
  return { layers, routes };
}

// Moves a layer's boxes as near to their `goal` as their order allows. Boxes that would collide
// form a block, which sits at the mean of its goals.
function placeLayer(layer) {
  const blocks = [];
  let offset = 0;
  for (const box of layer) {
    box.offset = offset + box.width / 2;
    offset += box.width + BOX_GAP;
    let block = { boxes: [box], shift: box.goal - box.offset };
    while (blocks.length > 0 && blocks.at(-1).shift > block.shift) {
      const joined = [...blocks.pop().boxes, ...block.boxes];
      // Waypoints give way to boxes, which keeps the main path straight.
      const weight = (each) => each.width + 1;
      block = { boxes: joined, shift: sum(joined.map((b) => weight(b) * (b.goal - b.offset))) / sum(joined.map(weight)) };
    }
    blocks.push(block);
  }
  for (const { boxes, shift } of blocks) for (const box of boxes) box.x = shift + box.offset;
}

// Sweeps up and down, and pulls each box to the mean of its neighbours, which undoes most crossings.
function orderAndPlace(layers) {
  for (const box of layers.flat()) box.x = 0;
  for (const side of ["above", "below", "above", "below", "above"]) {
    for (const layer of side === "above" ? layers : [...layers].reverse()) {
      for (const box of layer) {
        const neighbours = [...box[side]];
        const weight = (other) => (box.width > 0 ? other.width + 1 : 1);
        box.goal = neighbours.length > 0 ? sum(neighbours.map((n) => weight(n) * n.x)) / sum(neighbours.map(weight)) : box.x;
      }
      placeLayer(layer.sort((a, b) => a.goal - b.goal));
    }
  }
}

// `boxes` are {width, height}, with every source before its targets, and an edge is [from, to].
// Gives each box the `x` of its middle and the `y` of its top. Returns the size, and the edges' paths.
function layOut(boxes, edges) {
  assignLayers(boxes, edges);
  const { layers, routes } = addWaypoints(boxes, edges);
  orderAndPlace(layers);
  const left = smallest(layers.flat().map((box) => box.x - box.width / 2));
  let top = 0;
  for (const layer of layers) {
    const bottom = top + largest([0, ...layer.map((box) => box.height ?? 0)]);
    for (const box of layer) Object.assign(box, { x: box.x - left, y: top, bottom });
    top = bottom + LAYER_GAP;
  }
  // Edges bend only between layers, so none crosses a box.
  const bend = (from, to) => `V${from.bottom}C${from.x},${to.y - LAYER_GAP / 3} ${to.x},${from.bottom + LAYER_GAP / 3} ${to.x},${to.y}`;
  const path = ([first, ...rest]) =>
    `M${first.x},${first.y + first.height}${rest.map((box, i) => bend(rest[i - 1] ?? first, box)).join("")}`;
  return {
    width: largest(layers.flat().map((box) => box.x + box.width / 2)),
    height: top - LAYER_GAP,
    paths: routes.map(path),
  };
}
