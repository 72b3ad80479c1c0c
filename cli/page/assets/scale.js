// An axis for any column of runs: a linear or logarithmic range of its numbers, and a slot for each other value.
import { NATURAL } from "#catalog";
import { shown } from "#format";
import { labelsOf, logTicks, roundTicks } from "#ticks";

const SLOT = 0.12;
const FEW = 8;

/** How far these sorted numbers are from being evenly spaced. @param {number[]} numbers */
function unevenness(numbers) {
  const [low, span] = [numbers[0], numbers[numbers.length - 1] - numbers[0]];
  return numbers.reduce((sum, number, at) => sum + Math.abs((number - low) / span - at / (numbers.length - 1)), 0);
}

/** A logarithmic axis suits numbers that it spreads more evenly. @param {number[]} positive Sorted and distinct. */
function suitsLog(positive) {
  const ratio = positive[positive.length - 1] / positive[0];
  return positive.length > 2 ? ratio >= 4 && unevenness(positive.map(Math.log10)) < unevenness(positive) : ratio >= 100;
}

/** @param {Value} value */
export const labelOf = (value) => (value == null ? "not set" : shown(value));

/**
 * @param {Value[]} values
 * @param {boolean} isRescaled Whether the user asked for the other of linear and logarithmic.
 * @param {boolean} slotsOnTop Where lower is better, a NaN must not lie at the good end.
 * @returns {Scale}
 */
export function scaleOf(values, isRescaled, slotsOnTop = false) {
  const distinct = [...new Set(values.map((value) => value ?? null))];
  const all = [...Float64Array.from(distinct.filter((value) => typeof value === "number")).sort()];
  const positive = all.filter((number) => number > 0);
  const canBeLog = positive.length > 1 && all[0] >= 0;
  const isLog = canBeLog && suitsLog(positive) !== isRescaled;
  const numbers = isLog ? positive : all.length > 1 ? all : [];
  const inRange = new Set(/** @type {Value[]} */ (numbers));
  const slots = distinct
    .filter((value) => !inRange.has(value))
    .sort((a, b) => +(b === null) - +(a === null) || NATURAL(`${a}`, `${b}`));
  const room = numbers.length ? Math.min(SLOT * slots.length, 0.5) : 1;
  const [start, size] = [slotsOnTop ? 0 : room, 1 - room];
  const places = new Map(
    slots.map((value, at) => {
      const place = ((at + (numbers.length ? 0 : 0.5)) / slots.length) * room;
      return [/** @type {Value} */ (value), slotsOnTop ? 1 - place : place];
    }),
  );
  const warp = isLog ? Math.log10 : Number;
  const [low, high] = [warp(numbers[0]), warp(numbers[numbers.length - 1])];
  /** @param {Value} value */
  const share = (value) =>
    places.get(value ?? null) ?? start + (size * (warp(Number(value)) / 2 - low / 2)) / (high / 2 - low / 2);
  /** @param {number} count */
  function ticks(count) {
    const isGrid = numbers.length <= FEW && numbers.every((number) => `${number}`.length < 9);
    const round = isGrid ? numbers : (isLog ? logTicks : roundTicks)(low, high, Math.max(count * size, 3));
    const labels = labelsOf(round);
    const named = [...round.map((value, at) => [value, labels[at]]), ...slots.map((value) => [value, labelOf(value)])];
    return named
      .map(([value, label]) => ({ share: share(value), label: `${label}` }))
      .sort((a, b) => a.share - b.share);
  }
  const levels = slotsOnTop ? [...numbers, ...slots.toReversed()] : [...slots, ...numbers];
  return { share, ticks, levels, isLog, canBeLog };
}
