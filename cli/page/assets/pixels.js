// A curve can have more points than its chart has pixels. These functions keep what such points would show.

const NEIGHBOURS = 8;

/** One point for two, at the later one's place. @param {Point} early @param {Point} late @returns {Point} */
function joined(early, late) {
  const finite = early.finite + late.finite;
  const a = early.finite ? early : late;
  const b = late.finite ? late : early;
  const share = late.finite / finite;
  return {
    x: late.x,
    step: late.step,
    value: late.value,
    mean: a.mean * (1 - share) + b.mean * share,
    y: a.y * (1 - share) + b.y * share,
    low: Math.min(a.low, b.low),
    high: Math.max(a.high, b.high),
    count: early.count + late.count,
    finite,
  };
}

/** Join the neighbours that have the same key into their mean and range. @param {Point[]} points @param {(point: Point) => number} keyOf */
export function merged(points, keyOf) {
  /** @type {Point[]} */
  const result = [];
  let before = Number.NaN;
  for (const point of points) {
    const key = keyOf(point);
    if (key === before) result[result.length - 1] = joined(result[result.length - 1], point);
    else result.push(point);
    before = key;
  }
  return result;
}

/** The median of the values around one, and how far noise moves them. @param {number[]} values @param {number} at */
function usualAround(values, at) {
  const around = values.slice(Math.max(at - NEIGHBOURS, 0), at + NEIGHBOURS + 1).filter(Number.isFinite);
  around.sort((a, b) => a - b);
  const [lower, median, upper] = [0.25, 0.5, 0.75].map((share) => around[Math.floor(share * around.length)]);
  // A spike that takes long to decay moves one quartile itself, so the nearer one counts.
  return [median, 8 * Math.min(median - lower, upper - median)];
}

/**
 * Find the extremes that stand out from their neighbours' by more than the band's width and the noise. One pixel of
 * a faint band is easy to miss, so these are drawn in full colour.
 * @param {Point[]} columns
 * @param {(value: number) => number} down From a value to its pixel.
 * @param {number} least In pixels.
 */
export function spikes(columns, down, least) {
  const [tops, bottoms] = [columns.map((column) => down(column.high)), columns.map((column) => down(column.low))];
  return columns.flatMap(({ x, y }, at) => {
    const level = down(y);
    if (!(level - tops[at] > least || bottoms[at] - level > least)) return [];
    const [[top, topNoise], [bottom, bottomNoise]] = [usualAround(tops, at), usualAround(bottoms, at)];
    const margin = least + bottom - top + Math.max(topNoise, bottomNoise);
    const ends = [tops[at] < top - margin && tops[at], bottoms[at] > bottom + margin && bottoms[at]];
    return ends.flatMap((end) => (end === false ? [] : { x, from: level, to: end }));
  });
}
