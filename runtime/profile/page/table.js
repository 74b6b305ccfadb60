// Tables that sort. A column is {title, value(row), format(value, row), text}.
const text = (title, value, format = breakable) => ({ title, value, format, text: true });
const number = (title, value, format = figure) => ({ title, value, format });

// A browser takes seconds to lay out thousands of rows, so the rest wait for a click.
function sortableTable(columns, unsorted) {
  const rows = [...unsorted];
  let shown = 60;
  const body = html("tbody", {});
  const more = html("button", { click: () => show((shown = Infinity)) }, `Show all ${rows.length} rows`);
  const cell = (column, row) => {
    const value = column.value(row);
    return html("td", { class: column.text ? "text" : null }, value != null && column.format(value, row));
  };
  const show = () => {
    refill(body, rows.slice(0, shown).map((row) => html("tr", {}, columns.map((column) => cell(column, row)))));
    more.hidden = rows.length <= shown;
  };
  const sortBy = (column, title) => {
    const current = title.getAttribute("aria-sort");
    const ascending = current ? current === "descending" : Boolean(column.text);
    titles.forEach((other) => other.removeAttribute("aria-sort"));
    title.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    const key = (row) => column.value(row) ?? (column.text ? "" : -Infinity);
    rows.sort((a, b) => (ascending ? 1 : -1) * ((key(a) > key(b)) - (key(a) < key(b))));
    show();
  };
  const titles = columns.map((column, i) =>
    html("th", { class: column.text ? "text" : null, click: () => sortBy(column, titles[i]) }, html("button", {}, column.title)),
  );
  show();
  return [html("div", { class: "scrolls" }, html("table", {}, html("thead", {}, html("tr", {}, titles)), body)), more];
}

// A table that is there for those who ask.
const foldedTable = (title, columns, rows) => html("details", {}, html("summary", {}, title), sortableTable(columns, rows));
