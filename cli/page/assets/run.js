// A run's own page, above and below its charts.
/** @import { Catalog } from "#catalog" */
import { cellText, FIELDS, tagsOf } from "#catalog";
import { badge, button, el, exact, note, table } from "#dom";
import { shown } from "#format";
import { reveal } from "#grid";
import { readingBadges, stateBadge } from "#list";
import { contents, doubtsSection, listing, section, sectionOf } from "#sections";
import { ask, sql } from "#source";
import { link } from "#state";

/** @param {Catalog} catalog @param {State} state @param {Run} run @param {Child} links */
function overview(catalog, state, run, links) {
  const facts = [...FIELDS.values()].filter(
    (column) => column.value(run) != null && !["run", "state", "main_metric"].includes(column.id),
  );
  /** @param {Column} column */
  const title = ({ id, title }) =>
    id === "main" ? `${title}, ${run.main_metric}` : title.replace("step", run.step_unit);
  const original = catalog.byId.get(run.duplicate_of ?? "");
  const badges = [stateBadge(run), ...readingBadges(run), ...tagsOf(run).map((tag) => badge("tag", tag))];
  return el(
    "section",
    { className: "card" },
    el("h2", { className: "run-name" }, run.run, " ", ...badges),
    note(run.path),
    original && note("A copy of ", el("a", { href: link(state, { run: original.run_id }) }, original.run), "."),
    run.error && el("pre", { className: "failure" }, run.error),
    el(
      "dl",
      {},
      ...facts.map((column) => el("div", {}, el("dt", {}, title(column)), el("dd", {}, cellText(column, run)))),
    ),
    links,
  );
}

/** @param {Run} run @param {Summary[]} summaries @param {Finding[]} findings */
function findingsSection(run, summaries, findings) {
  const entries = findings.map(({ severity, kind, message, split, metric, step }, at) => {
    const hasCurve = summaries.some((row) => row.split === split && row.metric === metric && split !== "summary");
    const show = () => reveal(hasCurve ? metric : "loss", step);
    return el(
      "p",
      {},
      badge(severity, kind),
      el("span", { className: "text" }, message),
      step !== null && button(`finding-${at}`, `${run.step_unit} ${shown(step)}`, show, { title: "Show its curve" }),
    );
  });
  const [query, list] = [sql("findings", { runs: [run.run_id] }), el("div", { className: "findings" }, ...entries)];
  return findings.length > 0 && sectionOf("Findings", query, findings, "severity kind message step", list);
}

/** @param {Catalog} catalog @param {State} state @param {Row[]} family */
function familyTable(catalog, state, family) {
  const rows = family.map(({ relation, relative_id, relative, parent_step }) => {
    const run = `${relative_id}`;
    const name = el("span", { className: "text" }, `${relative}`);
    return [
      `${relation}`,
      catalog.byId.has(run) ? el("a", { id: `relative-${run}`, href: link(state, { run }) }, name) : name,
      exact(parent_step, shown(parent_step)),
    ];
  });
  return table(["relation", "run", "from the parent's step"], rows);
}

/** @param {Catalog} catalog @param {State} state @param {Run} run @param {Summary[]} summaries @param {Finding[]} findings */
export async function runPage(catalog, state, run, summaries, findings) {
  const question = { runs: [run.run_id] };
  const [doubts, provenance, family, gauges, checkpoints, benchmarks, files] = await Promise.all([
    run.doubts ? ask("doubts", question) : [],
    ask("provenance", question),
    ask("family", question),
    ask("gauges", question),
    ask("checkpoints", question),
    ask("benchmarks", question),
    ask("files", question),
  ]);
  /** @param {string} title @param {string} name @param {Row[]} rows @param {string} columns @param {string} otherwise */
  const listed = (title, name, rows, columns, otherwise = "") =>
    !!(rows.length || otherwise) && section(title, sql(name, question), listing(rows, columns, otherwise));
  const params = [...catalog.paramsOf([run])].map(([key, [param]]) => ({ key, value: param?.value }));
  const origin = Object.entries(provenance[0] ?? {})
    .filter(([key, value]) => key !== "run_id" && value !== null)
    .map(([key, value]) => ({ key: key.replaceAll("_", " "), value }));
  const statistics = "split metric points non_finite last_value min_value max_value best_value best_step";
  const scores = "step task metric value stderr filter shots partial model_revision evaluated_at";
  const saved = "step path on_disk bytes has_weights complete abandoned doubt";
  const below = [
    listed("Metrics", "summaries", summaries, statistics, "None were logged."),
    listed("Params", "params", params, "key value", "None were logged."),
    listed("Provenance", "provenance", origin, "key value"),
    family.length > 0 && section("Parent and children", sql("family", question), familyTable(catalog, state, family)),
    listed("Machine", "gauges", gauges, "metric node device mean peak"),
    listed("Checkpoints", "checkpoints", checkpoints, saved, "None were seen."),
    listed("Benchmarks", "benchmarks", benchmarks, scores, "None were found."),
    listed("Files", "files", files, "path status format size modified_at repairs rejected", "None."),
  ];
  const above = [
    overview(catalog, state, run, contents(below)),
    doubtsSection(sql("doubts", question), doubts),
    findingsSection(run, summaries, findings),
  ];
  return { above, below };
}
