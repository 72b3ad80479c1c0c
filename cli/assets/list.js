// The runs, as a narrow list beside the charts or as the full table.
/** @import { Catalog } from "#catalog" */
/** @import { search } from "#search" */
import { FIELDS, HYPERPARAMETERS, hasError, splitAndMetric, tagsOf } from "#catalog";
import { $, badge, breakable, button, clipped, el, fill, note } from "#dom";
import { counted, shortened, shown } from "#format";
import { report, sql, sqlButton } from "#source";
import { link, MOST_CHOSEN, update, withRuns } from "#state";

const MORE_ROWS = 200;
const MOST_SWEPT = 8;
const USUAL = ["state", "final_loss", "best_eval_loss", "last_step", ...HYPERPARAMETERS];
const USUAL_AFTER_PARAMS = ["model", "runtime_s", "last_seen_at"];

const SAME_AS = new Map([
  ["final_loss", "train/loss"],
  ["best_eval_loss", "eval/loss"],
]);

$("q").oninput = () => update({ q: $("q").value }, "q");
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
export const findingBadges = (run) =>
  run.findings
    .toSorted(([a], [b]) => +(a === "info") - +(b === "info"))
    .map(([severity, kind]) => badge(severity, kind));

/** @param {Run} run */
export function stateBadge(run) {
  const share =
    run.state === "running" && run.max_steps
      ? ` ${Math.min(Math.floor((100 * (run.last_step ?? 0)) / run.max_steps), 100)}%`
      : "";
  return badge(run.state, run.state + share);
}

/** @param {Column} column @param {Run} run */
export const cellText = (column, run) => column.text?.(run) ?? shown(column.value(run));

/** @param {State} state @param {Column} column */
function heading(state, column) {
  const isSorted = state.sort === column.id;
  const ariaSort = isSorted ? (!!column.falling === state.reverse ? "ascending" : "descending") : null;
  const sort = button(`sort-${column.id}`, column.title, () =>
    update({ sort: column.id, reverse: isSorted && !state.reverse }),
  );
  const drop = () => update({ columns: state.columns.filter((id) => id !== column.id) });
  return el(
    "th",
    { ariaSort },
    sort,
    state.columns.includes(column.id) &&
      button(`drop-${column.id}`, "×", drop, { ariaLabel: `Remove ${column.title}` }),
  );
}

/** The table's columns: those asked for, the usual ones that have a value, and the params that the runs set differently. @param {Catalog} catalog @param {State} state @param {Run[]} runs */
function tableColumns(catalog, state, runs) {
  /** @param {string} id */
  const isWorthIt = (id) =>
    ![state.sort, ...state.columns].includes(SAME_AS.get(id) ?? "-") &&
    runs.some((run) => FIELDS.get(id)?.value(run) != null);
  /** Whether a usual column says the same, as `learning_rate` does for `lr`. @param {string} id */
  function isRepeat(id) {
    const param = catalog.column(id);
    return [...HYPERPARAMETERS, "model"].some((field) =>
      runs.every((run) => param?.value(run) == null || param.value(run) === FIELDS.get(field)?.value(run)),
    );
  }
  const swept = catalog
    .swept(runs)
    .map((key) => `param:${key}`)
    .filter((id) => !isRepeat(id));
  const usual = [...USUAL.filter(isWorthIt), ...swept.slice(0, MOST_SWEPT), ...USUAL_AFTER_PARAMS.filter(isWorthIt)];
  const sorted = ["run", ...usual, ...state.columns].includes(state.sort) ? [] : [state.sort];
  return ["state", ...sorted, ...state.columns, ...usual];
}

/** @param {Catalog} catalog @param {State} state @param {Awaited<ReturnType<typeof search>>} found @param {Series[]} series */
export function showList(catalog, state, { runs, copies, notes }, series) {
  if ($("q").value !== state.q) $("q").value = state.q;
  [$("sort").value, $("group").value, $("column").value] = [state.sort, state.group, ""];
  $("column").onchange = () => update({ columns: [...new Set([...state.columns, $("column").value])] });

  const isTable = state.view === "table";
  const rows = runs.slice(0, state.rows);
  const { prefix, short } = shortened(rows);
  const colours = new Map(series.flatMap((each) => each.runs.map((run) => [run, each.colour])));
  const ids = isTable ? tableColumns(catalog, state, runs) : [state.sort || "final_loss"];
  const columns = [...new Set(ids)].flatMap((id) =>
    !isTable && ["run", "state"].includes(id) ? [] : (catalog.column(id) ?? []),
  );

  /** @param {Run} run */
  function row(run) {
    const id = run.run_id;
    const onchange = () =>
      update({
        picked: true,
        runs: colours.has(run) ? state.runs.map((each) => (each === id ? "" : each)) : withRuns(state.runs, [id]),
      });
    const box = el("input", {
      id: `chart-${id}`,
      type: "checkbox",
      checked: colours.has(run),
      ariaLabel: `Chart ${run.run}`,
      style: `accent-color: ${colours.get(run)}`,
      onchange,
    });
    const name = el(
      "a",
      { id: `open-${id}`, href: link(state, { run: id }), title: run.run },
      ...breakable(short(run)),
    );
    const tags = [
      ...tagsOf(run).map((tag) => badge("tag", tag)),
      run.duplicate_of && badge("info", "copy"),
      !run.points && badge("info", "empty"),
    ];
    const flags = findingBadges(run).filter((flag) => isTable || !flag.classList.contains("info"));
    const under = !isTable && el("div", {}, stateBadge(run), ...flags, ...tags);
    const cells = columns.map((column) =>
      el(
        "td",
        { className: typeof column.value(run) === "number" ? "number" : "" },
        column.id === "state" ? stateBadge(run) : cellText(column, run),
      ),
    );
    const more = isTable
      ? [el("td", { className: "badges" }, ...tags), el("td", { className: "badges" }, ...flags)]
      : [];
    return el(
      "tr",
      {},
      el("td", {}, el("div", { className: "run" }, box, el("div", {}, name, under))),
      ...cells.slice(0, 1),
      ...more,
      ...cells.slice(1),
    );
  }

  const headings = columns.map((column) => heading(state, column));
  const more = isTable ? [el("th", {}, "Tags"), el("th", {}, "Findings")] : [];
  const title = heading(state, /** @type {Column} */ (FIELDS.get("run")));
  if (prefix) title.append(clipped(`${prefix}…`, "note"));
  const head = el("thead", {}, el("tr", {}, title, ...headings.slice(0, 1), ...more, ...headings.slice(1)));
  fill(
    $("list"),
    rows.length ? el("table", {}, head, el("tbody", {}, ...rows.map(row))) : note("No run matches."),
    runs.length > rows.length &&
      button("more", `Show more of the other ${shown(runs.length - rows.length)}`, () =>
        update({ rows: state.rows + MORE_ROWS }, "rows"),
      ),
  );

  const order = JSON.stringify([state.q, state.sort, state.reverse]);
  if ($("list").dataset.order !== order) $("list").scrollTop = 0;
  $("list").dataset.order = order;

  const listed = () => runs.map((run) => run.run_id);
  const queries = () => {
    const question = runs.length === catalog.runs.length && !report ? {} : { runs: listed() };
    const metrics = ids
      .filter((id) => catalog.goals.has(id))
      .map((id) => sql("summaries", { ...question, ...splitAndMetric(id) }));
    return [
      sql("runs", question),
      ...metrics,
      ...(ids.some((id) => id.startsWith("param:")) ? [sql("params", question)] : []),
    ];
  };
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
  const quiet = { className: "quiet" };
  fill(
    $("listed"),
    el("span", { className: "note" }, `${counted(runs.length, "run")}, ${shown(colours.size)} chosen`),
    el(
      "span",
      { className: "actions" },
      button(
        "all",
        runs.length > MOST_CHOSEN ? `First ${MOST_CHOSEN}` : "All",
        () => update({ picked: true, runs: listed().slice(0, MOST_CHOSEN) }),
        quiet,
      ),
      button("none", "None", () => update({ picked: true, runs: [] }), quiet),
      button("auto", "Auto", () => update({ picked: false, runs: [] }), {
        ...quiet,
        title: "Chart the first runs that the search finds",
      }),
      sqlButton("runs", queries),
    ),
    el(
      "div",
      {},
      shortcut("error", "error", "with errors", hasError),
      ...["running", "stalled"].map((name) => shortcut(`state=${name}`, name, name, (run) => run.state === name)),
      copies > 0 &&
        button(
          "copies",
          `${shown(copies)} ${copies > 1 ? "copies" : "copy"} ${state.copies ? "shown" : "hidden"}`,
          () => update({ copies: !state.copies }),
          { className: "badge info", ariaPressed: `${state.copies}` },
        ),
      ...notes.map((text) => note(text)),
    ),
  );
}
