// The table: a row for each case, which unfolds into its cells, errors, targets and tests.

// Drawing is the slow part of a large matrix, so rows come a batch at a time.
const BATCH = Math.max(20, Math.floor(1500 / Math.max(1, run.columns.length)));
const unfolded = new Set();
let maxRows = BATCH;
let shownCases = [];

function filterTable(parameters) {
  const [keepsCell, keepsLine] = [cellFilter(parameters), lineFilter(parameters)];
  const narrow = (line) => ({ ...line, cells: line.cells.map((cell) => (keepsCell(cell) ? cell : undefined)) });
  const linesOf = (row) => row.lines.filter(keepsLine).map(narrow).filter((line) => line.cells.some(Boolean));
  shownCases = cases.map((row) => ({ row, lines: linesOf(row) })).filter(({ lines }) => lines.length > 0);
  maxRows = BATCH;
  drawTable();
  return new Set(shownCases.flatMap(({ lines }) => lines.flatMap((line) => line.cells.filter(Boolean)))).size;
}

function* tableRows() {
  for (const { row, lines } of shownCases) {
    yield caseRow(row, lines);
    if (!unfolded.has(row)) continue;
    const varies = (axis) => axis === ARCH || row.lines.some((line) => line.values[axis] !== row.lines[0].values[axis]);
    const axes = [...AXES.keys()].filter(varies);
    for (const line of lines) yield lineRow(line, axes);
    yield* partRows(lines);
  }
}

function drawTable() {
  const focused = document.activeElement.closest("#matrix tbody :is(th, td)");
  const place = focused && [focused.parentElement.sectionRowIndex, focused.cellIndex];
  const rows = [];
  for (const row of tableRows()) if (rows.push(row) > maxRows) break;
  $("#more").hidden = rows.length <= maxRows;
  if (rows.length === 0) {
    rows.push(h("tr", {}, h("td", { class: "empty", colspan: shownColumns.length + 1 }, "No cell of this run matches the filters.")));
  }
  $("#matrix tbody").replaceChildren(...rows.slice(0, maxRows));
  $("#unfold").textContent = unfolded.size > 0 ? "Fold all" : "Unfold all";
  const control = (place && controlAt(...place)) ?? controlAt(0, 0);
  control?.setAttribute("tabindex", 0);
  if (place) control?.focus({ preventScroll: true });
}

function toggle(row) {
  if (!unfolded.delete(row)) unfolded.add(row);
  drawTable();
}

function toggleAll() {
  if (unfolded.size > 0) unfolded.clear();
  else cases.forEach((row) => unfolded.add(row));
  drawTable();
}

function caseRow(row, lines) {
  const folding = { tabindex: -1, "aria-expanded": unfolded.has(row), click: () => toggle(row) };
  const works = row.works.length > 0 ? row.works : ["Not seen to work"];
  const head = h(
    "th",
    { scope: "row" },
    h("button", { ...folding, class: "case", title: row.description || undefined }, row.name),
    works.map((sentence) => h("small", {}, sentence)),
  );
  const columns = shownColumns.map((column) => {
    const groupCells = [...new Set(lines.map((line) => line.cells[column]).filter(Boolean))];
    return groupCells.length > 1 ? h("td", {}, groupTile(groupCells, folding)) : tableCell(groupCells[0]);
  });
  return h("tr", { class: "case-row" }, head, columns);
}

function lineRow(line, axes) {
  const label = axes.map((axis) => valueLabel(axis, line.values[axis])).join(" · ");
  return h("tr", { class: "line" }, h("th", { scope: "row" }, label), shownColumns.map((column) => tableCell(line.cells[column])));
}

function tableCell(cell, mark, scope) {
  if (!cell) return h("td", { class: "none" }, h("span", { role: "img", "aria-label": "no cell" }, "·"));
  return h("td", {}, cellTile(cell, mark, scope));
}

const PART_RESULTS = ["failed", "error", "skipped", "passed", "built", "unavailable", "unsupported"];

/** A cell's targets, tests and errors, each as a label and a result. */
function partsOf(cell) {
  const [targets, tests, diagnostics] = cell.parts;
  const errors = diagnostics.filter(([severity, , , , place]) => severity === "error" && place);
  return [
    ...errors.map(([, , , , place]) => [`error at ${text(place)}`, "failed"]),
    ...targets.map(([name, outcome]) => [`target ${text(name)}`, outcome]),
    ...tests.map(([name, outcome]) => [`test ${text(name)}`, outcome]),
  ];
}

function partMark(cell, outcome) {
  const failure = cell.mark.status === "expected-failure" ? "expected-failure" : "unexpected-failure";
  const status = outcome === "failed" ? failure : outcome;
  return { status, symbol: run.symbols[status], word: outcome, text: outcome };
}

function partCell(result, columnCells) {
  if (!result) return tableCell(undefined);
  const hasResult = (cell) => result.cells.has(cell);
  const scope = columnCells.every(hasResult) ? undefined : describeChosen(columnCells, hasResult);
  const [first] = result.cells;
  return tableCell(first, partMark(first, result.outcome), scope);
}

/** A row for each target, test and error. Each column links to the cell with its worst result, and names the cells that have it. */
function* partRows(lines) {
  const rank = (result) => (result ? PART_RESULTS.indexOf(result.outcome) : PART_RESULTS.length);
  const worst = new Map();
  for (const line of lines) {
    line.cells.forEach((cell, column) => {
      for (const [label, outcome] of cell ? partsOf(cell) : []) {
        if (!worst.has(label)) worst.set(label, []);
        const results = worst.get(label);
        if (rank({ outcome }) < rank(results[column])) results[column] = { outcome, cells: new Set() };
        if (results[column]?.outcome === outcome) results[column].cells.add(cell);
      }
    });
  }
  const cellsByColumn = run.columns.map((_, column) => lines.map((line) => line.cells[column]).filter(Boolean));
  const rowRank = ([, results]) => Math.min(...shownColumns.map((column) => rank(results[column])));
  for (const [label, results] of [...worst].sort((a, b) => rowRank(a) - rowRank(b))) {
    const tile = (column) => partCell(results[column], cellsByColumn[column]);
    yield h("tr", { class: "line part" }, h("th", { scope: "row" }, label), shownColumns.map(tile));
  }
}

const controlAt = (row, column) => $("#matrix tbody").rows[row]?.cells[column]?.querySelector("a, button");

const MOVES = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

function moveFocus(event) {
  const move = MOVES[event.key];
  if (!move || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  const from = event.target.closest("th, td");
  let [row, column] = [from.parentElement.sectionRowIndex, from.cellIndex];
  do [row, column] = [row + move[0], column + move[1]];
  while ($("#matrix tbody").rows[row]?.cells[column] && !controlAt(row, column));
  controlAt(row, column)?.focus();
}

function setUpTable() {
  const head = ({ label, facts }) => {
    const compiler = facts?.unavailable ? "unavailable" : facts?.version && `${facts.compiler} ${facts.version}`;
    return h("th", { scope: "col" }, label, h("small", {}, compiler));
  };
  $("#matrix thead").append(h("tr", {}, h("th", { scope: "col" }, "Case"), run.columns.filter((column) => column.isShown).map(head)));
  $("#matrix tbody").addEventListener("keydown", moveFocus);
  // The table is a single tab stop, which returns to the control that last had focus.
  $("#matrix tbody").addEventListener("focusin", ({ target }) => {
    $('#matrix [tabindex="0"]')?.setAttribute("tabindex", -1);
    target.setAttribute("tabindex", 0);
  });
  $("#unfold").addEventListener("click", toggleAll);
  $("#more").addEventListener("click", () => {
    maxRows += BATCH;
    drawTable();
  });
}
