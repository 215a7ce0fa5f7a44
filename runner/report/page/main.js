// Everything around the table, and the address that drives it: each view has a link that can be shared.

const FILTERS = ["q", "status", "problem", ...AXES];
const PROBLEM_BATCH = 30;
let drawnFilters;

function go(changes) {
  history.replaceState(null, "", address.with(changes));
  draw();
}

function draw() {
  const parameters = address.read();
  const filters = FILTERS.map((name) => parameters.get(name));
  // Opening a cell leaves the table alone, so that the focus has somewhere to return to.
  if (JSON.stringify(filters) !== drawnFilters) {
    drawnFilters = JSON.stringify(filters);
    const count = filterTable(parameters);
    const problem = data.problems[parameters.get("problem")];
    $("#shown").hidden = filters.every((value) => value === null);
    const share = `${count.toLocaleString("en")} of ${counted(cells.length, "cell")}`;
    $("#shown span").textContent = `Showing ${share}${problem ? `: ${problem.extent}` : ""}.`;
    drawControls(parameters);
  }
  showCell(parameters.get("cell"));
}

function drawControls(parameters) {
  $("#search").value = parameters.get("q") ?? "";
  const pressed = parameters.get("status")?.split(",") ?? [];
  for (const button of $("#statuses").children) button.setAttribute("aria-pressed", pressed.includes(button.value));
  for (const select of $("#axes").children) {
    const wanted = parameters.get(select.name);
    select.selectedIndex = Math.max(0, [...select.options].findLastIndex((option) => option.value === wanted));
  }
}

function drawHeader() {
  const urgent = run.statuses.filter((status) => status.urgent && status.name !== "error");
  const unexpected = urgent.reduce((sum, status) => sum + status.count, 0);
  const count = (name) => run.statuses.find((status) => status.name === name)?.count ?? 0;
  const [, status, symbol, words] = [
    [unexpected, "unexpected-failure", "✗!", counted(unexpected, "unexpected cell")],
    [run.distrust.length, "error", "E", "Incomplete run"],
    [count("flaky"), "flaky", "≈", counted(count("flaky"), "flaky cell")],
    [count("skipped"), "skipped", "∅", `As expected, ${counted(count("skipped"), "cell")} skipped`],
    [count("passed"), "passed", "✓", "All as expected"],
    [count("built"), "built", "○", "Built as expected, not run"],
    [true, "expected-failure", "✗", "As expected, none passed"],
  ].find(([holds]) => holds);
  $("#verdict").append(pill({ status, symbol }, words));
  const size = `${counted(cases.length, "case")}, ${counted(cells.length, "cell")}`;
  $("#setting").append(...[...run.setting, size].map((fact) => h("li", {}, fact)));
  const list = (items) => h("ul", {}, items.map((item) => h("li", {}, prose(item))));
  const alert = (kind, title, items) =>
    items.length > 0 && h("section", { class: `alert ${kind}` }, h("h2", {}, title), list(items));
  const alerts = [
    alert("error", "This run can't be trusted", run.distrust),
    alert("unsupported", "Notes on the cells marked *", run.qualifications),
    alert("unsupported", "Deprecations", run.deprecations),
    alert("unsupported", "Notes", run.notes),
  ];
  $("#alerts").append(...alerts.filter(Boolean));
  $("footer").append(`Drawn from results.json by matrix ${run.runner}`);
}

function setUpFilters() {
  function toggleStatus({ currentTarget: { value } }) {
    const pressed = new Set(address.read().get("status")?.split(","));
    if (!pressed.delete(value)) pressed.add(value);
    go({ status: [...pressed].join(",") || null });
  }
  for (const { name, words, count } of run.statuses) {
    const { symbol } = run.marks.find((mark) => mark.status === name);
    const attributes = { type: "button", class: `pill ${name}`, value: name, click: toggleStatus };
    $("#statuses").append(h("button", attributes, h("b", {}, `${symbol} ${count.toLocaleString("en")}`), ` ${words}`));
  }
  AXES.forEach((name, axis) => {
    const values = [...new Set(cases.flatMap((row) => row.lines.map((line) => line.values[axis])))];
    if (values.length < 2) return;
    values.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    const change = ({ target }) => go({ [name]: target.selectedIndex > 0 ? target.value : null });
    const options = values.map((value) => h("option", { value }, valueLabel(axis, value)));
    const any = h("option", {}, `${AXIS_TITLES[axis]}: all`);
    $("#axes").append(h("select", { name, "aria-label": AXIS_TITLES[axis], change }, any, options));
  });
  $("#search").addEventListener("input", ({ target }) => go({ q: target.value || null }));
  $("#clear").addEventListener("click", () => {
    go(Object.fromEntries(FILTERS.map((name) => [name, null])));
    controlAt(0, 0)?.focus();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input") || $("#cell").open) return;
    event.preventDefault();
    $("#search").focus();
  });
}

function problemCard({ headline, extent, id, mark, details }, number) {
  function showCells() {
    cells.filter((cell) => cell.problem === number).forEach((cell) => unfolded.add(caseNamed.get(cell.case)));
    drawnFilters = undefined;
    go({ ...Object.fromEntries(FILTERS.map((name) => [name, null])), problem: number });
    controlAt(0, 0)?.focus({ preventScroll: true });
    $("#statuses").scrollIntoView();
  }
  const show = h("button", { type: "button", class: "link", click: showCells }, "Show these cells");
  return h(
    "article",
    { class: "card" },
    h("header", {}, h("h3", {}, pill(run.marks[mark], headline)), show),
    h("p", {}, id && h("code", {}, id), ` ${extent}`),
    detailList(details.map(([kind, said]) => [kind, text(said)])),
  );
}

function drawMoreProblems() {
  const list = $("#problems > div");
  const from = list.childElementCount;
  list.append(...data.problems.slice(from, from + PROBLEM_BATCH).map((problem, i) => problemCard(problem, from + i)));
  $("#problems").hidden = data.problems.length === 0;
  $("#problems > button").hidden = list.childElementCount === data.problems.length;
}

function toolkitCard({ label, facts }) {
  const compilers = [facts.version && `${facts.compiler} ${facts.version}`, facts.host].filter(Boolean).join(" · ");
  return h(
    "article",
    { class: "card" },
    h("header", {}, h("h3", {}, label), h("span", { class: "muted" }, facts.source)),
    h("p", {}, facts.unavailable ? `Unavailable: ${facts.unavailable}` : compilers),
    facts.contents && h("details", {}, h("summary", {}, "Contents"), h("pre", {}, facts.contents)),
  );
}

drawHeader();
setUpFilters();
setUpTable();
drawMoreProblems();
$("#problems > button").addEventListener("click", drawMoreProblems);
$("#toolkits > div").append(...run.columns.filter((column) => column.facts).map(toolkitCard));
$("#toolkits").hidden = !$("#toolkits .card");
$("#cell").addEventListener("close", ({ target }) => target.open || go({ cell: null }));
$("#cell").addEventListener("click", ({ target }) => target === $("#cell") && target.close());
addEventListener("hashchange", draw);
draw();
