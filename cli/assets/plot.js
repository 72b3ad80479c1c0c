// Draws a picture. uPlot keeps the canvas, scales and axes. Its own series must share one x array, so lines are drawn here.
import { duration, shown } from "#format";

const FONT = "11px system-ui, sans-serif";
const DOTS_UP_TO = 40;
const SECONDS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];
const DURATIONS = [1e-3, 0.01, 0.1, ...SECONDS, ...[1, 2, 5, 10, 20, 50, 100, 500, 5000].map((days) => days * 86400)];
const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 12 });
const CLOCK = [
  [86400 * 28, "{MMM} {YYYY}", null, null, null, null, null, null, 1],
  [86400, "{MMM} {D}", "\n{YYYY}", null, null, null, null, null, 1],
  [60, "{HH}:{mm}", "\n{MMM} {D}", null, "\n{MMM} {D}", null, null, null, 1],
  [0.001, "{HH}:{mm}:{ss}", "\n{MMM} {D}", null, "\n{MMM} {D}", null, null, null, 1],
];

/** @param {string} name */
const themed = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** The splits of a chart, in the order of their line styles. @param {Picture} picture */
export const splitsOf = ({ lines }) =>
  ["train", "eval", "test"].filter((split) => lines.some((line) => line.split === split));

/** The points inside the range, and the one beyond each end. @param {Line} line @param {Picture} picture */
function visible({ points }, { from, to }) {
  const first = points.findIndex((point) => point.x >= from);
  const last = points.findLastIndex((point) => point.x <= to);
  return first < 0 || last < 0 ? [] : points.slice(Math.max(first - 1, 0), last + 2);
}

/** Round numbers between `low` and `high`. @param {number} low @param {number} high @param {number} count */
function roundTicks(low, high, count) {
  const power = 10 ** Math.floor(Math.log10(high / count - low / count));
  const gap = power * ([1, 2, 5].find((times) => times * power >= high / count - low / count) ?? 10);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, at) => +((first + at) * gap).toPrecision(14));
}

/** uPlot's own scales stop at about 1e32, which a diverged loss passes. So its y runs from 0 to 1, and this maps values to that. @param {Picture} picture @param {number} count */
function yScale(picture, count) {
  const warp = picture.isLog ? Math.log10 : (/** @type {number} */ value) => value;
  let [low, high] = [Infinity, -Infinity];
  for (const line of picture.lines) {
    const points = visible(line, picture);
    const inside = points.filter((point) => point.x >= picture.from && point.x <= picture.to);
    for (const point of inside.length > 1 ? inside : points) {
      for (const value of [point.y, point.mean, point.low, point.high]) {
        const level =
          warp(value) > -Infinity ? warp(Math.min(Math.max(value, picture.floor), picture.ceiling)) : Number.NaN;
        if (Number.isFinite(level)) [low, high] = [Math.min(low, level), Math.max(high, level)];
      }
    }
  }
  if (low > high) return { share: () => Number.NaN, ticks: [] };
  const margin = high - low > Math.abs(high) * 1e-10 ? high / 20 - low / 20 : Math.abs(high) / 10 || 1;
  [low, high] = [Math.max(low - margin, -Number.MAX_VALUE), Math.min(high + margin, Number.MAX_VALUE)];
  /** @param {number} value */
  const share = (value) => (warp(value) / 2 - low / 2) / (high / 2 - low / 2);
  if (!picture.isLog) return { share, ticks: roundTicks(low, high, count) };
  if (high - low < 1) return { share, ticks: roundTicks(10 ** low, 10 ** high, count) };
  const powers = roundTicks(low - 1, high, Math.min(count + 1, high - low + 1));
  const ticks = powers.flatMap((power) =>
    (high - low < count / 2.5 ? [1, 2, 5] : [1]).map((times) => times * 10 ** power),
  );
  return { share, ticks: ticks.filter((tick) => share(tick) >= 0 && share(tick) <= 1) };
}

/** As `20k` or `20,125`, whichever is shorter for the whole axis. @param {number[]} ticks */
function labelsOf(ticks) {
  const plain = ticks.map((tick) => shown(tick, 12));
  if (ticks.some((tick) => Math.abs(tick) >= 1e15))
    return ticks.map((tick, at) =>
      Math.abs(tick) < 1e6 ? plain[at] : (+tick.toPrecision(12)).toExponential().replace("+", ""),
    );
  const compact = ticks.map((tick, at) => (Math.abs(tick) >= 1e3 ? COMPACT.format(tick).replace("K", "k") : plain[at]));
  return compact.join().length < plain.join().length ? compact : plain;
}

/** @param {Plot} plot @param {Picture} picture @param {(value: number) => number} share */
function paint(plot, picture, share) {
  const { ctx, bbox } = plot;
  const pixel = devicePixelRatio;
  /** @param {number} x */
  const across = (x) => plot.valToPos(x, "x", true);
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
  const lines = picture.lines.map((line) => ({ ...line, points: visible(line, picture) })).reverse();
  for (const { series, points, isSmoothed } of lines) {
    ctx.fillStyle = ctx.strokeStyle = series.colour;
    ctx.lineWidth = pixel;
    if (points.some((point) => point.high > point.low)) {
      ctx.globalAlpha = isCrowded ? 0.05 : 0.16;
      ctx.beginPath();
      // Each unbroken stretch is one shape: along its highs, and back along its lows.
      for (let start = 0, end = 0; start < points.length; start = ++end) {
        while (isDrawn(points[end], "y")) end++;
        const stretch = points.slice(start, end);
        stretch.forEach((point, at) => void ctx[at ? "lineTo" : "moveTo"](across(point.x), down(point.high)));
        for (const point of stretch.reverse()) ctx.lineTo(across(point.x), down(point.low) || bbox.top + bbox.height);
      }
      ctx.fill();
    } else if (isSmoothed) stroke(points, "mean", isCrowded ? 0.08 : 0.22);
  }
  const splits = splitsOf(picture);
  const broken = lines
    .filter((line) => line.points.some((point) => point.finite < point.count))
    .map((line) => line.series);
  Object.assign(ctx, { font: `${13 * pixel}px sans-serif`, textAlign: "center", textBaseline: "middle" });
  for (const { series, split, points } of lines) {
    ctx.fillStyle = ctx.strokeStyle = series.colour;
    ctx.lineWidth = (isCrowded ? 1 : 1.6) * pixel;
    ctx.setLineDash([[], [6, 4], [2, 3]][splits.indexOf(split)].map((length) => length * pixel));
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
export function draw(parent, picture) {
  const [width, height] = [parent.clientWidth, parent.clientHeight];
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
    size: 24,
    space: picture.to > 100 * (picture.to - picture.from) ? 100 : 64,
  };
  if (picture.axis === "clock") Object.assign(x, { size: 36, space: 70, values: CLOCK });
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
