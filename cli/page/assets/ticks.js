// Where an axis has its labels, and what they say.
import { shown } from "#format";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 12 });

/** Round numbers between `low` and `high`. @param {number} low @param {number} high @param {number} count */
export function roundTicks(low, high, count) {
  const power = 10 ** Math.floor(Math.log10(high / count - low / count));
  const gap = power * ([1, 2, 5].find((times) => times * power >= high / count - low / count) ?? 10);
  const first = Math.ceil(low / gap);
  return Array.from({ length: Math.floor(high / gap) - first + 1 }, (_, at) => +((first + at) * gap).toPrecision(14));
}

/** Round numbers between two powers of ten. @param {number} low @param {number} high @param {number} count */
export function logTicks(low, high, count) {
  if (high - low < 1) return roundTicks(10 ** low, 10 ** high, count);
  return roundTicks(low - 1, high, Math.min(count + 1, high - low + 1))
    .flatMap((power) => (high - low < count / 2.5 ? [1, 2, 5] : [1]).map((times) => Number(`${times}e${power}`)))
    .filter((tick) => Math.log10(tick) >= low && Math.log10(tick) <= high);
}

/** As `20k` or `20,125`, whichever is shorter for the whole axis. @param {number[]} ticks */
export function labelsOf(ticks) {
  const plain = ticks.map((tick) => shown(tick, 12));
  if (ticks.some((tick) => Math.abs(tick) >= 1e15))
    return ticks.map((tick, at) =>
      Math.abs(tick) < 1e6 ? plain[at] : (+tick.toPrecision(12)).toExponential().replace("+", ""),
    );
  const compact = ticks.map((tick, at) => (Math.abs(tick) >= 1e3 ? COMPACT.format(tick).replace("K", "k") : plain[at]));
  return compact.join().length < plain.join().length ? compact : plain;
}
