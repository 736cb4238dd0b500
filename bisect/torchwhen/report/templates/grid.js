// Moving about a grid. Each is one stop for the Tab key, and arrow keys move within it.
// This file, evidence.js and filters.js are joined into one module.

const byId = (id) => document.getElementById(id);
const grids = [...document.querySelectorAll("table.grid")];
const PAGE = 10;
// The columns that the filters leave. Column 0 holds the names, and always stays.
const columns = { first: 1, last: (grids[0]?.rows[0].cells.length ?? 1) - 1 };
const tabStops = new Map();

const shownRows = (grid) => [...grid.tBodies[0].rows].filter((row) => !row.hidden);
const cellOf = (event) => event.target.closest("tbody :is(td, th)");
const headerOf = (cell) => cell.closest("table").rows[0].cells[cell.cellIndex];
const clamp = (value, lowest, highest) => Math.min(Math.max(value, lowest), highest);

function setTabStop(cell) {
  const grid = cell.closest("table");
  const earlier = tabStops.get(grid);
  tabStops.set(grid, cell);
  cell.tabIndex = 0;
  if (earlier !== cell) earlier?.removeAttribute("tabindex");
}

function focusCell(cell) {
  const grid = cell.closest("table");
  const corner = grid.rows[0].cells[0];
  // Or the sticky headers would cover it.
  grid.parentElement.style.scrollPadding = `${corner.offsetHeight}px 0 0 ${corner.offsetWidth}px`;
  setTabStop(cell);
  cell.focus({ preventScroll: true });
  cell.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function destination(cell, { key, ctrlKey }) {
  const rows = shownRows(cell.closest("table"));
  const [y, x] = [rows.indexOf(cell.parentElement), cell.cellIndex];
  const [row, column] = {
    ArrowLeft: [y, x > columns.first ? x - 1 : 0],
    ArrowRight: [y, clamp(x + 1, columns.first, columns.last)],
    ArrowUp: [y - 1, x],
    ArrowDown: [y + 1, x],
    PageUp: [y - PAGE, x],
    PageDown: [y + PAGE, x],
    Home: [ctrlKey ? 0 : y, 0],
    End: [ctrlKey ? rows.length : y, columns.last],
  }[key] ?? [];
  return row === undefined ? null : rows[clamp(row, 0, rows.length - 1)].cells[column];
}

function onKey(event) {
  const cell = cellOf(event);
  if (!cell || event.altKey || event.metaKey) return;
  const next = destination(cell, event);
  if (next) focusCell(next);
  else if (event.key === "Enter" || event.key === " ") openEvidence(cell);
  else return;
  event.preventDefault();
}

function onPoint(event) {
  const cell = cellOf(event);
  event.currentTarget.tHead.querySelector(".pointed")?.classList.remove("pointed");
  if (!cell?.cellIndex) return;
  headerOf(cell).classList.add("pointed");
  if (event.type === "mouseover") cell.title = `${headerOf(cell).dataset.release}: ${cell.ariaLabel}`;
}

for (const grid of grids) {
  setTabStop(grid.tBodies[0].rows[0].cells[0]);
  grid.addEventListener("keydown", onKey);
  grid.addEventListener("mouseover", onPoint);
  grid.addEventListener("focusin", onPoint);
  grid.addEventListener("click", (event) => cellOf(event) && openEvidence(cellOf(event)));
}
// Where not all fit, start at the newest releases.
for (const { parentElement: box } of grids) box.scrollLeft = box.scrollWidth;
