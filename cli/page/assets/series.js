// Which runs are charted, in what groups, and under what names and colours.
/** @import { Catalog } from "#catalog" */
import { hasError } from "#catalog";
import { shortened, shown } from "#format";
import { MOST_CHOSEN, withRuns } from "#state";

const AT_FIRST = 8;
const LONGEST_GROUP_NAME = 80;
const COLOURS = [
  "#3b7dec",
  "#e8820c",
  "#18a56f",
  "#d2489f",
  "#8d6be8",
  "#12a8c4",
  "#e5484d",
  "#a38a1f",
  "#7a8ba3",
  "#74ad1c",
];

/** Past the palette, the golden angle keeps neighbours apart. @param {number} place */
const colourAt = (place) => COLOURS[place] ?? `hsl(${Math.round(place * 137.508) % 360} 60% ${42 + (place % 3) * 9}%)`;

/** The most that each may have, if the small ones leave the rest of their share to the others. @param {number[]} sizes @param {number} budget */
export function fairShare(sizes, budget) {
  let [left, waiting] = [budget, sizes.length];
  for (const size of sizes.toSorted((a, b) => a - b)) {
    if (size * waiting > left) return Math.floor(left / waiting);
    left -= size;
    waiting--;
  }
  return budget;
}

/** The group of each run, or else the run alone. @param {Catalog} catalog @param {State} state @returns {(run: Run) => string} */
function grouping(catalog, state) {
  const column = catalog.column(state.group);
  return (run) => (column?.value(run) == null ? run.run_id : `=${column.value(run)}`);
}

/** The runs to chart until a person picks some: those there are, and the first listed for the free places. @param {Catalog} catalog @param {State} state @param {Run[]} listed */
export function suggested(catalog, state, listed) {
  const groupOf = grouping(catalog, state);
  const kept = state.runs.flatMap((id) => catalog.byId.get(id) ?? []);
  const candidates = listed.filter((run) => run.points);
  // Failures and live runs are charted whatever their rank, but must not crowd out the best.
  const failures = AT_FIRST / (state.sort ? 4 : 2);
  const running = candidates.filter((run) => run.state === "running");
  const first = ["", "main"].includes(state.sort)
    ? [candidates.filter(hasError).slice(0, failures), state.sort ? running.slice(0, AT_FIRST / 2) : running]
    : [];
  const groups = new Set(kept.map(groupOf));
  for (const run of [...first.flat(), ...candidates]) if (groups.size < AT_FIRST) groups.add(groupOf(run));
  const byGroup = Map.groupBy(
    candidates.filter((run) => groups.has(groupOf(run))),
    groupOf,
  );
  const members = [...groups].map((key) => byGroup.get(key) ?? []);
  const most = fairShare(
    members.map((runs) => runs.length),
    MOST_CHOSEN,
  );
  return withRuns(
    state.runs.map((id) => (catalog.byId.has(id) ? id : "")),
    members.flatMap((runs) => runs.slice(0, most)).map((run) => run.run_id),
  );
}

/** A `config_id` says nothing, so groups are named by a few params that tell them apart. @param {Catalog} catalog @param {Run[][]} groups */
function configNames(catalog, groups) {
  let names = groups.map(() => "");
  /** A param that a group lacks, or that is long, makes a poor name. @param {string} key */
  const cost = (key) =>
    groups.reduce((sum, [run]) => sum + key.length + (catalog.param(key).get(run)?.length ?? 99), 0);
  for (const key of catalog.varying.toSorted((a, b) => cost(a) - cost(b))) {
    const values = catalog.param(key);
    if (groups.some((runs) => runs.some((run) => values.get(run) !== values.get(runs[0])))) continue;
    const longer = groups.map(([run], at) => (values.has(run) ? `${names[at]} ${key}=${values.get(run)}` : names[at]));
    if (new Set(longer).size > new Set(names).size) names = longer;
  }
  return names.map((name) => (name.length <= LONGEST_GROUP_NAME ? name.trim() : ""));
}

/** @param {Catalog} catalog @param {State} state @param {Run[]} listed @returns {{series: Series[], prefix: string}} */
export function seriesOf(catalog, state, listed) {
  const runs = state.runs.flatMap((id) => catalog.byId.get(id) ?? []);
  const { prefix, short } = shortened(runs);
  const column = catalog.column(state.group);
  const groups = Map.groupBy(runs, grouping(catalog, state));
  const possible = Map.groupBy(
    column ? new Set([...runs, ...listed.filter((run) => run.points)]) : [],
    grouping(catalog, state),
  );
  const names = state.group === "config_id" ? configNames(catalog, [...groups.values()]) : [];
  const series = [...groups].map(([key, members], at) => {
    const [first] = members;
    const isGroup = key !== first.run_id;
    const setting =
      names[at] || `${state.group.replace("param:", "")}=${column?.text?.(first) ?? shown(column?.value(first))}`;
    const total = possible.get(key)?.length ?? 0;
    const name = isGroup
      ? `${setting} (${members.length}${total > members.length ? ` of ${shown(total)}` : ""})`
      : short(first);
    return {
      key,
      name,
      isGroup,
      nameOf: short,
      runs: members,
      colour: colourAt(column ? at : state.runs.indexOf(key)),
    };
  });
  return { series, prefix };
}
