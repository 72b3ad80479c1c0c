// Which settings won, and which params mattered: the warehouse's own answer, as `runlake sweep` prints it.
/** @import { Catalog } from "#catalog" */
import { HYPERPARAMETERS } from "#catalog";
import { $, clipped, el, exact, fill, note, table } from "#dom";
import { counted, shortened, shown } from "#format";
import { card, section } from "#sections";
import { ask, report } from "#source";
import { link } from "#state";

const SETTINGS_SHOWN = 6;
const OTHERS_NAMED = 10;
const TITLE = "Which settings won";

/** The statistics of thousands of runs take a second, so a question that is outdated by its turn is skipped. */
let queue = Promise.resolve();
let newest = 0;

/** A bit for each run of the index, in base64. @param {Catalog} catalog @param {Run[]} runs */
function bitsOf({ index }, runs) {
  const [listed, bits] = [new Set(runs), new Uint8Array(Math.ceil(index.runs.length / 8))];
  index.runs.forEach((run, at) => {
    bits[at >> 3] |= +listed.has(run) << (at & 7);
  });
  return btoa(Array.from(bits, (byte) => String.fromCharCode(byte)).join(""));
}

/** A bar and a dot, each placed by a share of the track. @param {number} from @param {number} to @param {number} [dot] */
const bar = (from, to, dot) =>
  el(
    "span",
    { className: "track" },
    el("i", { style: `left: ${100 * from}%; width: ${100 * (to - from)}%` }),
    dot !== undefined && el("b", { style: `left: ${100 * dot}%` }),
  );

/** The column of means stays in view, however many settings come before it. @param {Child[]} children */
const pinned = (...children) => el("span", { className: "mean" }, ...children);

const unset = () => exact("", el("span", { className: "note" }, "not set"));

/** @param {Catalog} catalog @param {State} state @param {Verdict} verdict @param {string[]} settings */
function groupsTable(catalog, state, { groups }, settings) {
  const ends = groups.flatMap(({ mean, ci_low, ci_high }) => [mean, ci_low, ci_high]).filter((end) => end !== null);
  const [low, high] = [Math.min(...ends), Math.max(...ends)];
  const share = (/** @type {number} */ value) => (value - low) / (high - low) || 0;
  const counts = ["runs", "unfinished", "non_finite"].filter((name) => groups.some((group) => group[name]));
  const limits = groups.some((group) => group.ci_low !== null) ? ["ci_low", "ci_high"] : [];
  const byName = new Map(catalog.runs.map((run) => [run.run, run]));
  const { short } = shortened(groups.flatMap(({ best_run }) => byName.get(best_run) ?? []));
  /** @param {Value} value */
  const cell = (value) => exact(value, typeof value === "string" ? clipped(value) : shown(value));
  const rows = groups.map((group) => {
    const { mean, ci_low, ci_high, best_run } = group;
    const best = byName.get(best_run);
    const interval = mean !== null && bar(share(ci_low ?? mean), share(ci_high ?? mean), share(mean));
    return [
      ...settings.map((name) => (group.settings[name] == null ? unset() : cell(group.settings[name]))),
      ...counts.map((name) => cell(group[name])),
      exact(mean, pinned(interval, shown(mean))),
      ...limits.map((name) => cell(group[name])),
      exact(best_run, best && el("a", { href: link(state, { run: best.run_id }), title: best_run }, short(best))),
    ];
  });
  const headings = [
    ...counts.map((name) => name.replace("_", " ")),
    pinned("mean"),
    ...(limits.length ? ["95% from", "95% to"] : []),
  ];
  return table([...settings, ...headings, "best run"], rows);
}

/** @param {Importance[]} importances */
function importancesSection(importances) {
  const rows = importances.map(({ name, share, p_value, varies_with }) => [
    name,
    exact(share, bar(0, share), `${Math.round(100 * share)}%`),
    exact(p_value, shown(p_value, 2)),
    varies_with.join(", "),
  ]);
  return section(
    "Params that mattered",
    "",
    rows.length
      ? table(["param", "share of the ranking explained", "p", "varies in step with"], rows)
      : note("No param explains the ranking better than it explains a shuffled one."),
  );
}

/** @param {Catalog} catalog @param {State} state @param {Verdict} verdict @param {string} caveat */
function sections(catalog, state, verdict, caveat) {
  const { by, groups, total, importances, partly_known } = verdict;
  const settings = [...new Set([...(importances ?? []).map(({ name }) => name), ...by])];
  const others = settings.slice(SETTINGS_SHOWN);
  const remarks = [
    caveat,
    `By each run's ${verdict.metric}.`,
    total > groups.length && `The best ${groups.length} of ${counted(total, "group")}.`,
    others.length &&
      `The groups also differ in ${others.length > OTHERS_NAMED ? counted(others.length, "other param") : others.join(", ")}.`,
    partly_known.length && `Not grouped by ${counted(partly_known.length, "param")} that some runs only lack.`,
    !report && by.length > 1 && "Use Group to judge one param alone.",
  ];
  return [
    importances && importancesSection(importances),
    section(
      TITLE,
      "",
      el("p", { className: "verdict" }, verdict.verdict),
      note(remarks.filter(Boolean).join(" ")),
      groupsTable(catalog, state, verdict, settings.slice(0, SETTINGS_SHOWN)),
    ),
  ];
}

/** @param {Catalog} catalog @param {State} state @param {Run[]} runs @param {string} measure */
async function judge(catalog, state, runs, measure) {
  const isSetting = state.group.startsWith("param:") || HYPERPARAMETERS.includes(state.group);
  const by = isSetting ? state.group.replace("param:", "") : undefined;
  if (!report) return sections(catalog, state, await ask("sweep", { listed: bitsOf(catalog, runs), measure, by }), "");
  const verdict = report.sweeps.find(({ metric }) => metric === measure);
  if (!verdict) throw new Error("This report has no statistics of this metric. Use runlake serve or runlake sweep.");
  const isOther = runs.length < report.count || isSetting;
  const caveat = `These are of all the report's ${counted(report.count, "run")}, whatever the search or the Group.`;
  return sections(catalog, state, verdict, isOther ? caveat : "");
}

/** The plots do not wait for this. @param {Catalog} catalog @param {State} state @param {Run[]} runs @param {string} measure */
export function showVerdict(catalog, state, runs, measure) {
  const turn = ++newest;
  $("verdict").ariaBusy = "true";
  queue = queue.then(async () => {
    if (turn !== newest) return;
    const made = await judge(catalog, state, runs, measure).catch((error) => [card(TITLE, [], note(error.message))]);
    if (turn !== newest) return;
    fill($("verdict"), ...made);
    $("verdict").ariaBusy = null;
  });
}
