// The table of rows: sorting, paging, searching and the download.
const PAGE_ROWS = 15;
const table = { fields: page.fields.filter((field) => field.rows || (rows && field.key === "cluster")), sorted: null, descending: false, first: 0, order: [] };

function cellText(field, row) {
  const value = field.rows[row];
  if (field.kind === "share") return Number.isNaN(value) ? "" : value ? "yes" : "no";
  const text = exactText(field, value);
  const long = field.kind === "number" && !Number.isInteger(value) && text.length > 9;
  const short = long ? String(Number(value.toPrecision(Math.max(6, Math.ceil(Math.log10(Math.abs(value))) + 3)))) : text;
  return field.kind === "number" && text ? `${field.prefix ?? ""}${short}${field.suffix ?? ""}` : text;
}

// All rows in the order of a column, with missing values last. It is kept, so a new selection only filters it.
function sortedRows(field, descending) {
  let keys = field.rows;
  if (field.levels) {
    const { compare } = new Intl.Collator("en", { numeric: true });
    const ranks = new Int32Array(field.levels.length);
    [...ranks.keys()].sort((a, b) => compare(field.levels[a], field.levels[b])).forEach((level, rank) => (ranks[level] = rank));
    keys = Float64Array.from(field.rows, (level) => ranks[level] ?? NaN);
  }
  keys = Float64Array.from(keys, (key) => (Number.isNaN(key) ? Infinity : descending ? -key : key));
  return Int32Array.from(keys.keys()).sort((a, b) => keys[a] - keys[b] || a - b);
}

function sortBy(field, descending = table.sorted === field && !table.descending) {
  Object.assign(table, { sorted: field, descending, all: sortedRows(field, descending) });
  table.fields.forEach((other, place) =>
    byId("rows").tHead.rows[0].cells[place].setAttribute("aria-sort", other !== field ? "none" : descending ? "descending" : "ascending"));
  listRows();
}

function listRows() {
  const flags = state.selection?.flags;
  table.all ??= Int32Array.from(rows.neuron.keys());
  table.order = !flags ? table.all : table.sorted ? table.all.filter((row) => flags[row]) : state.selection.list;
  showRows(0);
}

function showRows(first) {
  const { order } = table;
  const shown = [...order.subarray((table.first = first), first + PAGE_ROWS)];
  const lines = shown.map((row) => {
    const choose = (event) => pickRows((other) => other === row, rowTitle(row), event);
    const cells = table.fields.map((field, place) => {
      const text = cellText(field, row).slice(0, 400);
      const colour = field.key === "cluster" && state.cut.clusters[field.rows[row]]?.colour;
      const content = place ? element("span", {}, colour ? swatch(colour) : "", text) : element("button", { onclick: choose }, text || "–");
      return element("td", { class: field.levels ? field.kind : "number" }, content);
    });
    return element("tr", {}, ...cells);
  });
  byId("rows").tBodies[0].replaceChildren(...lines);
  byId("row-range").textContent = order.length
    ? `${whole.format(first + 1)}–${whole.format(first + shown.length)} of ${counted(order.length, state.selection ? "selected row" : "row")}`
    : "No rows";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE_ROWS >= order.length;
}

// A spreadsheet would run text that starts like a formula, so it gets an apostrophe, as in `gsom predict`.
function csvCell(text) {
  const runs = /^([\t\r\n]|\s*[=+\-@＝＋－＠])/.test(text) && !/^[+-]\d+(\.\d+)?([eE][+-]?\d+)?$/.test(text);
  const safe = runs ? `'${text}` : text;
  return /[",;\t\r\n]/.test(safe) ? `"${safe.replaceAll('"', '""')}"` : safe;
}

function download() {
  const line = (cellOf) => `${table.fields.map((field) => csvCell(cellOf(field))).join(",")}\r\n`;
  const lines = Array.from(table.order, (row) => line((field) => exactText(field, field.rows[row])));
  const file = new Blob(["\ufeff", line((field) => field.name), ...lines], { type: "text/csv;charset=utf-8" });
  const link = element("a", { href: URL.createObjectURL(file), download: "rows.csv" });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function startTable() {
  const head = table.fields.map((field) =>
    element("th", { scope: "col", class: field.levels ? "" : "number" }, element("button", { onclick: () => sortBy(field) }, field.name)));
  byId("rows").tHead.append(element("tr", {}, ...head));
  byId("previous").onclick = () => showRows(table.first - PAGE_ROWS);
  byId("next").onclick = () => showRows(table.first + PAGE_ROWS);
  byId("download").onclick = download;
  byId("search").oninput = () => {
    state.search = byId("search").value.trim().toLowerCase();
    refreshSelection();
  };
  on("selection", listRows);
  on("cut", () => (table.sorted?.key === "cluster" ? sortBy(table.sorted, table.descending) : showRows(table.first)));
  if (page.sort) sortBy(fields.get(page.sort), true);
  else listRows();
}
