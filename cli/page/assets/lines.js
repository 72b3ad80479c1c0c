// From curves to what a chart draws: smoothed lines, the means of groups, marks, and a note on all that is left out.
import { counted } from "#format";
import { merged } from "#pixels";
import { report } from "#source";
import { AXES } from "#state";

/** Smoothing a handful of evaluations would only make them lag. */
const FEWEST_SMOOTHED_EVALUATIONS = 100;
const MOST_POINTS_OF_A_GROUP = 4000;

/** @param {Curve} curve @param {string} axis @returns {Point[]} */
function pointsOf(curve, axis) {
  const xs = axis === "step" ? curve.step : curve[`at_${axis}`];
  // This runs for up to 200,000 points, so it makes no array or object that it can do without.
  return curve.step.map((step, at) => {
    const value = Number(curve.value[at]);
    const own = Number.isFinite(value) ? value : Number.NaN;
    const mean = Number(curve.mean?.[at] ?? own);
    return {
      x: xs?.[at] ?? Number.NaN,
      step,
      value,
      mean,
      y: mean,
      low: curve.low?.[at] ?? own,
      high: curve.high?.[at] ?? own,
      count: curve.points?.[at] ?? 1,
      finite: curve.finite?.[at] ?? +Number.isFinite(value),
    };
  });
}

/** An exponential moving average without a bias to the start. A bucket weighs as much as its points. @param {Point[]} points @param {number} weight */
function smooth(points, weight) {
  let [sum, total] = [0, 0];
  for (const point of points) {
    if (!point.finite) continue;
    const decay = point.finite === 1 ? weight : weight ** point.finite;
    sum = sum * decay + point.mean * (1 - decay);
    total = total * decay + (1 - decay);
    point.y = sum / total;
  }
}

/** The places of a group's line: those of its runs' points in view, or some of them. @param {Point[][]} runs @param {number} from @param {number} to */
function placesOf(runs, from, to) {
  const all = Float64Array.from(runs.flat(), (point) => point.x)
    .sort()
    .filter((x, at, xs) => x !== xs[at - 1]);
  const inside = all.slice(
    Math.max(
      all.findLastIndex((x) => x <= from),
      0,
    ),
    all.findIndex((x) => x >= to) + 1 || undefined,
  );
  const every = Math.ceil(inside.length / MOST_POINTS_OF_A_GROUP);
  return { xs: inside.filter((_, at) => at % every === 0 || at === inside.length - 1), isThinned: every > 1 };
}

/** Move each point on to the next of these places, and join those that meet there. @param {Point[]} points @param {Float64Array} xs */
function gathered(points, xs) {
  let at = 0;
  const moved = points.map((point) => {
    while (xs[at] < point.x) at++;
    return at && at < xs.length ? { ...point, x: xs[at] } : point;
  });
  return merged(moved, (point) => point.x);
}

/** The mean and range of several runs, each taken as a straight line between its points. @param {Line[]} lines @param {number} from @param {number} to @returns {Point[]} */
function averaged(lines, from, to) {
  const runs = lines.map((line) => line.points.toSorted((a, b) => a.x - b.x));
  const { xs, isThinned } = placesOf(runs, from, to);
  const empty = { step: Number.NaN, value: 0, mean: 0, y: 0, low: Infinity, high: -Infinity, count: 0, finite: 0 };
  const group = Array.from(xs, (x) => ({ x, ...empty }));
  runs.forEach((own, run) => {
    // Runs are smoothed to see how far they lie apart, so the band is then that of the smoothed lines.
    const ranged = lines[run].isSmoothed ? own.map((point) => ({ ...point, low: point.y, high: point.y })) : own;
    const points = isThinned ? gathered(ranged, xs) : ranged;
    let at = 0;
    for (const place of group) {
      while (points[at + 1]?.x <= place.x) at++;
      const left = points[at];
      const right = left.x === place.x ? left : points[at + 1];
      if (left.x > place.x || !right) continue;
      const share = left === right ? 0 : (place.x - left.x) / (right.x - left.x);
      const y = left.y + share * (right.y - left.y);
      place.count++;
      if (Number.isNaN(y)) continue;
      place.finite++;
      place.y += y;
      place.value += left.value + share * (right.value - left.value);
      place.mean += left.mean + share * (right.mean - left.mean);
      place.low = Math.min(place.low, left.low + share * (right.low - left.low));
      place.high = Math.max(place.high, left.high + share * (right.high - left.high));
    }
  });
  return group.map((sum) => ({
    ...sum,
    y: sum.y / sum.finite,
    mean: sum.mean / sum.finite,
    value: sum.value / sum.finite,
  }));
}

/** @param {Point[]} points @param {(point: Point) => number} distance */
export function nearest(points, distance) {
  let [best, least] = [points[0], Infinity];
  for (const point of points) {
    const away = distance(point);
    if (away < least) [best, least] = [point, away];
  }
  return best;
}

/** Keep the y axis within three interquartile ranges of the quartiles, and say whose values lie beyond. @param {Picture} drawn */
function trim(drawn) {
  const [warp, unwarp] = drawn.isLog ? [Math.log10, (/** @type {number} */ power) => 10 ** power] : [Number, Number];
  /** @param {Line} line */
  const inside = (line) => line.points.filter((point) => point.x >= drawn.from && point.x <= drawn.to);
  const ys = Float64Array.from(drawn.lines.flatMap(inside), (point) => warp(point.y))
    .filter(Number.isFinite)
    .sort();
  const [lower, upper] = [ys[Math.floor(ys.length / 4)], ys[Math.ceil(ys.length * 0.75) - 1]];
  if (!ys.length) return;
  const reach = 3 * (upper - lower || Math.abs(upper) || 1);
  [drawn.floor, drawn.ceiling] = [unwarp(lower - reach), unwarp(upper + reach)];
  for (const line of drawn.lines) {
    if (inside(line).some((point) => point.high > drawn.ceiling || point.low < drawn.floor))
      addNote(drawn, "Trimming cuts off the outliers of", line.series.name, line.series.colour);
  }
}

/** @param {Picture} drawn @param {string} text @param {string} name @param {string} colour */
const addNote = ({ notes }, text, name, colour) => notes.set(text, (notes.get(text) ?? new Map()).set(name, colour));

/** @param {Wanted} wanted @param {Curve[]} curves @returns {Picture} */
export function picture({ metric, state, series, summaries, findings }, curves) {
  const isLog = state.log.includes(metric);
  const [from = -Infinity, to = Infinity] = state.zoom.map(Number);
  const axis = AXES[/** @type {keyof typeof AXES} */ (state.x)];
  const [curvesOf, summariesOf] = [
    Map.groupBy(curves, (row) => row.run_id),
    Map.groupBy(summaries, (row) => row.run_id),
  ];
  /** @type {Picture} */
  const drawn = {
    lines: [],
    marks: [],
    notes: new Map(),
    axis: state.x,
    label: axis,
    unit: "",
    extent: [Infinity, -Infinity],
    isLog,
    from,
    to,
    floor: -Infinity,
    ceiling: Infinity,
  };
  const units = new Set();
  let widest = 1;
  /** @param {string} text */
  const say = (text) => drawn.notes.set(text, new Map());

  for (const each of series) {
    /** @type {Line[]} */
    const lines = [];
    /** @param {string} text @param {string} name */
    const remark = (text, name) => addNote(drawn, text, name, each.colour);
    for (const run of each.runs) {
      const name = each.nameOf(run);
      const own = summariesOf.get(run.run_id) ?? [];
      if (!own.length) remark("Not logged by", name);
      const broken = own.filter((row) => row.non_finite);
      for (const [isWhole, rows] of Map.groupBy(broken, (row) => row.non_finite === row.points)) {
        const splits = rows.map((row) => row.split).join(" and ");
        remark(`${isWhole ? `Every ${splits} value is` : `Some ${splits} values are`} NaN or infinite (×) in`, name);
      }
      for (const { split, points: logged } of own) {
        const rows = curvesOf.get(run.run_id)?.filter((row) => row.split === split) ?? [];
        if (!rows.length) {
          if (report) remark("To stay small, this report leaves out the curves that runlake serve has for", name);
          continue;
        }
        const all = /** @type {Point[]} */ ([])
          .concat(...rows.map((row) => pointsOf(row, state.x)))
          .sort((a, b) => a.step - b.step);
        const isSmoothed = state.smooth > 0 && (split === "train" || logged >= FEWEST_SMOOTHED_EVALUATIONS);
        if (isSmoothed) smooth(all, state.smooth);
        const placed = all.filter((point) => Number.isFinite(point.x));
        if (placed.length < all.length)
          remark(`No ${axis} is known for${placed.length ? " some points of" : ""}`, name);
        if (!placed.length) continue;
        const points = merged(placed, (point) => point.x);
        if (points.length < placed.length)
          say(`Points of the same ${axis} are drawn as their mean and range. Their value is the last one's.`);
        const inside = points.filter((point) => point.x >= from && point.x <= to);
        if (points.every((point) => point.x < from) || points.every((point) => point.x > to))
          remark(`The zoom leaves out the ${split} curve of`, name);
        if (isLog && inside.some((point) => point.low <= 0))
          remark("A log scale leaves out the values of 0 and below in", name);
        for (const { x, count } of placed) {
          if (x >= from && x <= to) widest = Math.max(widest, count);
          if (x < drawn.extent[0]) drawn.extent[0] = x;
          if (x > drawn.extent[1]) drawn.extent[1] = x;
        }
        units.add(run.step_unit);
        lines.push({ series: each, split, points, isSmoothed });
        for (const finding of findings) {
          const { step } = finding;
          if (finding.run_id !== run.run_id || finding.split !== split || step === null) continue;
          const finite = points.filter((point) => point.finite);
          const { x } = nearest(placed, (point) => Math.abs(point.step - step));
          const y = nearest(finite, (point) => Math.abs(point.x - x))?.y;
          drawn.marks.push({ finding, name, x: state.x === "step" ? step : x, y });
        }
      }
    }
    if (!each.isGroup) drawn.lines.push(...lines);
    else {
      for (const members of Map.groupBy(lines, (line) => line.split).values()) {
        const points = averaged(members, from, to);
        if (points.some((point) => point.finite < members.length))
          say("Where a run has no value, its group's mean is over the others.");
        drawn.lines.push({ ...members[0], points });
      }
    }
  }

  drawn.unit = [...units].join(" or ");
  if (state.x === "step") drawn.label = drawn.unit;
  if (state.x === "step" && units.size > 1) say(`These runs count in different units: ${[...units].join(", ")}.`);
  if (widest > 1) {
    say(
      `Means and ranges of up to ${counted(widest, "point")}. ${report ? "With runlake serve, zooming gives" : "Zoom in for"} every point.`,
    );
  }
  if (!state.zoom.length) {
    [drawn.from, drawn.to] = drawn.extent;
    if (drawn.from === drawn.to) [drawn.from, drawn.to] = [drawn.from - 1, drawn.to + 1];
  }
  if (state.trim.includes(metric)) trim(drawn);
  return drawn;
}
