// Names from the net only ever reach the page as text nodes.
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child != null) element.append(child);
  return element;
}
const html = (tag, attributes, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const sum = (values) => values.reduce((a, b) => a + b, 0);
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);

const figure = (value) => (Math.abs(value) >= 100 ? value.toFixed(0) : value.toPrecision(3));
const percent = (fraction) => `${(100 * fraction).toFixed(0)}%`;
const shortened = (text, most) =>
  text.length <= most ? text : `${text.slice(0, most / 3)}…${text.slice(1 - (2 * most) / 3)}`;

// From pale for 0 to deep orange for 1.
const heat = (fraction) => `hsl(${44 - 30 * fraction} 90% ${92 - 34 * fraction}%)`;

function tooltip(op) {
  const roofline = op.roofline ? `\n${percent(op.roofline.share)} of ${op.roofline.limit}` : "";
  const nodes = op.nodes?.length > 1 ? `\nholds:\n${op.nodes.join("\n")}` : "";
  return svg("title", {}, `#${op.position} ${op.type} ${op.name}\n${figure(op.median_ms)} ms in ${op.precision}${roofline}${nodes}`);
}

// A column is {title, value(row), format(value), text}. A click on a title sorts by it.
function sortableTable(columns, rows) {
  const body = html("tbody", {});
  const cell = (column, row) => {
    const value = column.value(row);
    if (column.text) return html("td", { class: "text", title: value ?? "" }, value);
    return html("td", {}, value == null ? "" : (column.format ?? figure)(value));
  };
  const lines = rows.map((row) => ({ row, line: html("tr", {}, columns.map((c) => cell(c, row))) }));
  const show = () => lines.forEach(({ line }) => body.append(line));
  const titles = columns.map((column) => {
    const title = html("th", column.text ? { class: "text" } : {}, html("button", {}, column.title));
    title.addEventListener("click", () => {
      const current = title.getAttribute("aria-sort");
      const ascending = current ? current === "descending" : Boolean(column.text);
      titles.forEach((other) => other.removeAttribute("aria-sort"));
      title.setAttribute("aria-sort", ascending ? "ascending" : "descending");
      const key = ({ row }) => column.value(row) ?? (column.text ? "" : -Infinity);
      lines.sort((a, b) => (ascending ? 1 : -1) * ((key(a) > key(b)) - (key(a) < key(b))));
      show();
    });
    return title;
  });
  show();
  return html("div", { class: "scrolls" }, html("table", {}, html("thead", {}, html("tr", {}, titles)), body));
}
