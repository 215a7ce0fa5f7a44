// The panel for one cell: its diagnosis, stages, commands, log and the command that repeats it.

function copyButton(label, content) {
  async function click({ target }) {
    try {
      await navigator.clipboard.writeText(content());
      target.textContent = "Copied";
    } catch {
      // Pages served without TLS have no clipboard.
      prompt("Copy this:", content());
    }
    setTimeout(() => (target.textContent = label), 1500);
  }
  return h("button", { type: "button", click }, label);
}

const DETAIL_TITLES = { error: "Error", also: "Next error", source: "Code", cause: "Cause", fix: "Fix", note: "Note", rerun: "Rerun" };

/** Pairs of a kind of detail and its text, as a list of definitions. */
function detailList(details) {
  const render = (kind, value) => {
    if (kind === "rerun") return h("div", { class: "command" }, h("pre", {}, value), copyButton("Copy", () => value));
    if (kind === "source") return h("pre", { class: "source" }, value);
    return kind === "error" || kind === "also" ? h("pre", {}, value) : prose(value);
  };
  const pair = ([kind, value]) => [h("dt", {}, DETAIL_TITLES[kind]), h("dd", {}, render(kind, value))];
  return h("dl", {}, details.filter(([, value]) => value).flatMap(pair));
}

const MAX_UNFOLDED_ERRORS = 2;

/** A problem's details. If it has many errors, those after the first are folded. */
function problemDetails(details) {
  const otherErrors = details.filter(([kind]) => kind === "also");
  if (otherErrors.length <= MAX_UNFOLDED_ERRORS) return [detailList(details)];
  const start = details.indexOf(otherErrors[0]);
  const isFolded = ([kind], index) => index >= start && kind !== "note" && kind !== "rerun";
  const folded = h("details", {}, h("summary", {}, `${otherErrors.length} more errors`), detailList(details.filter(isFolded)));
  return [detailList(details.filter((detail, index) => !isFolded(detail, index))), folded];
}

const pill = (mark, words) => h("span", { class: `pill ${mark.status}` }, h("b", {}, mark.symbol), ` ${words}`);
const section = (title, ...content) => content.some(Boolean) && h("section", {}, h("h3", {}, title), content);
const duration = (ms) => (ms < 1000 ? `${ms} ms` : `${(ms / 1000).toFixed(1)} s`);

function stepItem([stage, command, exit, milliseconds, cached]) {
  const facts = [exit === null ? "killed" : `exit ${exit}`, duration(milliseconds), cached && "cached"];
  const head = h("p", {}, h("b", {}, stage), h("span", {}, facts.filter(Boolean).join(" · ")));
  return h("li", { class: exit === 0 ? "" : "stopped" }, head, h("pre", {}, text(command)));
}

/** A test, or a target, which has no duration. */
function partItem([name, outcome, stage, milliseconds, error]) {
  const isTest = milliseconds !== null;
  const result = isTest && outcome === "built" ? "not run" : outcome;
  const facts = `${result}${stage ? ` at ${stage}` : ""}${isTest ? ` · ${duration(milliseconds)}` : ""}`;
  const head = h("p", {}, h("b", {}, text(name)), h("span", {}, facts));
  return h("li", { class: outcome === "failed" ? "stopped" : "" }, head, text(error) && h("pre", {}, text(error)));
}

function diagnosticItem([severity, message, fix, source]) {
  const quote = source > 0 && h("pre", { class: "source" }, text(source));
  const head = h("p", {}, h("b", {}, severity), fix && h("span", {}, prose(text(fix))));
  return h("li", { class: severity === "error" ? "stopped" : "" }, head, h("pre", {}, text(message)), quote);
}

function logExcerpt(log, error) {
  const start = error ? log.indexOf(error) : -1;
  const parts = start < 0 ? [log] : [log.slice(0, start), h("mark", {}, error), log.slice(start + error.length)];
  return h("pre", { class: "log", tabindex: 0 }, parts);
}

function cellPanel(cell) {
  const [targets, tests, diagnostics] = cell.parts;
  const [id, cause, fix] = (cell.diagnosis ?? []).map(text);
  const list = (items, item) => items.length > 0 && h("ol", {}, items.map(item));
  const place = [cell.column.label, cell.values[GPU], cell.ranIn && `ran in: ${text(cell.ranIn)}`];
  const { description } = caseNamed.get(cell.case);
  const link = () => location.href.split("#")[0] + address.with({ cell: cellName(cell) }, new URLSearchParams());
  const logLink = /^logs\/[\w.+-]+$/.test(cell.log) && h("a", { href: cell.log }, "The whole log");
  return h(
    "div",
    {},
    h(
      "header",
      {},
      h("h2", { id: "cell-title" }, cellId(cell)),
      copyButton("Copy link", link),
      h("button", { type: "button", autofocus: "", click: () => $("#cell").close() }, "Close"),
    ),
    h("p", {}, pill(cell.mark, cell.mark.text), " ", id && h("code", {}, id)),
    h("p", { class: "muted" }, `Toolkit ${place.filter(Boolean).join(" · ")}`),
    description && h("p", { class: "muted" }, prose(description)),
    detailList([
      ["cause", cause],
      ["fix", fix],
      ["error", text(cell.error)],
      ...cell.notes.map((note) => ["note", text(note)]),
      ["rerun", text(cell.rerun)],
    ]),
    section("Log", cell.excerpt && logExcerpt(text(cell.excerpt), text(cell.error)), logLink),
    section("Errors and deprecations", list(diagnostics, diagnosticItem)),
    section("Targets", list(targets, partItem)),
    section("Tests", list(tests, partItem)),
    section("Commands", list(cell.steps, stepItem)),
    ...deviceCodeSections(cell.deviceCode),
  );
}

function deviceCodeSections([launched, predicted, resources, heavier]) {
  const gpus = (capabilities) => capabilities.map((number) => `sm_${number}`).join(", ");
  const usage = ([kernel, arch, registers, stack, shared, code]) => [
    text(arch),
    `${text(kernel)}: ${registers} registers, ${stack} B stack and spills, ${shared} B shared, ${code} B code`,
  ];
  const [native, jit, driver] = predicted ?? [[], [], 0];
  const kernels = [
    ["launched", launched === null ? "" : String(launched)],
    ...resources.map(usage),
    ...heavier.map((line) => ["heavier", line]),
  ];
  const forecast = [
    ["native", gpus(native)],
    ["by JIT", gpus(jit) && gpus(jit) + (driver ? `, from driver ${text(driver)}` : "")],
    ["others", "will not load it"],
  ];
  return [
    section("Kernels", (launched !== null || resources.length > 0) && detailList(kernels)),
    section("Other GPUs: predicted, not measured", predicted && detailList(forecast)),
  ];
}

/**
 * Opens the panel of the cell with this name, or closes the panel if the name is null. An old link may name a cell
 * that this run lacks.
 */
function showCell(name) {
  const dialog = $("#cell");
  if (name === null) return dialog.close();
  const cell = cells.find((other) => name.startsWith(other.case) && cellName(other) === name);
  const absent = () => h("div", {}, h("h2", { id: "cell-title" }, `This run has no cell ${name}`));
  dialog.replaceChildren(cell ? cellPanel(cell) : absent());
  if (!dialog.open) dialog.showModal();
  const firstError = dialog.querySelector(".log mark");
  if (firstError) firstError.parentElement.scrollTop = firstError.offsetTop - 8;
}
