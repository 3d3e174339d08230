"use strict";
const collator = new Intl.Collator("en", { numeric: true });

// Numbers sort by their full value, text naturally, and empty cells come last in either direction.
function compareCells(a, b, sign) {
  if (!a.textContent || !b.textContent) return !a.textContent - !b.textContent;
  if (a.dataset.v && b.dataset.v) return sign * (Number(a.dataset.v) - Number(b.dataset.v) || 0);
  return sign * collator.compare(a.textContent, b.textContent);
}

for (const block of document.querySelectorAll(".table")) {
  const body = block.querySelector("tbody");
  const rows = [...body.rows];
  const headers = block.querySelectorAll("th");
  headers.forEach((header, column) => header.addEventListener("click", () => {
    const ascending = header.getAttribute("aria-sort") !== "ascending";
    headers.forEach((other) => other.removeAttribute("aria-sort"));
    header.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    body.append(...[...rows].sort((a, b) => compareCells(a.cells[column], b.cells[column], ascending ? 1 : -1)));
  }));

  const pane = block.querySelector(".scroll");
  new ResizeObserver(() => {
    block.querySelector(".sideways").hidden = pane.scrollWidth <= pane.clientWidth + 1;
  }).observe(pane);

  const input = block.querySelector("input");
  if (!input) continue;
  const texts = rows.map((row) => [...row.cells].map((cell) => cell.textContent).join("\n").toLowerCase());
  const filter = () => {
    const words = input.value.toLowerCase().split(/\s+/);
    rows.forEach((row, i) => { row.hidden = !words.every((word) => texts[i].includes(word)); });
    block.querySelector("output").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} rows`;
  };
  input.addEventListener("input", filter);
  filter();
}
