// The runs, as a narrow list beside the charts or as the full table.
/** @import { Catalog } from "#catalog" */
import { cellText, FIELDS, HYPERPARAMETERS, hasError, readingFlaws, splitAndMetric, tagsOf } from "#catalog";
import { columnsOf } from "#columns";
import { $, badge, breakable, button, clipped, el, fill, note } from "#dom";
import { csvButton, saveCsv } from "#download";
import { counted, shortened, shown } from "#format";
import { report, sql, sqlButton } from "#source";
import { link, MOST_CHOSEN, typeInto, update, without, withRuns } from "#state";

const MORE_ROWS = 200;
const MORE_PARAMS = 24;
const LONGEST_CELL = 40;

$("q").oninput = () => typeInto("q", $("q").value);
$("sort").onchange = () => update({ sort: $("sort").value, reverse: false });
$("group").onchange = () => update({ group: $("group").value });
$("skip").onclick = () => document.querySelector("main")?.focus();

/** @param {Catalog} catalog */
export function offerColumns(catalog) {
  /** @param {string} label @param {string[]} ids */
  const options = (label, ids) =>
    ids.length > 0 &&
    el(
      "optgroup",
      { label },
      ...ids.map((value) => el("option", { value }, FIELDS.get(value)?.title ?? value.replace(/^param:/, ""))),
    );
  const params = () =>
    options(
      "Params",
      catalog.varying.map((key) => `param:${key}`),
    );
  const columns = () => [options("Runs", [...FIELDS.keys()]), options("Metrics", [...catalog.goals.keys()]), params()];
  const offered = JSON.stringify([catalog.varying, [...catalog.goals.keys()].sort()]);
  // A menu that is open would close if it were filled again.
  if ($("sort").dataset.offered === offered) return;
  $("sort").dataset.offered = offered;
  fill($("sort"), el("option", { value: "" }, "Attention"), ...columns());
  fill($("column"), el("option", { value: "" }, "Add a column"), ...columns());
  fill(
    $("group"),
    el("option", { value: "" }, "None"),
    options("Runs", ["config_id", ...HYPERPARAMETERS, "model", "state"]),
    params(),
  );
}

/** @param {Run} run */
export const readingBadges = (run) => readingFlaws(run).map((text) => badge("warning", text));

/** @param {Run} run */
const findingBadges = (run) => [
  ...run.findings
    .toSorted(([a], [b]) => +(a === "info") - +(b === "info"))
    .map(([severity, kind]) => badge(severity, kind)),
  ...readingBadges(run),
];

/** @param {Run} run */
const tagBadges = (run) => [
  ...tagsOf(run).map((tag) => badge("tag", tag)),
  run.duplicate_of && badge("info", "copy"),
  !run.points && badge("info", "empty"),
];

/** @param {Run} run */
export function stateBadge(run) {
  const share =
    run.state === "running" && run.max_steps
      ? ` ${Math.min(Math.floor((100 * (run.last_step ?? 0)) / run.max_steps), 100)}%`
      : "";
  return badge(run.state, run.state + share);
}

/** @param {State} state @param {Column} column */
function heading(state, column) {
  if (column.id === "tags" || column.id === "findings") return el("th", {}, column.title);
  const isSorted = state.sort === column.id;
  const ariaSort = isSorted ? (!!column.falling === state.reverse ? "ascending" : "descending") : null;
  const sort = () => update({ sort: column.id, reverse: isSorted && !state.reverse });
  const drop = () => update({ columns: state.columns.filter((id) => id !== column.id) });
  return el(
    "th",
    { ariaSort },
    button(`sort-${column.id}`, column.title, sort, { title: column.id === "main" ? "The main metric" : column.title }),
    state.columns.includes(column.id) &&
      button(`drop-${column.id}`, "×", drop, { ariaLabel: `Remove ${column.title}` }),
  );
}

/** @param {Column} column @param {Run} run */
function cell(column, run) {
  if (column.id === "state") return el("td", {}, stateBadge(run));
  if (column.id === "tags") return el("td", { className: "badges" }, ...tagBadges(run));
  if (column.id === "findings") return el("td", { className: "badges" }, ...findingBadges(run));
  const text = cellText(column, run);
  return el("td", {}, text.length > LONGEST_CELL ? clipped(text) : text);
}

/** @param {State} state @param {Run} run @param {string} name @param {string | undefined} colour */
function nameCell(state, run, name, colour) {
  const id = run.run_id;
  const box = el("input", {
    id: `chart-${id}`,
    type: "checkbox",
    checked: !!colour,
    ariaLabel: `Chart ${run.run}`,
    style: `accent-color: ${colour}`,
    onchange: () => update(colour ? without(state, [id]) : { picked: true, runs: withRuns(state.runs, [id]) }),
  });
  const flags = () => findingBadges(run).filter((flag) => !flag.classList.contains("info"));
  const text = el(
    "div",
    {},
    el("a", { id: `open-${id}`, href: link(state, { run: id }), title: run.run }, ...breakable(name)),
    state.view !== "table" && el("div", {}, stateBadge(run), ...flags(), ...tagBadges(run)),
  );
  return el("td", {}, el("div", { className: "run" }, box, text));
}

/** After a new search or sort, go to the first row and to the sorted column. @param {State} state */
function showSorted(state) {
  const [list, order] = [$("list"), JSON.stringify([state.q, state.sort, state.reverse])];
  if (list.dataset.order === order) return;
  list.dataset.order = order;
  list.scrollTop = 0;
  const [names, sorted] = ["th", "[aria-sort]"].map((each) => list.querySelector(each)?.getBoundingClientRect());
  if (names && sorted && (sorted.left < names.right - 1 || sorted.right > list.getBoundingClientRect().right))
    list.scrollLeft += sorted.left - names.right;
}

/** The buttons that narrow the list to what needs attention. @param {Catalog} catalog @param {State} state @param {number} copies */
function shortcuts(catalog, state, copies) {
  /** @param {string} q @param {string} kind @param {string} label @param {(run: Run) => boolean} test */
  function shortcut(q, kind, label, test) {
    const count = catalog.runs.filter(
      (run) => test(run) && (state.copies || !catalog.byId.has(run.duplicate_of ?? "")),
    ).length;
    return (
      count > 0 &&
      button(`only-${kind}`, `${shown(count)} ${label}`, () => update({ q: state.q === q ? "" : q }), {
        className: `badge ${kind}`,
        ariaPressed: `${state.q === q}`,
      })
    );
  }
  return [
    shortcut("error", "error", "with errors", hasError),
    ...["running", "stalled"].map((name) => shortcut(`state=${name}`, name, name, (run) => run.state === name)),
    shortcut("doubt", "warning", "in doubt", (run) => run.doubts > 0),
    copies > 0 &&
      button(
        "copies",
        `${shown(copies)} ${copies > 1 ? "copies" : "copy"} ${state.copies ? "shown" : "hidden"}`,
        () => update({ copies: !state.copies }),
        { className: "badge info", ariaPressed: `${state.copies}` },
      ),
  ];
}

/** @param {Catalog} catalog @param {Run[]} runs @param {Column[]} columns */
function queriesOf(catalog, runs, columns) {
  const question = runs.length === catalog.runs.length && !report ? {} : { runs: runs.map((run) => run.run_id) };
  const metrics = columns.filter(({ id }) => catalog.goals.has(id));
  return [
    sql("runs", question),
    ...metrics.map(({ id }) => sql("summaries", { ...question, ...splitAndMetric(id) })),
    ...(columns.some(({ id }) => id.startsWith("param:")) ? [sql("params", question)] : []),
  ];
}

/** @param {Catalog} catalog @param {State} state @param {Found} found @param {Series[]} series */
export function showList(catalog, state, { runs, copies, notes }, series) {
  if ($("q").value !== state.q) $("q").value = state.q;
  [$("sort").value, $("group").value, $("column").value] = [state.sort, state.group, ""];
  $("column").onchange = () => update({ columns: [...new Set([...state.columns, $("column").value])] });

  const rows = runs.slice(0, state.rows);
  const { prefix, short } = shortened(rows);
  const colours = new Map(series.flatMap((each) => each.runs.map((run) => [run, each.colour])));
  const { columns, hidden, isMixed } = columnsOf(catalog, state, runs);
  const [name, rankedBy] = /** @type {Column[]} */ ([FIELDS.get("run"), FIELDS.get("main_metric")]);
  // The narrow list has no room for a column that names each run's main metric.
  const namesMetric = isMixed && state.view !== "table" && columns[0]?.id === "main";

  /** @param {Run} run */
  function row(run) {
    const cells = columns.map((column) => cell(column, run));
    if (namesMetric) cells[0].append(note(run.main_metric));
    return el("tr", {}, nameCell(state, run, short(run), colours.get(run)), ...cells);
  }
  /** @param {Run[]} listed */
  function values(listed) {
    const all = [name, ...columns, ...(namesMetric ? [rankedBy] : [])];
    /** @param {Column} column @param {Run} run */
    const exactly = (column, run) => (column.id.startsWith("param:") ? cellText(column, run) : column.value(run));
    return [all.map(({ title }) => title), ...listed.map((run) => all.map((column) => exactly(column, run)))];
  }

  const headings = [name, ...columns].map((column) => heading(state, column));
  if (prefix) headings[0].append(clipped(`${prefix}…`, "note"));
  const head = el("thead", {}, el("tr", {}, ...headings));
  const more = () => update({ rows: state.rows + MORE_ROWS }, "rows");
  fill(
    $("list"),
    rows.length ? el("table", {}, head, el("tbody", {}, ...rows.map(row))) : note("No run matches."),
    runs.length > rows.length &&
      el(
        "p",
        {},
        button("more", `Show more of the other ${shown(runs.length - rows.length)}`, more),
        button("csv-all", `CSV of all ${shown(runs.length)}`, () => saveCsv("runs", values(runs)), {
          className: "quiet",
        }),
      ),
  );
  // By then the list is in the view that it was made for.
  queueMicrotask(() => showSorted(state));

  const quiet = { className: "quiet" };
  const first = () => update({ picked: true, runs: runs.slice(0, MOST_CHOSEN).map((run) => run.run_id) });
  fill(
    $("listed"),
    el("span", { className: "note" }, `${counted(runs.length, "run")}, ${shown(colours.size)} chosen`),
    el(
      "span",
      { className: "actions" },
      button("all", runs.length > MOST_CHOSEN ? `First ${MOST_CHOSEN}` : "All", first, quiet),
      button("none", "None", () => update({ picked: true, runs: [] }), quiet),
      button("auto", "Auto", () => update({ picked: false, runs: [] }), {
        ...quiet,
        title: "Chart the first runs that the search finds",
      }),
      csvButton("runs", () => values(rows)),
      sqlButton("runs", () => queriesOf(catalog, runs, columns)),
    ),
    el(
      "div",
      {},
      ...shortcuts(catalog, state, copies),
      hidden > 0 &&
        button(
          "more-params",
          `${counted(hidden, "more param")} ${hidden > 1 ? "differ" : "differs"}: show`,
          () => update({ params: state.params + MORE_PARAMS }),
          { className: "badge tag" },
        ),
      ...notes.map((text) => note(text)),
    ),
  );
}
