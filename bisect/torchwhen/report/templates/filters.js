// Search, the choice of rows and the range of releases, for all grids at once.

const FAILURES = new Set(byId("filters")?.dataset.failures.split(" "));
const judged = (states) => states.filter((state) => state === "pass" || FAILURES.has(state));
// Each gets the classes of a row's cells in the range. Any other choice names a class.
const CHOICES = {
  failing: (states) => states.some((state) => FAILURES.has(state)),
  changing: (states) => new Set(judged(states)).size > 1 || states.includes("up") || states.includes("down"),
  latest: (states) => FAILURES.has(judged(states).at(-1)),
};
const hiddenColumns = new CSSStyleSheet();
document.adoptedStyleSheets = [hiddenColumns];

function chosen(row, choice) {
  if (choice === "all") return true;
  const states = [];
  let cell = row.cells[columns.first];
  for (let n = columns.first; n <= columns.last; n++, cell = cell.nextElementSibling) {
    states.push(...cell.className.split(" "));
  }
  return CHOICES[choice]?.(states) ?? states.includes(choice);
}

function found(row, terms) {
  const text = `${row.firstElementChild.textContent} ${row.dataset.keywords}`.toLowerCase();
  return terms.every((term) => text.includes(term));
}

function filterColumns() {
  const ends = [byId("from"), byId("to")].map((select) => select.selectedIndex + 1);
  const [first, last] = [Math.min(...ends), Math.max(...ends)];
  if (first === columns.first && last === columns.last) return;
  Object.assign(columns, { first, last });
  const outside = `:nth-child(n + 2):nth-child(-n + ${first}), :nth-child(n + ${last + 2})`;
  hiddenColumns.replaceSync(`.grid tr > :is(${outside}) { display: none !important }`);
}

function filterRows(grid) {
  const terms = byId("search").value.toLowerCase().split(/\s+/);
  const choice = byId("show").value;
  const rows = [...grid.tBodies[0].rows];
  for (const row of rows) row.hidden = !(found(row, terms) && chosen(row, choice));
  const shown = shownRows(grid);
  const section = grid.closest("section");
  const all = `${rows.length} ${rows.length === 1 ? "row" : "rows"}`;
  section.querySelector(".count").textContent = shown.length < rows.length ? `${shown.length} of ${all}` : all;
  section.querySelector(".empty").hidden = shown.length > 0;
  grid.parentElement.hidden = !shown.length;
  if (shown.length) setTabStop(shown[0].cells[0]);
}

function filter() {
  filterColumns();
  grids.forEach(filterRows);
}

if (grids.length) {
  byId("filters").addEventListener("input", filter);
  byId("filters").addEventListener("submit", (event) => event.preventDefault());
  // The fields get their first values back only after this event.
  byId("filters").addEventListener("reset", () => setTimeout(filter));
  byId("filters").hidden = byId("help").hidden = false;
}
