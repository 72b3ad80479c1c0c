// The Sweep view: the listed runs by their settings and one metric.
/** @import { Catalog } from "#catalog" */
import { brushesOf, choose, handle, passing } from "#brushes";
import { COLOURS, describe } from "#canvas";
import { FIELDS, HYPERPARAMETERS } from "#catalog";
import { differingParams } from "#columns";
import { $, button, clipped, el, fill, named, note } from "#dom";
import { csvButton, pngButton } from "#download";
import { counted, shown } from "#format";
import { drawParallel } from "#parallel";
import { scaleOf } from "#scale";
import { drawScatter } from "#scatter";
import { ask, sql, sqlButton } from "#source";
import { MOST_CHOSEN, toggled, update } from "#state";
import { hideTooltip } from "#tooltip";
import { showVerdict } from "#verdict";

const AXES_AT_FIRST = 6;
const NARROWEST_AXIS = 88;
const [FIGURE_WIDTH, SCATTER_HEIGHT] = [900, 340];
const METRIC = "metric";

const [lines, dots] = ["lines", "dots"].map((id) => /** @type {HTMLCanvasElement} */ (document.getElementById(id)));

/** A brush changes none of what this is made from. @type {{from: unknown[], sweep: Sweep} | undefined} */
let latest;
/** @type {(() => void) | undefined} */
let redraw;
let drawnWidth = 0;
new ResizeObserver(() => $("sweep").clientWidth !== drawnWidth && redraw?.()).observe($("sweep"));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => redraw?.());

/** The columns that differ among these runs: their settings, and then seeds, paths and the like. @param {Catalog} catalog @param {Run[]} runs */
function differing(catalog, runs) {
  /** @param {string} id */
  const varies = (id) => new Set(runs.map((run) => FIELDS.get(id)?.value(run) ?? null)).add(null).size > 2;
  const fields = [...HYPERPARAMETERS, "model"].filter(varies);
  const { settings, others } = differingParams(catalog, runs);
  return {
    settings: [...fields.filter((id) => id !== "seed"), ...settings],
    others: [...fields.filter((id) => id === "seed"), ...others],
  };
}

/** @param {Catalog} catalog @param {State} state @param {Run[]} listed @param {Measure} measure @param {Ranked[]} ranked @returns {Sweep} */
function sweepOf(catalog, state, listed, { name, goal }, ranked) {
  const values = new Map(ranked.map((row) => [row.run_id, row.value]));
  /** @param {Run} run */
  const cost = (run) => {
    const value = values.get(run.run_id);
    return typeof value === "number" ? (goal === "min" ? value : -value) : Number.MAX_VALUE;
  };
  const runs = listed
    .filter((run) => values.has(run.run_id))
    .map((run) => ({ run, cost: cost(run) }))
    .sort((a, b) => a.cost - b.cost)
    .map(({ run }) => run);
  const fifths = new Uint8Array(runs.length);
  runs.forEach((run, at) => {
    const isTied = at && cost(run) === cost(runs[at - 1]);
    fifths[at] = isTied
      ? fifths[at - 1]
      : Math.min((COLOURS.length * at) / Math.max(runs.length - 1, 1), COLOURS.length - 1);
  });
  /** @param {Column} column @returns {Axis} */
  function axisOf({ id, title, value }) {
    const own = runs.map(value);
    const scale = scaleOf(own, state.rescaled.includes(id), id === METRIC && goal === "min");
    return { id, title, values: own, scale, shares: Float64Array.from(own, scale.share) };
  }
  const { settings, others } = differing(catalog, runs);
  const usual = settings.length ? settings.slice(0, AXES_AT_FIRST) : others.slice(0, 1);
  const params = (state.axes.length ? state.axes : usual).flatMap((id) => catalog.column(id) ?? []).map(axisOf);
  const metric = axisOf({ id: METRIC, title: name, value: (run) => values.get(run.run_id) });
  const asked = catalog.column(state.across);
  const across = params.find(({ id }) => id === asked?.id) ?? (asked ? axisOf(asked) : params[0]);
  return { runs, fifths, axes: [...params, metric], metric, across, offered: [...settings, ...others] };
}

/** @param {string} id @param {[string, string][]} options @param {string} value @param {(value: string) => void} change */
function menu(id, options, value, change) {
  const select = $(id);
  // A menu that is open would close if it were filled again.
  if (select.dataset.offered !== JSON.stringify(options))
    fill(select, ...options.map(([own, text]) => el("option", { value: own }, text)));
  select.dataset.offered = JSON.stringify(options);
  Object.assign(select, { value, onchange: () => change(select.value) });
}

/** Name the run under the pointer, and open it on a click. @param {HTMLCanvasElement} canvas @param {Sweep} sweep @param {(x: number, y: number) => number} find */
function listen(canvas, sweep, find) {
  let isTouched = false;
  canvas.onpointermove = canvas.onpointerdown = (event) => {
    const at = find(event.offsetX, event.offsetY);
    isTouched = event.pointerType === "touch";
    canvas.style.cursor = at < 0 ? "" : "pointer";
    if (at < 0) hideTooltip();
    else describe(sweep, at, event);
  };
  canvas.onpointerleave = () => isTouched || hideTooltip();
  canvas.onclick = (event) => {
    const run = sweep.runs[find(event.offsetX, event.offsetY)];
    // A finger cannot hover, so its tap only names the run.
    if (!run || isTouched) return;
    hideTooltip();
    update({ run: run.run_id });
  };
}

/** @param {Sweep} sweep @param {Brushes} brushes */
function showPlots(sweep, brushes) {
  drawnWidth = $("sweep").clientWidth;
  if (!drawnWidth) return;
  const room = $("scroll-lines").clientWidth;
  const width = Math.max(room, NARROWEST_AXIS * sweep.axes.length);
  /** @param {Brushes} current */
  function draw(current) {
    const passes = passing(sweep, current);
    listen(lines, sweep, drawParallel(lines, sweep, passes, current, width));
    listen(dots, sweep, drawScatter(dots, sweep, passes, room, SCATTER_HEIGHT));
  }
  const before = lines.clientWidth;
  draw(brushes);
  // Where the axes do not all fit, the metric's is the one that must be seen.
  if (lines.clientWidth !== before) $("scroll-lines").scrollLeft = width;
  fill($("handles"), ...sweep.axes.map((_, place) => handle(sweep, place, brushes, width, draw)));
}

/** @param {Catalog} catalog @param {State} state @param {Sweep} sweep @param {Brushes} brushes @param {Measure} measure @param {number} lacking */
function showControls(catalog, state, sweep, brushes, measure, lacking) {
  const { runs, axes, across, metric } = sweep;
  const ids = axes.slice(0, -1).map(({ id }) => id);
  /** @param {string[]} list @returns {[string, string][]} */
  const options = (list) => [...new Set(list)].map((id) => [id, catalog.column(id)?.title ?? id]);
  const rest = sweep.offered.filter((id) => !ids.includes(id));
  const add = (/** @type {string} */ id) => update({ axes: [...ids, id] });
  menu("axis", [["", `Add an axis (${shown(rest.length)} more)`], ...options(rest)], "", add);
  $("axis").hidden = !rest.length;
  menu("across", options([...sweep.offered, across.id]), across.id, (id) => update({ across: id }));
  const chips = axes.slice(0, -1).map(({ id, title }) =>
    button(`drop-axis-${id}`, clipped(`${title} ×`), () => update({ axes: toggled(ids, id) }), {
      className: "badge",
      ariaLabel: `Remove the axis ${title}`,
    }),
  );
  fill($("axes"), ...(chips.length > 1 ? chips : []));

  const [first, last] = measure.goal ? ["best", "worst"] : ["highest", "lowest"];
  const keys = COLOURS.map((colour, at) => ({ colour, name: `${[first, "2nd", "3rd", "4th", last][at]} fifth` }));
  fill($("fifths"), ...keys.map(named));
  const passes = passing(sweep, brushes);
  const count = passes.reduce((sum, each) => sum + each, 0);
  const inBrushes = `${shown(count)} of ${counted(runs.length, "run")} in the brushes.`;
  const remarks = [
    brushes.size > 0 && inBrushes,
    lacking > 0 && `Left out, without this metric: ${counted(lacking, "run")}.`,
  ].filter((remark) => remark !== false);
  fill(
    $("brushed"),
    !brushes.size && "Drag along an axis to choose runs. ",
    `${remarks.join(" ")} `,
    brushes.size > 0 && count > MOST_CHOSEN && `The ${first} ${MOST_CHOSEN} are chosen. `,
    brushes.size > 0 && button("unbrush", "Clear", () => choose(sweep, new Map())),
  );

  const question = { runs: runs.map((run) => run.run_id), measure: measure.name };
  /** @param {string} name @param {string} title @param {Axis[]} columns @param {(canvas: HTMLCanvasElement) => void} draw */
  function actions(name, title, columns, draw) {
    function figure() {
      const canvas = el("canvas");
      draw(canvas);
      return { title, canvas, keys, notes: remarks };
    }
    const rows = () => [
      ["run", ...columns.map((axis) => axis.title), ...(brushes.size ? ["in the brushes"] : [])],
      ...runs.map(({ run }, at) => [
        run,
        ...columns.map((axis) => axis.values[at]),
        ...(brushes.size ? [!!passes[at]] : []),
      ]),
    ];
    const queries = () => ["ranked", "runs", "params"].map((each) => sql(each, question));
    return [pngButton(name, figure), csvButton(name, rows), sqlButton(name, queries)];
  }
  /** @param {Axis} axis @param {string} letter */
  const log = ({ id, scale }, letter) =>
    scale.canBeLog &&
    button(`log-${letter}`, `log ${letter}`, () => update({ rescaled: toggled(state.rescaled, id) }), {
      className: "quiet",
      ariaPressed: `${scale.isLog}`,
    });
  const width = Math.max(FIGURE_WIDTH, NARROWEST_AXIS * axes.length);
  fill(
    $("lines-actions"),
    ...actions("settings", `Settings and ${metric.title}`, axes, (canvas) =>
      drawParallel(canvas, sweep, passes, brushes, width),
    ),
  );
  fill(
    $("dots-actions"),
    log(across, "x"),
    log(metric, "y"),
    ...actions("scatter", `${metric.title} against ${across.title}`, [across, metric], (canvas) =>
      drawScatter(canvas, sweep, passes, FIGURE_WIDTH, 460),
    ),
  );
}

/** Fetch what the view needs, and give a function that shows it once it is no longer hidden. @param {Catalog} catalog @param {State} state @param {Run[]} listed */
export async function prepareSweep(catalog, state, listed) {
  const measures = await ask("measures");
  const [commonest] = [...Map.groupBy(listed, (run) => run.main_metric)]
    .filter(([name]) => name)
    .sort(([, a], [, b]) => b.length - a.length);
  const measure =
    measures.find(({ name }) => name === state.measure) ??
    measures.find(({ name }) => name === commonest?.[0]) ??
    measures[0];
  const ranked = measure ? await ask("ranked", { measure: measure.name }) : [];
  return () => {
    const names = measures.map(({ name }) => /** @type {[string, string]} */ ([name, name]));
    menu("measure", names, measure?.name, (name) => update({ measure: name }));
    const from = [listed, ranked, JSON.stringify([state.axes, state.across, state.rescaled])];
    if (!latest?.from.every((each, at) => each === from[at]))
      latest = { from, sweep: sweepOf(catalog, state, listed, measure ?? { name: "", goal: null }, ranked) };
    const { sweep } = latest;
    const isEmpty = sweep.runs.length < 2 || sweep.axes.length < 2;
    $("swept").hidden = isEmpty;
    const why =
      sweep.runs.length < 2
        ? "Fewer than two of the listed runs have this metric."
        : "The listed runs differ in no param.";
    fill($("unswept"), isEmpty && note(why));
    redraw = undefined;
    if (isEmpty) return;
    const brushes = brushesOf(state, sweep);
    showControls(catalog, state, sweep, brushes, measure, listed.length - sweep.runs.length);
    redraw = () => showPlots(sweep, brushes);
    redraw();
    showVerdict(catalog, state, listed, measure.name);
  };
}
