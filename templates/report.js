// Sorts, filters and folds the tables. Without this script they show every row, in the original order.
"use strict";

const FOLDED_ROWS = 12;
const collator = new Intl.Collator("en", { numeric: true });

function element(name, properties) {
  return Object.assign(document.createElement(name), properties);
}

function sortKey(cell, numeric) {
  if (!numeric) return cell.dataset.v ?? (cell.textContent.trim() || null);
  return "v" in cell.dataset ? Number(cell.dataset.v) : null;
}

// Unknown values come last in either direction.
function sorted(rows, column, numeric, descending) {
  const keyed = rows.map((row) => [sortKey(row.cells[column], numeric), row]);
  keyed.sort(([a], [b]) => {
    if (a === null || b === null) return (a === null) - (b === null);
    return (numeric ? a - b : collator.compare(a, b)) * (descending ? -1 : 1);
  });
  return keyed.map(([, row]) => row);
}

function enhance(box) {
  const table = box.querySelector("table");
  const body = table.tBodies[0];
  const headings = [...table.tHead.rows[0].cells];
  const texts = new Map(
    [...body.rows].map((row) => [row, [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase()]),
  );
  const filter = element("input", { type: "search", placeholder: "Filter", hidden: texts.size < 4 });
  const status = element("span", { className: "status" });
  const more = element("button", { type: "button", className: "more" });
  let folded = true;

  function show() {
    const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matching = [...body.rows].filter((row) => words.every((word) => texts.get(row).includes(word)));
    const foldable = matching.length > FOLDED_ROWS + 3;
    const shown = new Set(folded && foldable ? matching.slice(0, FOLDED_ROWS) : matching);
    for (const row of body.rows) row.hidden = !shown.has(row);
    // The total covers all rows, so it would mislead under a filtered table.
    if (table.tFoot) table.tFoot.hidden = words.length > 0;
    status.textContent = [
      words.length ? `${matching.length} of ${texts.size} rows match.` : "",
      shown.size < matching.length ? `Showing ${shown.size} of ${matching.length}.` : "",
    ].join(" ").trim();
    more.hidden = !foldable;
    more.textContent = folded ? `Show all ${matching.length}` : "Show fewer";
    more.setAttribute("aria-expanded", String(!folded));
  }

  headings.forEach((heading, column) => {
    const numeric = heading.classList.contains("n");
    const button = element("button", { type: "button", textContent: heading.textContent });
    heading.replaceChildren(button);
    button.addEventListener("click", () => {
      const before = heading.getAttribute("aria-sort");
      const descending = before ? before === "ascending" : numeric;
      for (const other of headings) other.removeAttribute("aria-sort");
      heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
      body.append(...sorted([...texts.keys()], column, numeric, descending));
      show();
    });
  });
  filter.setAttribute("aria-label", `Filter: ${table.getAttribute("aria-label")}`);
  filter.addEventListener("input", show);
  status.setAttribute("role", "status");
  more.addEventListener("click", () => {
    folded = !folded;
    show();
    if (folded) more.scrollIntoView({ block: "nearest" });
  });
  box.querySelector(".tools").prepend(filter, status);
  box.append(more);
  show();
}

document.querySelectorAll(".table").forEach(enhance);

// Open the folded warnings and findings before printing, since a reader cannot open them on paper.
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details.rest")) details.open = true;
});
