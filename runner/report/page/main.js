// Everything around the table. The view's state is kept in the URL's hash, so each view has a link that can be shared.

const FILTERS = ["q", "status", "problem", "for", ...AXES];
const PROBLEM_BATCH = 30;
const FOR_GPU = " These are the builds that suit your GPU. Choosing it here does not mean that they ran on it.";
let drawnFilters;

const MEANINGS = {
  passed: "It ran on the GPU, and its checks held.",
  built: "It compiled and linked, and did not run.",
  retargeted: "The test GPU cannot load this machine code. The same code path, assembled for the test GPU, passed.",
  "expected-failure": "It fails, and the case's `expect` lists that failure.",
  "unexpected-failure": "It fails, and the case's `expect` does not list that failure.",
  "unexpected-success": "The case's `expect` lists a failure that did not happen.",
  flaky: "It passed only on a later try.",
  skipped: "Its CUDA code was not compiled or not launched.",
  unsupported: "The toolkit, or the test machine's GPU or driver, refused the combination. That says nothing about the code.",
  unavailable: "The test machine lacks a toolkit, dependency or driver.",
  error: "The test machine broke, so nothing is known.",
};

function navigate(changes) {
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
    $("#shown span").textContent = `Showing ${share}${problem ? `: ${problem.scope}` : ""}.${parameters.has("for") ? FOR_GPU : ""}`;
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
  const [, status, words] = [
    [unexpected, "unexpected-failure", counted(unexpected, "unexpected cell")],
    [run.distrust.length, "error", "Incomplete run"],
    [count("flaky"), "flaky", counted(count("flaky"), "flaky cell")],
    [count("skipped"), "skipped", `No unexpected failures; ${counted(count("skipped"), "cell")} skipped`],
    [count("expected-failure"), "partly", `No unexpected failures; ${count("expected-failure").toLocaleString("en")} known`],
    [count("passed"), "passed", "No failures"],
    [count("built"), "built", "Built, not run"],
    [true, "unsupported", "Nothing was tested"],
  ].find(([holds]) => holds);
  const symbol = status === PARTLY.status ? PARTLY.symbol : run.symbols[status];
  $("#verdict").append(pill({ status, symbol }, words));
  const size = `${counted(cases.length, "case")}, ${counted(cells.length, "cell")}`;
  $("#setting").append(...[...run.description, size].map((fact) => h("li", {}, fact)));
  const list = (items) => h("ul", {}, items.map((item) => h("li", {}, prose(item))));
  const alert = (kind, title, items) =>
    items?.length > 0 && h("section", { class: `alert ${kind}` }, h("h2", {}, title), list(items));
  const alerts = [alert("error", "This run can't be trusted", run.distrust), alert("built", "Changes since the baseline", run.changes)];
  $("#alerts").append(...alerts.filter(Boolean));
  const missing = run.columns.filter((column) => !column.isShown).map(({ name, facts }) => `${name}: ${facts.unavailable}`);
  const remarks = [
    ["Optional toolkits that were not tested", missing],
    ["Notes on the cells marked *", run.successNotes],
    ["Deprecations", run.deprecations],
    ["Notes", run.notes],
  ];
  for (const [title, items] of remarks.filter(([, items]) => items.length > 0)) {
    $("#remarks").append(h("details", {}, h("summary", {}, `${title} (${items.length})`), list(items)));
  }
  $("footer").append(`Drawn from results.json by matrix ${run.runner}`);
}

const addToLegend = (mark, meaning) => $("#legend dl").append(h("dt", {}, mark), h("dd", {}, meaning));

function setUpFilters() {
  function toggleStatus({ currentTarget: { value } }) {
    const pressed = new Set(address.read().get("status")?.split(","));
    if (!pressed.delete(value)) pressed.add(value);
    navigate({ status: [...pressed].join(",") || null });
  }
  for (const { name, words, count } of run.statuses) {
    const { symbol } = run.marks.findLast((mark) => mark.status === name && !/[*⊗]/.test(mark.symbol)) ?? run.marks.find((mark) => mark.status === name);
    const attributes = { type: "button", class: `pill ${name}`, value: name, title: MEANINGS[name], click: toggleStatus };
    $("#statuses").append(h("button", attributes, h("b", {}, `${symbol} ${count.toLocaleString("en")}`), ` ${words}`));
    addToLegend(pill({ status: name, symbol }, words), prose(MEANINGS[name]));
  }
  addToLegend(pill(PARTLY, PARTLY.word), "Some cells pass or build, and the others are known failures.");
  addToLegend("·", "There is no such cell, or none that matches the filters. For My GPU, the toolkit built nothing that suits it.");
  if (cells.some((cell) => cell.values[ARCH] === "project")) {
    addToLegend(h("code", {}, "project"), "These cells keep the architectures that the project's build files set. Other cells replace them.");
  }
  const models = run.gpuModels.map(({ capability, name }) => h("option", { value: capability }, `sm_${capability}, ${name}`));
  const chooseModel = ({ target }) => navigate({ for: target.selectedIndex > 0 ? target.value : null });
  $("#axes").append(h("select", { name: "for", "aria-label": "My GPU", change: chooseModel }, h("option", {}, "My GPU: any"), models));
  AXES.forEach((name, axis) => {
    const values = [...new Set(cases.flatMap((row) => row.lines.map((line) => line.values[axis])))];
    if (values.length < 2) return;
    values.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
    const change = ({ target }) => navigate({ [name]: target.selectedIndex > 0 ? target.value : null });
    const options = values.map((value) => h("option", { value }, valueLabel(axis, value)));
    const any = h("option", {}, `${AXIS_TITLES[axis]}: all`);
    $("#axes").append(h("select", { name, "aria-label": AXIS_TITLES[axis], change }, any, options));
  });
  $("#search").addEventListener("input", ({ target }) => navigate({ q: target.value || null }));
  $("#clear").addEventListener("click", () => {
    navigate(Object.fromEntries(FILTERS.map((name) => [name, null])));
    controlAt(0, 0)?.focus();
  });
  addEventListener("keydown", (event) => {
    if (event.key !== "/" || event.target.matches("input") || $("#cell").open) return;
    event.preventDefault();
    $("#search").focus();
  });
}

function problemCard({ headline, scope, id, mark, details }, number) {
  function showCells() {
    cells.filter((cell) => cell.problem === number).forEach((cell) => unfolded.add(caseNamed.get(cell.case)));
    drawnFilters = undefined;
    navigate({ ...Object.fromEntries(FILTERS.map((name) => [name, null])), problem: number });
    controlAt(0, 0)?.focus({ preventScroll: true });
    $("#statuses").scrollIntoView();
  }
  const show = h("button", { type: "button", class: "link", click: showCells }, "Show these cells");
  return h(
    "article",
    { class: "card" },
    h("header", {}, h("h3", {}, pill(run.marks[mark], headline)), show),
    h("p", {}, id && h("code", {}, id), ` ${scope}`),
    ...problemDetails(details.map(([kind, content]) => [kind, text(content)])),
  );
}

/** Fills a section with its problems, a batch at a time. */
function setUpProblems(section, isUrgent) {
  const numbers = [...data.problems.keys()].filter((number) => data.problems[number].urgent === isUrgent);
  const [list, more] = [section.querySelector(":scope > div"), section.querySelector(":scope > button")];
  function drawMore() {
    const batch = numbers.slice(list.childElementCount, list.childElementCount + PROBLEM_BATCH);
    list.append(...batch.map((number) => problemCard(data.problems[number], number)));
    more.hidden = list.childElementCount === numbers.length;
  }
  section.hidden = numbers.length === 0;
  more.addEventListener("click", drawMore);
  drawMore();
  if (isUrgent && numbers.length > 0) {
    const click = () => section.scrollIntoView();
    $("#verdict").append(" ", h("button", { type: "button", class: "link", click }, `See ${counted(numbers.length, "cause")} to fix`));
  }
}

function drawPatch() {
  $("#fix-hint").hidden = !run.mayHavePatch;
  $("#patch").hidden = !run.patch;
  if (!run.patch) return;
  const line = (content) => h("span", { class: { "+": "added", "-": "removed" }[content[0]] }, `${content}\n`);
  $("#patch").append(h("pre", { tabindex: 0 }, run.patch.trimEnd().split("\n").map(line)));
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
setUpProblems($("#to-fix"), true);
setUpProblems($("#known"), false);
drawPatch();
$("#toolkits > div").append(...run.columns.filter((column) => column.facts).map(toolkitCard));
$("#toolkits").hidden = !$("#toolkits .card");
$("#cell").addEventListener("close", ({ target }) => target.open || navigate({ cell: null }));
$("#cell").addEventListener("click", ({ target }) => target === $("#cell") && target.close());
addEventListener("hashchange", draw);
draw();
