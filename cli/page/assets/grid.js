// The grid of charts, with its controls and legend.
import { Chart } from "#chart";
import { $, button, clipped, el, fill, named } from "#dom";
import { snake } from "#filters";
import { counted } from "#format";
import { AXES, read, toggled, typeInto, update } from "#state";

const WEIGHTS = [0, 0.3, 0.6, 0.8, 0.9, 0.95, 0.98, 0.99, 0.997, 0.999];
const MOST_CHARTS = 120;

/** What the user had asked for when the charts were last put in order. */
let orderedFor = "";
/** The finding whose chart is to come into view, once it is there. @type {{metric: string, step: number | null} | undefined} */
let awaited;

fill($("x"), ...Object.entries(AXES).map(([value, text]) => el("option", { value }, text)));
$("x").onchange = () => update({ x: $("x").value });
$("metrics").oninput = () => typeInto("metrics", $("metrics").value);
$("smooth").max = `${WEIGHTS.length - 1}`;
$("smooth").oninput = () => update({ smooth: WEIGHTS[+$("smooth").value] }, "smooth");
$("unzoom").onclick = () => update({ zoom: [] });

/** The loss, then what has findings or a goal, then the curves that most runs have. @param {Summary[]} summaries @param {Finding[]} findings */
function metricsInOrder(summaries, findings) {
  const flagged = new Set(findings.map((finding) => finding.metric));
  const ranked = [...Map.groupBy(summaries, (row) => row.metric)].map(([metric, rows]) => {
    const traits = [
      metric === "loss",
      flagged.has(metric),
      rows.some((row) => row.points > 1),
      rows.some((row) => row.goal),
      metric === "learning_rate" || metric === "grad_norm",
      rows.some((row) => row.split === "train"),
    ];
    return { metric, rows, rank: Number(traits.map(Number).join("")) };
  });
  return ranked.sort(
    (a, b) =>
      b.rank - a.rank || b.rows.length - a.rows.length || a.metric.localeCompare(b.metric, "en", { numeric: true }),
  );
}

/** A finding without a curve of its own, such as a resume, is marked on the training loss. @param {Finding[]} findings @param {Summary[]} curves */
function placed(findings, curves) {
  /** @param {Named} row */
  const key = (row) => `${row.run_id}/${row.split}/${row.metric}`;
  const known = new Set(curves.map(key));
  return findings.map((finding) =>
    known.has(key(finding)) ? finding : { ...finding, split: "train", metric: "loss" },
  );
}

function showAwaited() {
  const charts = /** @type {Chart[]} */ ([...$("grid").children]);
  if (awaited) charts.find((chart) => chart.wanted?.metric === awaited?.metric)?.reveal(awaited.step);
  awaited = undefined;
}

/** Bring a metric's chart into view, and undo any search or zoom that could hide this step. @param {string} metric @param {number | null} step */
export function reveal(metric, step) {
  const { metrics, zoom } = read();
  awaited = { metric, step };
  if (metrics || zoom.length) update({ metrics: "", zoom: [] });
  else showAwaited();
}

/** @param {State} state */
export function showControls(state) {
  $("x").value = state.x;
  if ($("metrics").value !== state.metrics) $("metrics").value = state.metrics;
  $("smooth").value = `${WEIGHTS.findLastIndex((weight) => weight <= state.smooth)}`;
  $("weight").value = $("smooth").ariaValueText = `${state.smooth || "off"}`;
  $("unzoom").hidden = !state.zoom.length;
}

/** @param {State} state @param {Series[]} series @param {string} prefix */
export function showLegend(state, series, prefix) {
  const entries = series.map(({ key, name, colour, runs }) => {
    const label = named({ name, colour });
    label.lastElementChild?.removeAttribute("title");
    const title = `${runs.map((run) => run.run).join("\n")}\nClick to hide or show.`;
    return button(`legend-${key}`, label, () => update({ hidden: toggled(state.hidden, key) }), {
      title,
      ariaPressed: `${!state.hidden.includes(key)}`,
    });
  });
  fill($("legend"), prefix && series.some((each) => !each.isGroup) && clipped(`${prefix}…`, "note"), ...entries);
}

/** @param {State} state @param {Series[]} series @param {Summary[]} summaries @param {Finding[]} findings */
export function showGrid(state, series, summaries, findings) {
  const ids = new Set(series.flatMap((each) => each.runs.map((run) => run.run_id)));
  const own = summaries.filter((row) => ids.has(row.run_id));
  const curves = own.filter((row) => row.split !== "summary");
  const marked = placed(findings, curves);
  // A name as it was logged, such as `layers/0/Q.norm`, finds the metric that it became.
  const words = state.metrics.split(/\s+/).map(snake);
  const all = metricsInOrder(curves, findings);
  const matching = all.filter(({ metric, rows }) =>
    words.every((word) => rows.some((row) => snake(`${row.split}/${metric}`).includes(word))),
  );

  const grid = $("grid");
  const before = new Map(
    [.../** @type {Iterable<Chart>} */ (/** @type {unknown} */ (grid.children))].map((chart) => [
      chart.wanted?.metric,
      chart,
    ]),
  );
  // A commit must not move the charts under the user's hand, so it only adds to their end.
  const asked = JSON.stringify([state.run, state.q, state.sort, state.reverse, state.metrics]);
  const places = new Map([...before.keys()].map((metric, at) => [metric, at]));
  if (asked === orderedFor)
    matching.sort((a, b) => (places.get(a.metric) ?? places.size) - (places.get(b.metric) ?? places.size));
  orderedFor = asked;
  const charts = matching.slice(0, MOST_CHARTS).map(({ metric, rows }) => {
    const chart = before.get(metric) ?? new Chart();
    before.delete(metric);
    chart.show({
      metric,
      state,
      series,
      summaries: rows,
      findings: marked.filter((finding) => finding.metric === metric),
    });
    return chart;
  });
  // A chart that keeps its place is left alone, and so keeps its focus and cursor.
  for (const chart of before.values()) chart.remove();
  charts.forEach((chart, at) => {
    if (grid.children[at] !== chart) grid.insertBefore(chart, grid.children[at] ?? null);
  });

  showAwaited();

  const totals = new Set(own.filter((row) => row.split === "summary").map((row) => row.metric)).size;
  const remarks = [
    !series.length &&
      (state.hidden.length ? "All runs are hidden. Click one in the legend." : "Tick runs to chart them."),
    series.length && !all.length && "No curve was logged.",
    matching.length < all.length &&
      `The search leaves out ${all.length - matching.length} of ${counted(all.length, "metric")}.`,
    matching.length > charts.length && `Search to see the other ${counted(matching.length - charts.length, "metric")}.`,
    totals && `Each run's page lists its final results (${counted(totals, "metric")}), which are not curves.`,
    charts.length && "Drag across a chart to zoom all of them.",
  ];
  const showAll = () => update({ metrics: "" });
  fill(
    $("left-out"),
    matching.length < all.length && button("all-metrics", "Show all metrics", showAll),
    remarks.filter(Boolean).join(" "),
  );
}
