// A tile: the mark of one cell, or of all the cells of one case and toolkit.

/**
 * The statuses, from the most to the least informative about a group of cells. Limits of the test machine come last.
 */
const PROMINENCE = [
  ...["error", "unexpected-failure", "unexpected-success", "flaky", "expected-failure", "skipped"],
  ...["passed", "built", "retargeted", "unavailable", "unsupported"],
];
const PARTLY = { status: "partly", symbol: "◐", word: "partly" };
const MAX_NAMED_VALUES = 3;

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    if (!groups.has(keyOf(item))) groups.set(keyOf(item), []);
    groups.get(keyOf(item)).push(item);
  }
  return [...groups.values()];
}

const markText = ({ symbol, word }) => h("span", {}, h("b", {}, symbol), ` ${word}`);

/** A link to the cell's panel. `scope` names the cells that the mark is for. */
function cellTile(cell, mark = cell.mark, scope = undefined) {
  const label = `${cellName(cell)}: ${mark.text}`;
  const href = address.with({ cell: cellName(cell) });
  return h("a", { class: `tile ${mark.status}`, tabindex: -1, href, title: label, "aria-label": label }, markText(mark), scope && h("small", {}, scope));
}

/**
 * Describes the chosen cells by the axis that distinguishes most of them from the rest: `sm_75, sm_80` or `static`.
 */
function describeChosen(all, isChosen) {
  const wholeGroups = (axis) => groupBy(all, (cell) => cell.values[axis]).filter((group) => group.every(isChosen));
  const options = [...AXES.keys()].map((axis) => ({ axis, groups: wholeGroups(axis) }));
  const [{ axis, groups }] = options.sort((a, b) => b.groups.flat().length - a.groups.flat().length);
  const named = groups.slice(0, MAX_NAMED_VALUES);
  if (named.length === 0) return "some cells";
  const names = named.map(([cell]) => valueLabel(axis, cell.values[axis])).join(", ");
  return named.flat().length < all.filter(isChosen).length ? `${names} and more` : names;
}

/** A tile with the group's most informative mark. If only some cells have that mark, they are named below it. */
function groupTile(groupCells, attributes) {
  const rank = (mark) => PROMINENCE.indexOf(mark.status);
  const marks = groupCells.map((cell) => cell.mark).sort((a, b) => rank(a) - rank(b));
  const [first] = marks;
  const hasFirst = (cell) => cell.mark.status === first.status;
  const success = marks.find((mark) => ["passed", "built"].includes(mark.status));
  const isPartial = first.status === "expected-failure" && success !== undefined;
  const counts = groupBy(marks, (mark) => mark).map((same) => `${same.length} ${same[0].text}`);
  const label = `${groupCells[0].case} on ${groupCells[0].column.label}: ${counts.join("; ")}`;
  const shown = isPartial ? { ...PARTLY, word: success.status === "built" ? "partly built" : "partly" } : first;
  return h(
    "button",
    { ...attributes, class: `tile ${shown.status}`, title: label, "aria-label": label },
    markText(shown),
    !groupCells.every(hasFirst) && h("small", {}, `${isPartial ? "fails for " : ""}${describeChosen(groupCells, hasFirst)}`),
  );
}
