// Sorts, filters and folds the tables. Without this script they show every row, in the original order.
"use strict";

const FOLDED_ROWS = 12;
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const ARROW_STEPS = { ArrowLeft: -1, ArrowUp: -1, ArrowRight: 1, ArrowDown: 1 };
const collator = new Intl.Collator("en", { numeric: true });
const isNarrow = matchMedia("screen and (max-width: 34rem)").matches;

// What the reader has chosen: a team, and each table's filter, order and folding. The browser's history keeps it.
let view = history.state ?? { team: "", tables: {} };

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

// The sum is written like the cells that it adds up, and says so if one of them is not a full figure.
function subtotal(cells) {
  const known = cells.filter((cell) => "v" in cell.dataset);
  if (!known.length) return "";
  const sum = known.reduce((total, cell) => total + Number(cell.dataset.v), 0);
  const texts = known.map((cell) => cell.textContent);
  const isPartial = cells.some((cell) => /^(at least|unpriced|unknown)/.test(cell.textContent));
  const decimals = Math.max(...texts.map((text) => /\.(\d+)/.exec(text)?.[1].length ?? 0));
  const signDisplay = texts.some((text) => text.startsWith("+")) ? "exceptZero" : "negative";
  let text = sum.toLocaleString("en", { minimumFractionDigits: decimals, maximumFractionDigits: decimals, signDisplay });
  if (texts[0].endsWith("B")) {
    const step = Math.max(Math.floor(Math.log2(sum) / 10), 0);
    text = `${(sum / 1024 ** step).toLocaleString("en", { maximumFractionDigits: 2 })} ${BYTE_UNITS[step]}`;
  }
  return (isPartial ? "at least " : "") + text;
}

// A phone shows little more than two columns, so the first figure that adds up moves next to the name.
function moveKeyFigure(table) {
  const key = table.tHead.querySelector(".sum") ?? table.tHead.querySelector(".n");
  const column = key?.cellIndex;
  if (column > 1) for (const row of table.rows) row.cells[0].after(row.cells[column]);
}

// Returns a test for the rows that a finding names. It ignores a column that the table lacks, such as the cluster.
function namedRowTest(names, { cluster, by, subjects }) {
  const columns = ["Cluster", ...by].map((name) => names.indexOf(name));
  return (row) => subjects.some((subject) => [cluster, ...subject].every(
    (text, index) => columns[index] < 0 || sortKey(row.cells[columns[index]]) === text,
  ));
}

// Returns the teams that the table has, and the function that shows it as `view` says.
function enhance(box) {
  const table = box.querySelector("table");
  if (isNarrow) moveKeyFigure(table);
  const tools = box.querySelector(".tools");
  const body = table.tBodies[0];
  const rows = [...body.rows];
  const headings = [...table.tHead.rows[0].cells];
  const names = headings.map((heading) => heading.textContent);
  const teamColumn = names.findIndex((name) => name === "Team" || name === "Teams");
  const teamsOf = (row) => {
    const cell = row.cells[teamColumn];
    return cell.dataset.teams ? JSON.parse(cell.dataset.teams) : [cell.textContent];
  };
  const texts = new Map(rows.map((row) => [row, [...row.cells].map((cell) => cell.textContent).join(" ").toLowerCase()]));
  const total = table.tFoot?.rows[0];
  const sums = element("tr", { className: "subtotal" });
  const filter = element("input", { type: "search", placeholder: "Filter" });
  const status = element("span", { className: "status" });
  const more = element("button", { type: "button", className: "more" });
  const chosen = () => view.tables[tools.id] ?? {};
  const choose = (choices) => {
    view.tables[tools.id] = { ...chosen(), ...choices };
    history.replaceState(view, "");
    show();
  };
  let order = "";

  function show() {
    const { find = "", sort, ascending = false, unfolded = false, named } = chosen();
    const column = names.indexOf(sort);
    const wanted = column < 0 ? "" : `${column} ${ascending}`;
    if (order !== wanted) {
      order = wanted;
      body.append(...(column < 0 ? rows : sorted(rows, column, headings[column].classList.contains("n"), !ascending)));
      for (const heading of headings) heading.removeAttribute("aria-sort");
      headings[column]?.setAttribute("aria-sort", ascending ? "ascending" : "descending");
    }
    const words = find.toLowerCase().split(/\s+/).filter(Boolean);
    const team = teamColumn < 0 ? "" : view.team;
    const matching = [...body.rows]
      .filter((row) => (!team || teamsOf(row).includes(team)) && words.every((word) => texts.get(row).includes(word)))
      .filter(named ? namedRowTest(names, named) : Boolean);
    const isFiltered = Boolean(team || words.length || named);
    // The sum of such rows would look like the team's own.
    const hasOtherTeams = Boolean(team) && matching.some((row) => teamsOf(row).length > 1);
    const foldable = !named && matching.length > FOLDED_ROWS + 3;
    const shown = new Set(foldable && !unfolded ? matching.slice(0, FOLDED_ROWS) : matching);
    for (const row of rows) row.hidden = !shown.has(row);
    showSubtotal(isFiltered && !hasOtherTeams ? matching : []);
    if (total) total.hidden = isFiltered;
    if (filter.value !== find) filter.value = find;
    filter.hidden = rows.length < 4 && !find && document.activeElement !== filter;
    status.textContent = [
      isFiltered ? `${matching.length} of ${rows.length} rows match${named ? " the finding" : ""}${team ? `, for ${team}` : ""}.` : "",
      hasOtherTeams ? "A row with several teams has the figures of them all." : "",
      view.team && !team ? "This table covers all teams." : "",
      shown.size < matching.length ? `Showing ${shown.size} of ${matching.length}.` : "",
    ].filter(Boolean).join(" ");
    more.hidden = !foldable && !named;
    more.textContent = named ? "Show the other rows" : unfolded ? "Show fewer" : `Show all ${matching.length}`;
    more.setAttribute("aria-expanded", String(unfolded));
  }

  function showSubtotal(matching) {
    if (!matching.length || !table.tHead.querySelector(".sum")) return sums.remove();
    const cells = headings.map((heading, column) => element("td", {
      className: "n",
      textContent: heading.classList.contains("sum") ? subtotal(matching.map((row) => row.cells[column])) : "",
    }));
    const isShortened = Boolean(tools.querySelector("b"));
    cells[0] = element("td", { textContent: isShortened ? "Subtotal of the rows on this page" : "Subtotal" });
    sums.replaceChildren(...cells);
    table.createTFoot().append(sums);
  }

  headings.forEach((heading, column) => {
    const button = element("span", { role: "button", tabIndex: 0, textContent: names[column] });
    heading.replaceChildren(button);
    onActivate(button, () => {
      const { sort, ascending } = chosen();
      choose({ sort: names[column], ascending: sort === names[column] ? !ascending : !heading.classList.contains("n") });
    });
  });
  filter.setAttribute("aria-label", `Filter: ${table.getAttribute("aria-label")}`);
  filter.addEventListener("input", () => choose({ find: filter.value, named: undefined }));
  status.setAttribute("role", "status");
  more.addEventListener("click", () => {
    choose({ named: undefined, unfolded: !chosen().unfolded });
    if (!chosen().unfolded) more.scrollIntoView({ block: "nearest" });
  });
  tools.prepend(filter, status);
  box.append(more);
  return { teams: teamColumn < 0 ? [] : rows.flatMap(teamsOf), show };
}

// A real button would be simpler, but Chromium does not print one in a heading that repeats on a later page.
function onActivate(target, action) {
  target.addEventListener("click", action);
  target.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    action();
  });
}

// A pool is one stop for the Tab key, and the arrow keys move within it. A line below it describes the chosen node.
function enhanceTiles(pool) {
  const tiles = [...pool.children];
  const line = element("p", { className: "readout", role: "status" });
  const describe = (tile) => {
    const link = element("a", { href: "#nodes-table", textContent: "See its row" });
    link.dataset.find = tile.title.split(": ")[0];
    line.replaceChildren(`${tile.title}. `, link);
  };
  tiles.forEach((tile, index) => {
    Object.assign(tile, { role: "button", tabIndex: index ? -1 : 0, ariaLabel: tile.title });
  });
  pool.addEventListener("focusin", ({ target }) => describe(target));
  pool.addEventListener("keydown", (event) => {
    if (event.key === "Enter") line.querySelector("a").click();
    if (!(event.key in ARROW_STEPS)) return;
    event.preventDefault();
    tiles[tiles.indexOf(event.target) + ARROW_STEPS[event.key]]?.focus();
  });
  pool.after(line);
}

const tables = [...document.querySelectorAll(".table")].map(enhance);
const teams = [...new Set(tables.flatMap((table) => table.teams))].filter(Boolean).sort(collator.compare);
const teamChoice = element("select", { ariaLabel: "Team" });

function showAll() {
  teamChoice.value = view.team;
  teamChoice.classList.toggle("chosen", Boolean(view.team));
  for (const table of tables) table.show();
  for (const block of document.querySelectorAll("[data-series]")) {
    block.classList.toggle("faint", Boolean(view.team) && block.dataset.series !== view.team);
  }
}

teamChoice.append(new Option("All teams", ""), ...teams.map((team) => new Option(team, team)));
teamChoice.addEventListener("change", () => {
  view.team = teamChoice.value;
  history.replaceState(view, "");
  showAll();
});
if (teams.length > 1) document.querySelector("nav.menu")?.prepend(teamChoice);
document.querySelectorAll(".tiles").forEach(enhanceTiles);
showAll();

// A link to a table brings its rows into view, whatever was chosen before. Back undoes that.
addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="#"][href$="-table"]');
  if (!link) return;
  event.preventDefault();
  const { team = "", find, sort, ascending, named } = link.dataset;
  const id = link.hash.slice(1);
  history.replaceState(view, "");
  view = {
    team: teams.length > 1 ? team : "",
    tables: {
      ...view.tables,
      [id]: { find, sort, named: named && JSON.parse(named), ascending: ascending !== undefined, unfolded: !find && !sort && !named },
    },
  };
  history.pushState(view, "", link.hash);
  showAll();
  const tools = Object.assign(document.getElementById(id), { tabIndex: -1 });
  tools.scrollIntoView();
  tools.focus();
});

// A link within the page makes an entry without a state, which carries on with the same choices.
addEventListener("popstate", () => {
  view = history.state ?? view;
  history.replaceState(view, "");
  showAll();
});

// A presigned URL opens this one file, so no link to another could work.
if (/[?&](X-Amz-)?Signature=/.test(location.search)) {
  document.querySelector("nav.site")?.remove();
  for (const link of document.querySelectorAll('a[href]:not([href^="#"])')) link.removeAttribute("href");
}

// Open the folded warnings and findings before printing, since a reader cannot open them on paper.
addEventListener("beforeprint", () => {
  for (const details of document.querySelectorAll("details.rest")) details.open = true;
});
