// What stands above and below the charts: a run's own page, the comparison, and what did not load.
/** @import { Catalog } from "#catalog" */
import { FIELDS, hasError, tagsOf } from "#catalog";
import { badge, button, clipped, el, named, note, table } from "#dom";
import { bytes, counted, local, sharedPrefix, shortened, shown } from "#format";
import { cellText, stateBadge } from "#list";
import { ask, report, sql, sqlButton } from "#source";
import { link, update } from "#state";

const MOST_COMPARED = 50;
const ERRORS_SHOWN = 3;

/** @param {string} title @param {string} query @param {Child[]} children */
function section(title, query, ...children) {
  const heading = el(
    "div",
    { className: "title" },
    el("h2", {}, title),
    sqlButton(title.toLowerCase(), () => [query]),
  );
  return el(
    "section",
    { className: "card", ariaLabel: title },
    heading,
    el("div", { id: `scroll-${title}`, className: "scroll" }, ...children),
  );
}

/** Those of these columns that have any value. @param {Row[]} rows @param {string} columns @param {string} otherwise */
function listing(rows, columns, otherwise) {
  if (!rows.length) return note(otherwise);
  const keys = columns.split(" ").filter((key) => rows.some((row) => row[key] != null && row[key] !== 0));
  /** @param {string} key @param {Value} value */
  function cell(key, value) {
    if (value == null) return "";
    if (key === "status") return badge(`${value}`.replace(" ", "-"), `${value}`);
    if (key === "size" || key === "bytes") return bytes(value);
    if (typeof value === "boolean") return value ? "yes" : "no";
    if (key.endsWith("_at")) return local(value);
    return typeof value === "number" ? shown(value) : el("span", { className: "text" }, value);
  }
  const prefix = sharedPrefix(rows.map((row) => `${row.path ?? ""}`)).replace(/[^/]*$/, "");
  const cells = rows.map((row) =>
    keys.map((key) => cell(key, key === "path" ? `${row.path}`.slice(prefix.length) : row[key])),
  );
  const total = Number(rows[0].total ?? 0);
  const headings = keys.map((key) => key.replaceAll("_", " "));
  const listed = table(headings, cells);
  // A narrow window stacks a row's cells, each after its heading.
  for (const each of listed.querySelectorAll("td")) each.dataset.heading = headings[each.cellIndex];
  return el(
    "div",
    {},
    prefix && note(`In ${prefix}`),
    listed,
    total > rows.length &&
      note(`The first ${shown(rows.length)} of ${shown(total)}. The SQL, without its limit, gives all.`),
  );
}

/** Why the chosen runs need attention. @param {State} state @param {Run[]} runs @param {Finding[]} findings */
export function errors(state, runs, findings) {
  const { short } = shortened(runs);
  const failed = runs.filter(hasError);
  const items = failed.slice(0, ERRORS_SHOWN).map((run) => {
    const finding = findings.find((each) => each.run_id === run.run_id && each.severity === "error");
    const [kind, text] =
      run.state === "failed" ? ["failed", run.error ?? "Its tracker says so."] : [finding?.kind, finding?.message];
    const name = el("a", { id: `why-${run.run_id}`, href: link(state, { run: run.run_id }) }, clipped(short(run)));
    return el("li", { title: text }, badge("error", kind), name, " ", text);
  });
  const rest = failed.length - items.length;
  return (
    items.length > 0 &&
    el(
      "ul",
      { className: "errors", ariaLabel: "Errors" },
      ...items,
      rest > 0 && el("li", { className: "note" }, `and ${counted(rest, "more chosen run")} with errors`),
    )
  );
}

/** @param {Catalog} catalog @param {State} state @param {Run} run @param {Summary[]} summaries @param {Finding[]} findings */
export async function runPage(catalog, state, run, summaries, findings) {
  const question = { runs: [run.run_id] };
  const [checkpoints, benchmarks, files] = await Promise.all([
    ask("checkpoints", question),
    ask("benchmarks", question),
    ask("files", question),
  ]);
  const facts = [...FIELDS.values()].filter(
    (column) => column.value(run) != null && !["run", "state"].includes(column.id),
  );
  const original = catalog.byId.get(run.duplicate_of ?? "");
  const found = findings.map(({ severity, kind, message, split, metric, step }, at) => {
    const hasCurve = summaries.some((row) => row.split === split && row.metric === metric && split !== "summary");
    const show = () => update({ metrics: hasCurve ? metric : "loss", zoom: [] });
    return [
      badge(severity, kind),
      el("span", { className: "text" }, message),
      step !== null && button(`finding-${at}`, `step ${shown(step)}`, show, { title: "Show its curve" }),
    ];
  });
  const above = [
    el(
      "section",
      { className: "card" },
      el(
        "h2",
        { className: "run-name" },
        run.run,
        " ",
        stateBadge(run),
        ...tagsOf(run).map((tag) => badge("tag", tag)),
      ),
      note(run.path),
      original && note("A copy of ", el("a", { href: link(state, { run: original.run_id }) }, original.run), "."),
      run.error && el("pre", { className: "failure" }, run.error),
      el(
        "dl",
        {},
        ...facts.map((column) => el("div", {}, el("dt", {}, column.title), el("dd", {}, cellText(column, run)))),
      ),
    ),
    found.length > 0 &&
      section(
        "Findings",
        sql("findings", question),
        el("div", { className: "findings" }, ...found.map((parts) => el("p", {}, ...parts))),
      ),
  ];
  const params = [...catalog.paramsOf([run])].map(([key, [value]]) => ({ key, value }));
  const below = [
    section(
      "Metrics",
      sql("summaries", question),
      listing(
        summaries,
        "split metric points non_finite last_value min_value max_value best_value best_step",
        "None were logged.",
      ),
    ),
    section("Params", sql("params", question), listing(params, "key value", "None were logged.")),
    section(
      "Checkpoints",
      sql("checkpoints", question),
      listing(checkpoints, "step path on_disk bytes has_weights complete abandoned doubt", "None were seen."),
    ),
    section(
      "Benchmarks",
      sql("benchmarks", question),
      listing(
        benchmarks,
        "step task metric value stderr filter shots partial model_revision evaluated_at",
        "None were found.",
      ),
    ),
    section(
      "Files",
      sql("files", question),
      listing(files, "path status format size modified_at repairs rejected", "None."),
    ),
  ];
  return { above, below };
}

/** @param {Catalog} catalog @param {State} state @param {Series[]} series @param {Summary[]} summaries */
export function comparison(catalog, state, series, summaries) {
  const colours = new Map(series.flatMap((each) => each.runs.map((run) => [run, each.colour])));
  const runs = [...colours.keys()].slice(0, MOST_COMPARED);
  if (runs.length < 2) return [note("Tick two or more runs to compare them.")];
  const question = { runs: runs.map((run) => run.run_id) };
  const { prefix, short } = shortened(runs);
  /** @param {string} where */
  const names = (where) =>
    runs.map((run) =>
      el(
        "a",
        { id: `${where}-${run.run_id}`, href: link(state, { run: run.run_id }) },
        named({ name: short(run), colour: `${colours.get(run)}` }),
      ),
    );
  const absent = () => el("span", { className: "note", title: "Not logged" }, "—");
  const params = [...catalog.paramsOf(runs)];
  const differing = params.filter(([, values]) => new Set(values).size > 1);
  // A param that runs set differently says more than one that some of them lack.
  const isOnlyAbsent = (/** @type {Value[]} */ values) => new Set([...values, undefined]).size === 2;
  differing.sort(([, a], [, b]) => +isOnlyAbsent(a) - +isOnlyAbsent(b));
  const paramRows = differing.map(([key, values]) => [
    key,
    ...values.map((value) => (value === undefined ? absent() : el("span", { className: "text" }, value))),
  ]);
  const ranked = summaries.filter((row) => row.goal && question.runs.includes(row.run_id));
  const metricRows = [...Map.groupBy(ranked, (row) => `${row.split}/${row.metric}`)].map(([name, rows]) => {
    const best = Math[rows[0].goal === "min" ? "min" : "max"](
      ...rows.map((row) => Number(row.score)).filter(Number.isFinite),
    );
    const scores = runs.map((run) => rows.find((row) => row.run_id === run.run_id)?.score);
    return [
      catalog.column(name)?.title,
      ...scores.map((score) =>
        score === undefined ? absent() : el(score === best && rows.length > 1 ? "mark" : "span", {}, shown(score)),
      ),
    ];
  });
  return [
    colours.size > runs.length &&
      note(`The first ${runs.length} of the ${shown(colours.size)} chosen runs are compared.`),
    section(
      "Params that differ",
      sql("differences", question),
      paramRows.length > 0 && table([prefix && clipped(`${prefix}…`), ...names("params")], paramRows),
      note(
        params.length
          ? `Equal in all, and left out: ${counted(params.length - differing.length, "param")}.`
          : "These runs logged no params.",
      ),
    ),
    section(
      "Results",
      sql("summaries", question),
      metricRows.length > 0 && table(["", ...names("results")], metricRows),
      note("The best is marked. Metrics with no better direction are left out."),
    ),
  ];
}

export async function problems() {
  const [files, rejects] = await Promise.all([ask("problems"), ask("rejects")]);
  return [
    report?.isPartial && note("This report is of some runs, and lists only their files."),
    section(
      "Files that did not load",
      sql("problems"),
      listing(files, "status path reason rejected", "Every file loaded."),
    ),
    section("Rows set aside", sql("rejects"), listing(rejects, "path line byte_offset key raw reason count", "None.")),
  ];
}
