// Draws a picture. uPlot keeps the canvas, scales and axes. Its own series must share one x array, so lines are drawn here.
import { themed } from "#dom";
import { duration } from "#format";
import { merged, spikes } from "#pixels";
import { labelsOf, logTicks, roundTicks } from "#ticks";

export const DASHES = [[], [6, 4], [2, 3]];
export const FONT = "11px system-ui, sans-serif";
const DOTS_UP_TO = 40;
const MOST_POINTS_IN_A_PIXEL = 4;
const SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
const DURATIONS = [1e-3, 0.01, 0.1, ...SECONDS, ...[1, 2, 5, 10, 20, 50, 100, 500, 5000].map((days) => days * 86400)];
const CLOCK = [
  [86400 * 28, "{MMM} {YYYY}", null, null, null, null, null, null, 1],
  [86400, "{MMM} {D}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{MMM} {D}", null, "\n{MMM} {D}", null, null, null, 1],
  [0.001, "{HH}:{mm}:{ss}", "\n{MMM} {D}", null, "\n{MMM} {D}", null, null, null, 1],
];

/** The splits of a chart, in the order of their line styles. @param {Picture} picture */
export const splitsOf = ({ lines }) =>
  ["train", "eval", "test"].filter((split) => lines.some((line) => line.split === split));

/** The points inside the range, and the one beyond each end. @param {Line} line @param {Picture} picture */
function visible({ points }, { from, to }) {
  const first = points.findIndex((point) => point.x >= from);
  const last = points.findLastIndex((point) => point.x <= to);
  return first < 0 || last < 0 ? [] : points.slice(Math.max(first - 1, 0), last + 2);
}

/** The lowest and highest value in view that the scale can show. @param {Picture} picture */
function valueRange(picture) {
  const least = picture.isLog ? 0 : -Infinity;
  let [lowest, highest] = [Infinity, -Infinity];
  for (const line of picture.lines) {
    const points = visible(line, picture);
    const inside = points.filter((point) => point.x >= picture.from && point.x <= picture.to);
    for (const { y, mean, low, high } of inside.length > 1 ? inside : points) {
      // On a log scale, a range that reaches 0 may still have a mean above it.
      const own = low > least ? low : mean > least ? mean : high;
      if (own > least && own < lowest) lowest = own;
      if (high > least && high > highest) highest = high;
      if (y > least && y < lowest) lowest = y;
      if (y > least && y > highest && y < Infinity) highest = y;
    }
  }
  return [lowest, highest];
}

/** uPlot's own scales stop at about 1e32, which a diverged loss passes. So its y runs from 0 to 1, and this maps values to that. @param {Picture} picture @param {number} count */
function yScale(picture, count) {
  const warp = picture.isLog ? Math.log10 : (/** @type {number} */ value) => value;
  let [low, high] = valueRange(picture);
  if (low <= high)
    [low, high] = [low, high].map((value) => warp(Math.min(Math.max(value, picture.floor), picture.ceiling)));
  if (low > high) return { share: () => Number.NaN, ticks: [] };
  const margin = high - low > Math.abs(high) * 1e-10 ? high / 20 - low / 20 : Math.abs(high) / 10 || 1;
  [low, high] = [Math.max(low - margin, -Number.MAX_VALUE), Math.min(high + margin, Number.MAX_VALUE)];
  /** @param {number} value */
  const share = (value) => (warp(value) / 2 - low / 2) / (high / 2 - low / 2);
  return { share, ticks: (picture.isLog ? logTicks : roundTicks)(low, high, count) };
}

/** @param {number} points @param {Plot} plot */
const isTooDense = (points, plot) => points > (MOST_POINTS_IN_A_PIXEL * plot.bbox.width) / devicePixelRatio;

/** Whether any line is drawn as the mean and range of each pixel column. @param {Picture} picture @param {Plot} plot */
export const hasColumns = (picture, plot) =>
  picture.lines.some((line) => isTooDense(visible(line, picture).length, plot));

/** @param {Plot} plot @param {Picture} picture @param {(value: number) => number} share */
function paint(plot, picture, share) {
  const { ctx, bbox } = plot;
  const pixel = devicePixelRatio;
  const perUnit = bbox.width / (picture.to - picture.from);
  /** @param {number} x */
  const across = (x) => bbox.left + (x - picture.from) * perUnit;
  /** @param {number} value */
  const down = (value) => bbox.top + bbox.height * (1 - Math.min(Math.max(share(value), -1e3), 1e3));
  /** @param {Point} point @param {"y" | "mean"} key */
  const isDrawn = (point, key) => !!point && Number.isFinite(share(point[key]));
  /** @param {Point[]} points @param {"y" | "mean"} key @param {number} opacity */
  function stroke(points, key, opacity) {
    ctx.globalAlpha = opacity;
    ctx.beginPath();
    points.forEach((point, at) => {
      if (isDrawn(point, key))
        ctx[isDrawn(points[at - 1], key) ? "lineTo" : "moveTo"](across(point.x), down(point[key]));
    });
    ctx.stroke();
  }

  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left - 4 * pixel, bbox.top, bbox.width + 8 * pixel, bbox.height);
  ctx.clip();
  ctx.lineJoin = "bevel";
  const isCrowded = picture.lines.length > 24;
  const lines = picture.lines.toReversed().map((line) => {
    const points = visible(line, picture);
    const columns = merged(points, (point) => Math.floor(across(point.x) / pixel));
    const isDense = isTooDense(points.length, plot);
    const hasBand = (isDense ? columns : points).some((point) => point.high > point.low);
    return { ...line, columns, hasBand, points: isDense ? columns : points };
  });
  for (const { series, points, columns, hasBand, isSmoothed } of lines) {
    ctx.fillStyle = ctx.strokeStyle = series.colour;
    ctx.lineWidth = pixel;
    if (hasBand) {
      ctx.globalAlpha = isCrowded ? 0.05 : 0.16;
      ctx.beginPath();
      // Each unbroken stretch is one shape: along its highs, and back along its lows.
      for (let start = 0, end = 0; start < columns.length; start = ++end) {
        while (isDrawn(columns[end], "y")) end++;
        const stretch = columns.slice(start, end);
        stretch.forEach((point, at) => void ctx[at ? "lineTo" : "moveTo"](across(point.x), down(point.high)));
        for (const point of stretch.reverse()) ctx.lineTo(across(point.x), down(point.low) || bbox.top + bbox.height);
      }
      ctx.fill();
    } else if (isSmoothed) stroke(points, "mean", isCrowded ? 0.08 : 0.22);
  }
  ctx.globalAlpha = 1;
  // Where points lie far apart, a spike is wide enough to be seen as it is.
  for (const { series, columns, hasBand, isSmoothed } of lines) {
    if (!(hasBand || isSmoothed) || columns.length < bbox.width / pixel / 8) continue;
    ctx.fillStyle = series.colour;
    for (const { x, from, to } of spikes(columns, down, 8 * pixel))
      ctx.fillRect(Math.floor(across(x) - pixel / 2), Math.min(from, to), Math.round(pixel), Math.abs(to - from));
  }
  const splits = splitsOf(picture);
  const broken = lines
    .filter((line) => line.points.some((point) => point.finite < point.count))
    .map((line) => line.series);
  Object.assign(ctx, { font: `${13 * pixel}px sans-serif`, textAlign: "center", textBaseline: "middle" });
  for (const { series, split, points } of lines) {
    ctx.fillStyle = ctx.strokeStyle = series.colour;
    ctx.lineWidth = (isCrowded ? 1 : 1.6) * pixel;
    ctx.setLineDash(DASHES[splits.indexOf(split)].map((length) => length * pixel));
    stroke(points, "y", 1);
    let crossed = -Infinity;
    points.forEach((point, at) => {
      if (point.finite < point.count && Math.abs(across(point.x) - crossed) > 10 * pixel) {
        crossed = across(point.x);
        ctx.fillText("×", crossed, bbox.top + (4 + 8 * (broken.indexOf(series) % 4)) * pixel);
      }
      const isAlone = !isDrawn(points[at - 1], "y") && !isDrawn(points[at + 1], "y");
      if (!isDrawn(point, "y") || !(isAlone || (points.length <= DOTS_UP_TO && !isCrowded))) return;
      ctx.beginPath();
      ctx.arc(across(point.x), down(point.y), (isAlone ? 3.2 : 2.2) * pixel, 0, 7);
      ctx.fill();
    });
  }
  ctx.restore();

  ctx.save();
  ctx.strokeStyle = themed("card");
  ctx.lineWidth = 1.5 * pixel;
  for (const { x, y, finding } of picture.marks
    .filter((mark) => mark.x >= picture.from && mark.x <= picture.to)
    .reverse()) {
    const [left, top, size] = [
      across(x),
      Math.min(Math.max(down(y) || 0, bbox.top), bbox.top + bbox.height),
      7 * pixel,
    ];
    const diamond = new Path2D(`M${left} ${top - size}l${size} ${size}l${-size} ${size}l${-size} ${-size}z`);
    ctx.fillStyle = themed(finding.severity);
    ctx.fill(diamond);
    ctx.stroke(diamond);
  }
  ctx.restore();
}

/** @param {HTMLElement} parent @param {Picture} picture */
export function draw(parent, picture, width = parent.clientWidth, height = parent.clientHeight) {
  const { share, ticks } = yScale(picture, Math.max(height / 32, 3));
  const labels = labelsOf(ticks);
  const axis = {
    font: FONT,
    stroke: themed("muted"),
    ticks: { show: false },
    gap: 4,
    grid: { stroke: themed("grid"), width: 1 },
  };
  /** @type {import("uplot").Axis} */
  const x = {
    ...axis,
    size: 20,
    label: picture.label,
    labelFont: FONT,
    labelSize: 16,
    space: picture.to > 100 * (picture.to - picture.from) ? 100 : 64,
  };
  if (picture.axis === "clock") Object.assign(x, { size: 34, space: 70, values: CLOCK });
  else x.values = (_, places) => (picture.axis === "elapsed" ? places.map(duration) : labelsOf(places));
  if (picture.axis === "elapsed") x.incrs = DURATIONS;
  if (picture.axis === "step")
    x.incrs = Array.from({ length: 48 }, (_, at) => [1, 2, 5][at % 3] * 10 ** Math.floor(at / 3));
  const size = 14 + 6.5 * Math.max(4, ...labels.map((label) => label.length));
  const plot = new uPlot(
    {
      width,
      height,
      padding: [8, 18, 0, 0],
      legend: { show: false },
      cursor: { show: false },
      scales: { x: { time: picture.axis === "clock", range: [picture.from, picture.to] }, y: { range: [0, 1] } },
      series: [{}, { paths: () => null, points: { show: false } }],
      axes: [x, { ...axis, size, splits: () => ticks.map(share), values: () => labels }],
      hooks: { draw: [(self) => paint(self, picture, share)] },
    },
    [
      [picture.from, picture.to],
      [0, 1],
    ],
    parent,
  );
  return { plot, share };
}
