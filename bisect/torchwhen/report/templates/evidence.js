// The dialog that a cell opens. Text is only ever added as text, never as markup.

const dialog = byId("evidence");
let evidence; // parsed when first needed: it is most of a large page
let opened;

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function copyButton(text) {
  const button = element("button", "", "Copy");
  button.hidden = !navigator.clipboard; // there is none on plain http
  button.addEventListener("click", () =>
    navigator.clipboard.writeText(text).then(
      () => (button.textContent = "Copied"),
      () => (button.textContent = "Not copied"),
    ),
  );
  return button;
}

function factsOf(cell) {
  evidence ??= JSON.parse(byId("evidence-data").textContent);
  const rows = evidence.cells[cell.closest("table").dataset.device];
  const facts = rows[cell.parentElement.sectionRowIndex][cell.cellIndex - 1].map((n) => evidence.facts[n]);
  const { release } = headerOf(cell).dataset;
  const at = (wanted, show) =>
    facts.flatMap(([place, label, ...pieces]) => (place === wanted ? show(label, pieces.join(release)) : []));
  const pair = (label, text) => [element("dt", "", label), element("dd", "", text)];
  const block = (label, text) => [element("h3", "", label), element("pre", "", text)];
  const command = (label, text) => [
    element("h3", "", label),
    element("div", "command", element("pre", "", text), copyButton(text)),
  ];
  const environment = at("environment", pair);
  return [
    element("dl", "", ...at("result", pair)),
    ...(cell.matches(".up, .down") ? findingsOf(cell.parentElement) : []),
    ...at("command", command),
    ...at("output", block),
    ...(environment.length ? [element("h3", "", "Environment"), element("dl", "", ...environment)] : []),
  ];
}

function findingsOf(row) {
  const ids = row.dataset.entries.split(" ").filter(Boolean);
  const stories = ids.map((id) => byId(id).querySelector(".story").cloneNode(true));
  return stories.length ? stories : [element("p", "", "No findings.")];
}

function titleOf(cell) {
  const name = cell.parentElement.cells[0].textContent;
  if (!cell.cellIndex) return [name];
  const sign = element("span", `sign ${cell.className}`, cell.textContent);
  sign.classList.remove("flaky", "new");
  sign.ariaHidden = "true";
  return [sign, ` ${name} on ${headerOf(cell).dataset.release}, ${cell.closest("table").dataset.device}`];
}

function offerNeighbour(button, column, label) {
  const there = opened.cellIndex > 0 && column >= columns.first && column <= columns.last;
  if (!there && document.activeElement === button) byId("close").focus();
  button.hidden = !there;
  if (!there) return;
  const neighbour = opened.parentElement.cells[column];
  button.textContent = label(headerOf(neighbour).dataset.release);
  button.onclick = () => openEvidence(neighbour);
}

function openEvidence(cell) {
  opened = cell;
  byId("evidence-title").replaceChildren(...titleOf(cell));
  byId("evidence-body").replaceChildren(...(cell.cellIndex ? factsOf(cell) : findingsOf(cell.parentElement)));
  offerNeighbour(byId("older"), cell.cellIndex - 1, (release) => `← ${release}`);
  offerNeighbour(byId("newer"), cell.cellIndex + 1, (release) => `${release} →`);
  if (!dialog.open) {
    focusCell(cell);
    dialog.showModal();
  }
  byId("evidence-body").scrollTop = 0;
}

byId("close").addEventListener("click", () => dialog.close());
// Only the backdrop is the dialog itself: its children cover the rest.
dialog.addEventListener("mousedown", (event) => {
  if (event.target !== dialog) return;
  event.preventDefault(); // the focus goes back to the cell
  if (event.detail < 2) dialog.close(); // not on the second half of a double click
});
// The browser hands the focus back to the cell that opened it, which may no longer be the one shown.
dialog.addEventListener("close", () => opened.hasAttribute("tabindex") || focusCell(opened));
