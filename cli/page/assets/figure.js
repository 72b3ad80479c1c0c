// A metric's chart as the rows of a CSV file, and as a figure for a PNG.
import { el, themed } from "#dom";
import { counted } from "#format";
import { DASHES, draw, splitsOf } from "#plot";

const [WIDTH, HEIGHT] = [900, 460];
const RUNS_NAMED = 5;

/** A row for each point in view. A column is left out if it has nothing to say. @param {string} metric @param {Picture} picture */
export function rowsOf(metric, { lines, from, to, axis, label, unit }) {
  const rows = lines.flatMap((line) =>
    line.points.filter((point) => point.x >= from && point.x <= to).map((point) => ({ line, point })),
  );
  const hasRanges = rows.some(({ point }) => point.count > 1);
  /** @param {number} value */
  const known = (value) => (Number.isFinite(value) ? value : null);
  /** @param {number} x */
  const place = (x) => (axis === "clock" ? new Date(x * 1000).toISOString() : x);
  /** @type {[string, (line: Line, point: Point) => Value][]} */
  const possible = [
    ["run", ({ series }) => (series.isGroup ? series.name : series.runs[0].run)],
    ["split", (line) => line.split],
    [label, (_, point) => place(point.x)],
    [unit, (_, point) => (axis === "step" || unit === label ? null : known(point.step))],
    [metric, (_, point) => point.value],
    ["smoothed", (line, point) => (line.isSmoothed ? known(point.y) : null)],
    ["mean", (_, point) => (hasRanges ? known(point.mean) : null)],
    ["lowest", (_, point) => (hasRanges ? known(point.low) : null)],
    ["highest", (_, point) => (hasRanges ? known(point.high) : null)],
    ["points", (line, point) => (hasRanges && !line.series.isGroup ? point.count : null)],
    ["runs", (line, point) => (line.series.isGroup ? point.finite : null)],
  ];
  const columns = possible.filter(([, value]) => rows.some(({ line, point }) => value(line, point) !== null));
  return [
    columns.map(([title]) => title),
    ...rows.map(({ line, point }) => columns.map(([, value]) => value(line, point))),
  ];
}

/** It is drawn anew, so that its size does not depend on the window's. @param {Wanted} wanted @param {Picture} picture @returns {Promise<Figure>} */
export async function figureOf({ metric, state }, picture) {
  const { plot } = draw(el("div"), picture, WIDTH, HEIGHT);
  // uPlot paints in a microtask.
  await Promise.resolve();
  plot.destroy();
  const series = [...new Set(picture.lines.map((line) => line.series))];
  const splits = splitsOf(picture).map((name, at) => ({ name, colour: themed("muted"), dash: DASHES[at] }));
  const how = [picture.isLog && "log scale", state.smooth > 0 && `smoothing ${state.smooth}`].filter(Boolean);
  return {
    title: how.length ? `${metric} (${how.join(", ")})` : metric,
    canvas: plot.ctx.canvas,
    keys: [
      ...series.map(({ name, colour, isGroup, runs }) => ({ name: isGroup ? name : runs[0].run, colour })),
      ...splits,
    ],
    notes: [...picture.notes].map(
      ([text, runs]) => `${text} ${runs.size > RUNS_NAMED ? counted(runs.size, "run") : [...runs.keys()].join(", ")}`,
    ),
  };
}
