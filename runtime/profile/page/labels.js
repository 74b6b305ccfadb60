// Places a plot's labels, so that none leaves the plot or overlaps another.
const LABEL_HEIGHT = 16;

const covers = (box, [x, y], margin) =>
  x > box.x - margin && x < box.x + box.width + margin && y > box.y - margin && y < box.y + LABEL_HEIGHT + margin;
const overlap = (a, b) =>
  a.x < b.x + b.width + 6 && b.x < a.x + a.width + 6 && Math.abs(a.y - b.y) < LABEL_HEIGHT;

// Points a few pixels apart along a line, which stand for it as an obstacle.
function pointsAlong(corners) {
  return corners.slice(1).flatMap(([x1, y1], i) => {
    const [x0, y0] = corners[i];
    const count = Math.ceil(Math.hypot(x1 - x0, y1 - y0) / 7);
    return Array.from({ length: count }, (_, k) => [x0 + ((x1 - x0) * k) / count, y0 + ((y1 - y0) * k) / count]);
  });
}

// The boxes around an anchor, each with the point at which a leader would touch it.
function* boxesAround(anchor, radius, width) {
  for (const gap of [3, 14, 28, 46, 70]) {
    for (const [dx, dy] of [[0, -1], [1, 0], [-1, 0], [0, 1], [1, -1], [-1, -1], [1, 1], [-1, 1]]) {
      const reach = (radius + gap) / Math.hypot(dx, dy);
      const [x, y] = [anchor[0] + dx * reach, anchor[1] + dy * reach];
      yield { x: x + ((dx - 1) * width) / 2, y: y + ((dy - 1) * LABEL_HEIGHT) / 2, width, gap, anchor, touch: [x, y] };
    }
  }
}

// A label is {text, anchors, radius, kind}. In turn, each takes the free box that is nearest
// to an anchor and hides the fewest `obstacles`. One that finds none is left out.
function placeLabels(labels, obstacles, area) {
  const taken = [];
  const cellOf = ([x, y]) => `${Math.round(x / 6)} ${Math.round(y / 6)}`;
  const cells = new Set(obstacles.map(cellOf));
  const marks = groupBy(obstacles, cellOf).map((cell) => cell[0]);
  const isFree = (box) =>
    box.x >= area.left && box.x + box.width <= area.right && box.y >= area.top && box.y + LABEL_HEIGHT <= area.bottom &&
    !taken.some((other) => overlap(box, other));
  const costOf = (box) =>
    box.gap +
    25 * marks.filter((mark) => covers(box, mark, 2)).length +
    6 * pointsAlong([box.anchor, box.touch]).slice(2).filter((point) => cells.has(cellOf(point))).length +
    25 * pointsAlong([box.anchor, box.touch]).filter((point) => taken.some((other) => covers(other, point, 0))).length;

  return labels.map(({ text: whole, anchors, radius = 0, kind }) => {
    const string = fitted(whole, 0.7 * (area.right - area.left));
    const boxes = anchors.flatMap((anchor) => [...boxesAround(anchor, radius, textWidth(string))]).filter(isFree);
    const costs = boxes.map(costOf);
    const box = boxes[costs.indexOf(smallest(costs))];
    if (!box) return null;
    taken.push(box);
    marks.push(...pointsAlong([box.anchor, box.touch]));
    return [
      box.gap > 3 && svg("path", { class: "leader", d: `M${box.anchor}L${box.touch}` }),
      svg("text", { class: `label ${kind}`, x: box.x, y: box.y + 12 }, string),
    ];
  });
}
