// Tables sort and filter, the arrow keys move through them, and what they show can be saved.
const collator = new Intl.Collator("en", { numeric: true });

// Numbers sort by their full value, text naturally, and empty cells come last in either direction.
function compareCells(a, b, sign) {
  if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
  if (a.dataset.v && b.dataset.v) return sign * (Number(a.dataset.v) - Number(b.dataset.v) || 0);
  return sign * collator.compare(a.textContent, b.textContent);
}

function sortBy(table, header, rows) {
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1, column = header.cellIndex;
  for (const other of header.parentElement.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  table.tBodies[0].append(...[...rows].sort((a, b) => compareCells(a.cells[column], b.cells[column], sign)));
}

const shownRows = (table) => [...table.tBodies[0].rows].filter((row) => !row.hidden);

// A table is one stop for the Tab key: this element.
function makeTabStop(table, element) {
  for (const other of table.querySelectorAll('[tabindex="0"]')) other.tabIndex = -1;
  element.tabIndex = 0;
}

// The row or the title that a key moves to. Up from the first row are the titles.
function neighbour(table, from, key) {
  const titles = [...table.querySelectorAll("th button")], rows = shownRows(table);
  if (titles.includes(from)) {
    const at = titles.indexOf(from);
    return { ArrowLeft: titles[at - 1], ArrowRight: titles[at + 1], ArrowDown: rows[0], End: rows.at(-1) }[key];
  }
  const at = rows.indexOf(from), last = rows.length - 1;
  const to = { ArrowUp: at - 1, ArrowDown: at + 1, PageUp: Math.max(at - 10, 0), PageDown: at + 10, Home: 0, End: last }[key];
  return to < 0 ? titles[0] : rows[Math.min(to, last)];
}

// Text that a spreadsheet would run as a formula goes behind an apostrophe, as in the folder's files.
function csvCell(cell) {
  const text = cell.textContent, guard = /^(\s*[=+\-@]|['\t\r])/.test(text) && Number.isNaN(Number(text)) ? "'" : "";
  return cell.dataset.v ?? `"${guard}${text.replaceAll('"', '""')}"`;
}

function saveTable(table) {
  const rows = shownRows(table), part = rows.length < Number(table.dataset.rows) ? `-${rows.length}-of-${table.dataset.rows}` : "";
  const lines = [table.tHead.rows[0], ...rows].map((row) => `${[...row.cells].map(csvCell).join(",")}\r\n`);
  download(`${table.dataset.sheet ?? "table"}${part}.csv`, new Blob(["\ufeff", ...lines], { type: "text/csv" }));
}

function filterRows(block, rows, texts, typed) {
  const kept = new Set(matching(texts, typed)), count = `${kept.size} of ${rows.length} rows`;
  rows.forEach((row, position) => { row.hidden = !kept.has(position); });
  block.querySelector("output").value = count;
  block.querySelector(".filtered").textContent = kept.size < rows.length ? `Filtered by “${typed}”: ${count}.` : "";
  listMatches(block.querySelector(".matches"), kept.size ? "" : typed);
}

for (const block of document.querySelectorAll(".table")) {
  const table = block.querySelector("table"), rows = [...table.tBodies[0].rows], input = block.querySelector("input");
  const resetTabStop = () => makeTabStop(table, shownRows(table)[0] ?? table.querySelector("th button"));
  for (const element of table.querySelectorAll("th button, tbody tr")) element.tabIndex = -1;
  resetTabStop();

  table.addEventListener("focusin", (event) => makeTabStop(table, event.target));
  table.addEventListener("click", (event) => {
    const header = event.target.closest("th");
    if (header) sortBy(table, header, rows);
    else openRow(event.target.closest("tr"));
  });
  table.addEventListener("keydown", (event) => {
    const next = neighbour(table, event.target, event.key);
    if (next) next.focus();
    else if (event.key === "Enter" && event.target.matches("tr")) openRow(event.target);
    else return;
    event.preventDefault();
  });
  block.querySelector(".save").addEventListener("click", () => saveTable(table));

  const pane = block.querySelector(".scroll");
  new ResizeObserver(() => {
    block.querySelector(".sideways").hidden = pane.scrollWidth <= pane.clientWidth + 1;
  }).observe(pane);

  if (!input) continue;
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join("\n").toLowerCase());
  input.addEventListener("input", () => {
    filterRows(block, rows, texts, input.value);
    resetTabStop();
  });
}
