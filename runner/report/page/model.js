// Unpacks the results that data.rs packs, and reads the page's state from the URL's hash.

const data = JSON.parse(document.getElementById("data").textContent);
const run = data.run;
const AXES = ["arch", "link", "variant", "compiler", "driver", "gpu"];
const AXIS_TITLES = ["Architecture", "Link", "Variant", "Compiler", "Driver", "GPU"];
const ARCH = AXES.indexOf("arch");
const GPU = AXES.indexOf("gpu");

const shownColumns = [...run.columns.keys()].filter((position) => run.columns[position].isShown);

const joinedTexts = [];
const text = (number) => (joinedTexts[number] ??= data.texts[number].map((word) => data.words[word]).join(" "));

const cells = data.cells.map((packed) => {
  const [mark, name, column, values, problem, diagnosis, error, notes, steps, parts, excerpt, log, rerun, ranIn] =
    packed;
  const deviceCode = packed.at(-1);
  const shown = { mark: run.marks[mark], case: text(name), column: run.columns[column], values: values.map(text) };
  // These stay numbers until someone opens or searches for them.
  return Object.assign(shown, { problem, diagnosis, error, notes, steps, parts, excerpt, log, rerun, ranIn, deviceCode });
});

const cases = data.cases.map(([name, description, works, lines]) => ({
  name: text(name),
  description: text(description),
  works,
  lines: lines.map(([values, indices]) => ({ values: values.map(text), cells: indices.map((index) => cells[index]) })),
}));
const caseNamed = new Map(cases.map((row) => [row.name, row]));

/** The cell's id, as `matrix list` prints it. */
const cellId = (cell) => [cell.case, cell.column.name, ...cell.values.slice(0, GPU).filter(Boolean)].join("/");

/** A name that is unique among the cells, and stays the same from one run's page to the next. */
const cellName = (cell) => cellId(cell) + (run.gpuIsAxis && cell.values[GPU] ? ` on ${cell.values[GPU]}` : "");

function valueLabel(axis, value) {
  if (axis === ARCH && value === "project") return "the project's own architectures";
  return value || (axis === GPU ? "no GPU" : `default ${AXES[axis]}`);
}

const address = {
  read: () => new URLSearchParams(location.hash.slice(1)),
  /** A hash with these parameters changed; null removes one. */
  with(changes, parameters = address.read()) {
    for (const [name, value] of Object.entries(changes)) {
      if (value === null) parameters.delete(name);
      else parameters.set(name, value);
    }
    return `#${parameters.toString().replaceAll("%2F", "/")}`;
  },
};

function searchable(cell) {
  const { mark, column, values, diagnosis, error, notes } = cell;
  const messages = [error, ...(diagnosis ?? []), ...notes].map(text);
  const about = [cellId(cell), caseNamed.get(cell.case).description, column.label, values[GPU], mark.text];
  return [...about, ...messages].join("\n").toLowerCase();
}

/**
 * Whether a GPU can load the cell. This goes by its device code if it was built, and otherwise by its architecture. An
 * architecture that the project chooses may suit any GPU that the toolkit still supports.
 */
function isForGpu(cell, { capability, archs, droppedBy }) {
  const [, predicted] = cell.deviceCode;
  if (predicted) return predicted[0].includes(capability) || predicted[1].includes(capability);
  const arch = cell.values[ARCH];
  return /^(sm|compute)_/.test(arch) ? archs.includes(arch) : !droppedBy.includes(cell.column.name);
}

/** Returns a function that tests a cell against the filters in these parameters. */
function cellFilter(parameters) {
  const statuses = parameters.get("status")?.split(",");
  const problem = parameters.get("problem");
  const model = run.gpuModels.find((model) => String(model.capability) === parameters.get("for"));
  const words = parameters.get("q")?.toLowerCase().split(/\s+/).filter(Boolean) ?? [];
  return (cell) =>
    cell !== undefined &&
    (!statuses || statuses.includes(cell.mark.status)) &&
    (!model || isForGpu(cell, model)) &&
    (problem === null || String(cell.problem) === problem) &&
    words.every((word) => (cell.searchable ??= searchable(cell)).includes(word));
}

function lineFilter(parameters) {
  const wanted = AXES.map((axis) => parameters.get(axis));
  return (line) => wanted.every((value, axis) => value === null || value === line.values[axis]);
}

/** Creates an element. Strings among its children become text, never markup. */
function h(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children.flat().filter(Boolean));
  return element;
}

const $ = (selector) => document.querySelector(selector);
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/** Text in which pairs of backticks mark code. */
function prose(sentence) {
  const parts = sentence.split("`");
  return parts.length % 2 ? parts.map((part, i) => (i % 2 ? h("code", {}, part) : part)) : [sentence];
}
