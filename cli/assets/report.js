"use strict";
// Names, params and messages come from logs. They only ever reach the page as text nodes, or escaped for Plotly.
const data = JSON.parse(document.getElementById("data").textContent);
const $ = (id) => document.getElementById(id);

const COLOURS = ["#2563c9", "#e07b00", "#14915f", "#b5359c", "#0e9bb5", "#7a52cc", "#8a6a2f", "#d6455d", "#6f8f12", "#37474f"];
const SEVERITY_COLOURS = { error: "#c62828", warning: "#f2b01e", info: "#aab4c0" };
const CHARTED_AT_FIRST = 8;
const ROWS_SHOWN = 1000;
const FINDINGS_SHOWN = 100;

const curveOf = (run) => run.curves[$("metric").value];
const goal = () => data.metrics.find((metric) => metric.name === $("metric").value)?.goal;
const COLUMNS = [
  { title: () => "Run", value: (run) => run.run },
  { title: () => "Status", value: (run) => run.status },
  { title: () => "Model", value: (run) => run.model },
  { title: () => "Last step", value: (run) => run.last_step, number: true },
  { title: () => "Final loss", value: (run) => run.final_loss, number: true },
  { title: () => "Best eval loss", value: (run) => run.best_eval_loss, number: true },
  { title: () => `${goal() ? "Best" : "Last"} ${$("metric").value}`, value: (run) => curveOf(run)?.score, number: true },
  { title: () => "Findings", value: (run) => -run.findings.length },
];

const charted = new Map(); // Each charted run, and its colour if one is left.
let order = { column: 4, rising: true };

function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const escaped = (text) => text.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function shown(value) {
  if (typeof value !== "number") return value ?? "";
  return Number.isInteger(value) ? value.toLocaleString("en") : String(Number(value.toPrecision(5)));
}

function chart(run, wanted) {
  if (!wanted) charted.delete(run);
  else if (!charted.has(run)) {
    const used = new Set(charted.values());
    charted.set(run, COLOURS.find((colour) => !used.has(colour)));
  }
}

function matchingRuns() {
  const words = $("search").value.toLowerCase().split(/\s+/);
  const { value, number } = COLUMNS[order.column];
  const isBlank = (run) => (number ? typeof value(run) !== "number" : value(run) == null);
  const collator = new Intl.Collator("en", { numeric: true });
  const compare = (a, b) => (typeof a === "number" ? a - b : collator.compare(a, b));
  return data.runs
    .filter((run) => words.every((word) => run.text.includes(word)))
    .sort((a, b) => (isBlank(a) || isBlank(b) ? isBlank(a) - isBlank(b) : compare(value(a), value(b)) * (order.rising ? 1 : -1)));
}

function drawTable() {
  $("headings").replaceChildren(...COLUMNS.map(heading));
  const runs = matchingRuns();
  $("rows").replaceChildren(...runs.slice(0, ROWS_SHOWN).map(row));
  const cut = runs.length > ROWS_SHOWN ? `, the first ${ROWS_SHOWN.toLocaleString("en")} listed` : "";
  $("count").textContent = `${runs.length.toLocaleString("en")} of ${counted(data.runs.length, "run")}${cut}`;
}

function heading(column, index) {
  const onclick = () => {
    order = { column: index, rising: order.column !== index || !order.rising };
    drawTable();
    $("headings").children[index].firstChild.focus();
  };
  const ariaSort = order.column === index ? (order.rising ? "ascending" : "descending") : null;
  return element("th", { className: column.number ? "number" : "", ariaSort }, element("button", { onclick }, column.title()));
}

function row(run) {
  const box = element("input", { type: "checkbox", checked: charted.has(run) });
  const tint = () => (box.style.accentColor = charted.get(run) ?? "#8792a0");
  box.onchange = () => {
    chart(run, box.checked);
    tint();
    drawChart();
  };
  tint();
  const title = Object.entries(run.params).map((param) => param.join(" = ")).join("\n");
  const cells = COLUMNS.slice(1, -1).map((each) => element("td", { className: each.number ? "number" : "" }, shown(each.value(run))));
  const kinds = new Map(run.findings.toReversed().map((finding) => [finding.kind, finding]));
  const badges = [...kinds.values()].map((finding) => badge(run, finding));
  return element("tr", {}, element("td", {}, element("label", { title }, box, run.run)), ...cells, element("td", {}, ...badges));
}

function badge(run, finding) {
  const onclick = () => {
    if (run.curves[finding.curve]) $("metric").value = finding.curve;
    chart(run, true);
    draw();
  };
  return element("button", { className: `badge ${finding.severity}`, title: finding.message, onclick }, finding.kind);
}

function smoothed(values, weight) {
  let sum = 0;
  let total = 0;
  return values.map((value) => {
    if (value === null) return null;
    sum = sum * weight + value;
    total = total * weight + 1;
    return sum / total;
  });
}

function lines(runs, axis, weight) {
  const traces = [];
  const rest = { x: [], y: [], text: [], name: "other runs", mode: "lines", line: { color: "#8792a055", width: 1 } };
  for (const run of runs) {
    const { [axis]: x, value } = curveOf(run);
    const y = smoothed(value, weight);
    const color = charted.get(run);
    const name = escaped(run.run);
    if (!color) {
      // One trace with gaps draws a thousand runs many times faster than a trace for each.
      rest.x.push(...x, null);
      rest.y.push(...y, null);
      rest.text.push(...x.map(() => name), null);
      continue;
    }
    const group = { legendgroup: run.run_id, line: { color, width: 1.6 }, marker: { color, size: 5 } };
    if (weight) traces.push({ ...group, x, y: value, mode: "lines", opacity: 0.2, showlegend: false, hoverinfo: "skip" });
    traces.push({ ...group, x, y, name, text: name, mode: x.length < 30 ? "lines+markers" : "lines" });
  }
  return (rest.x.length ? [rest, ...traces] : traces).map((trace) => ({ hoverinfo: "x+y+text", ...trace }));
}

function marks(runs, axis) {
  const trace = { x: [], y: [], text: [], name: "findings", mode: "markers", hoverinfo: "text" };
  trace.marker = { symbol: "diamond", size: 11, color: [], line: { color: "#1c2430", width: 1 } };
  for (const run of runs) {
    const curve = curveOf(run);
    for (const finding of run.findings) {
      // A finding about a metric without a curve, such as a resume, is marked on whichever is shown.
      if (finding.step === null || (finding.curve !== $("metric").value && run.curves[finding.curve])) continue;
      const before = curve.step.findLastIndex((step, index) => step <= finding.step && curve.value[index] !== null);
      const at = before < 0 ? curve.value.findIndex((value) => value !== null) : before;
      if (at < 0) continue;
      trace.x.push(axis === "step" ? finding.step : curve[axis][at]);
      trace.y.push(curve.value[at]);
      const message = finding.message.match(/.{1,60}(\s|$)|.{1,60}/g).map(escaped).join("<br>");
      trace.text.push(`<b>${escaped(run.run)}: ${escaped(finding.kind)}</b><br>${message}`);
      trace.marker.color.push(SEVERITY_COLOURS[finding.severity]);
    }
  }
  return trace.x.length ? [trace] : [];
}

function drawChart() {
  const [metric, axis, log] = [$("metric").value, $("axis").value, $("log").checked];
  const runs = [...charted.keys()].filter((run) => curveOf(run)?.[axis]);
  const grid = { gridcolor: "#eceff3", zeroline: false, automargin: true };
  const layout = {
    margin: { t: 24, r: 8, b: 40, l: 50 },
    font: { family: "system-ui, sans-serif", color: "#1c2430" },
    xaxis: { ...grid, title: { text: axis } },
    yaxis: { ...grid, title: { text: escaped(metric) }, type: log ? "log" : "linear", exponentformat: "e", minorloglabels: "complete" },
    showlegend: true,
    legend: $("chart").clientWidth < 600 ? { orientation: "h", y: -0.25 } : {},
    hovermode: "closest",
    uirevision: [metric, axis, log].join(),
  };
  const traces = [...lines(runs, axis, Number($("smoothing").value)), ...marks(runs, axis)];
  Plotly.react("chart", traces, layout, { responsive: true, displaylogo: false, modeBarButtons: [["zoom2d", "pan2d", "autoScale2d", "toImage"]] });
  const units = new Set(runs.map((run) => run.step_unit));
  $("chart-note").textContent = [
    !charted.size && "Tick runs in the table to chart them.",
    runs.length < charted.size && `${counted(charted.size - runs.length, "ticked run")} without ${metric} by ${axis}.`,
    axis === "step" && units.size > 1 && `These runs count in different units: ${[...units].join(", ")}.`,
    runs.some((run) => curveOf(run).points > curveOf(run).step.length) && "Long curves are thinned to their highs and lows.",
  ].filter(Boolean).join(" ");
  drawFindings();
}

function drawFindings() {
  const rank = (finding) => Object.keys(SEVERITY_COLOURS).indexOf(finding.severity);
  const all = [...charted.keys()].flatMap((run) => run.findings.map((finding) => [run, finding])).sort((a, b) => rank(a[1]) - rank(b[1]));
  const items = all.slice(0, FINDINGS_SHOWN).map(([run, finding]) =>
    element("li", {}, badge(run, finding), element("b", {}, run.run), element("p", {}, finding.message)));
  if (all.length > items.length) items.push(element("li", { className: "note" }, `and ${all.length - items.length} more`));
  $("findings").replaceChildren(...(items.length ? items : [element("li", { className: "note" }, "None in the ticked runs.")]));
}

function draw() {
  drawTable();
  drawChart();
}

for (const run of data.runs) {
  for (const finding of run.findings) finding.curve = `${finding.split}/${finding.metric}`;
  const params = Object.entries(run.params).map((param) => param.join("="));
  run.text = [run.run, run.status, run.model, ...run.findings.map((finding) => finding.kind), ...params].join("\n").toLowerCase();
}
$("totals").textContent = `${counted(data.runs.length, "run")}, written ${data.written}`;
$("metric").append(...data.metrics.map((metric) => element("option", { value: metric.name }, metric.name)));
$("metric").onchange = draw;
$("axis").onchange = $("log").onchange = $("smoothing").oninput = drawChart;
$("search").oninput = drawTable;
$("all").onclick = () => {
  charted.clear();
  matchingRuns().forEach((run) => chart(run, true));
  draw();
};
$("none").onclick = () => {
  charted.clear();
  draw();
};
matchingRuns().slice(0, CHARTED_AT_FIRST).forEach((run) => chart(run, true));
draw();
