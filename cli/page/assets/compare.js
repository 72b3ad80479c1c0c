// The params that differ between the chosen runs, and their results.
/** @import { Catalog } from "#catalog" */
import { countValues } from "#catalog";
import { breakable, button, clipped, el, exact, note, swatch, table } from "#dom";
import { counted, shortened, shown } from "#format";
import { section } from "#sections";
import { sql } from "#source";
import { link, update, without } from "#state";

const MOST_COMPARED = 50;

/** @param {string} text */
const label = (text) => el("span", {}, ...breakable(text));
const absent = () => exact("", el("span", { className: "note", title: "Not logged" }, "—"));

/** @param {Catalog} catalog @param {Run[]} runs @param {Summary[]} summaries */
function results(catalog, runs, summaries) {
  const ranked = summaries.filter((row) => row.goal && runs.some((run) => run.run_id === row.run_id));
  const metrics = [...Map.groupBy(ranked, (row) => `${row.split}/${row.metric}`)];
  // Those that most runs have come first, since only they can be compared.
  metrics.sort(([, a], [, b]) => b.length - a.length);
  return metrics.map(([name, rows]) => {
    const best = Math[rows[0].goal === "min" ? "min" : "max"](
      ...rows.map((row) => Number(row.score)).filter(Number.isFinite),
    );
    const scores = runs.map((run) => rows.find((row) => row.run_id === run.run_id)?.score);
    /** @param {Logged} score */
    const cell = (score) => exact(score, el(score === best && rows.length > 1 ? "mark" : "span", {}, shown(score)));
    return [
      label(`${catalog.column(name)?.title}`),
      ...scores.map((score) => (score === undefined ? absent() : cell(score))),
    ];
  });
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
    runs.map((run) => {
      const id = run.run_id;
      const name = el("span", { className: "name", title: run.run }, swatch(`${colours.get(run)}`), label(short(run)));
      return exact(
        run.run,
        el("a", { id: `${where}-${id}`, href: link(state, { run: id }) }, name),
        button(`remove-${where}-${id}`, "×", () => update(without(state, [id])), { ariaLabel: `Remove ${run.run}` }),
      );
    });
  const params = [...catalog.paramsOf(runs)];
  // A param that runs set differently says more than one that some of them lack.
  const differing = [
    ...params.filter(([, values]) => countValues(values) > 1),
    ...params.filter(([, values]) => countValues(values) === 1 && values.includes(undefined)),
  ];
  const paramRows = differing.map(([key, values]) => [
    label(key),
    ...values.map((param) => (param ? el("span", { className: "text" }, param.value) : absent())),
  ]);
  const metricRows = results(catalog, runs, summaries);
  return [
    colours.size > runs.length &&
      note(`The first ${runs.length} of the ${shown(colours.size)} chosen runs are compared.`),
    section(
      "Params that differ",
      sql("differences", question),
      paramRows.length > 0 && table([exact("param", prefix && clipped(`${prefix}…`)), ...names("params")], paramRows),
      note(
        params.length
          ? `Equal in all, and left out: ${counted(params.length - differing.length, "param")}.`
          : "These runs logged no params.",
      ),
    ),
    section(
      "Results",
      sql("summaries", question),
      metricRows.length > 0 && table([exact("metric"), ...names("results")], metricRows),
      note("The best is marked. Metrics with no better direction are left out."),
    ),
  ];
}
