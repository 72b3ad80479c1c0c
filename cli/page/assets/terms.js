// The language of the search: its terms, and values as people and the table write them.
import { FIELDS, typed } from "#catalog";
import { moment } from "#format";

const QUOTED = '"[^"]*"?';
const GROUPED = String.raw`-?\d{1,3}(?:,\d{3})+(?:\.\d+)?(?![^\s,])`;
const TIME_UNIT = "(?:week|day|hour|hr|minute|min|second|sec)s?|[wdhms]";
const PERIOD = String.raw`\d+(?:\.\d+)? ?(?:${TIME_UNIT})`;
const DURATION = new RegExp(`^(?:${PERIOD} ?)+$`);
/** All but the last may hold a space or a comma. */
const VALUES = [
  QUOTED,
  String.raw`\[[^\]]*\]`,
  String.raw`\d{4}-\d\d-\d\d \d\d:\d\d(?::\d\d)?`,
  String.raw`${PERIOD}(?: ${PERIOD})*(?![^\s,])`,
  GROUPED,
  String.raw`[^\s,]*`,
];
const TITLES = [...[...FIELDS.values()].map(({ title }) => title.toLowerCase()), "last epoch", "last row"];
const KEY = String.raw`${TITLES.join("|")}|(?:best|last) \w+/[^\s,<>=!]+|"[^"]+"|[^\s",<>=!]+`;
const TERM = new RegExp(
  String.raw`(${KEY})\s*(<>|=[<>]|[<>!=]=|[<>=])\s*(${VALUES.join("|")})|${QUOTED}|${GROUPED}|[^\s,]+`,
  "g",
);
/** @type {Record<string, string>} */
const OPERATORS = { "==": "=", "<>": "!=", "=<": "<=", "=>": ">=" };
/** @type {Record<string, number>} */
const SECONDS = { w: 604800, d: 86400, h: 3600, m: 60, s: 1 };
/** @type {Record<string, number>} */
const MULTIPLES = { k: 1e3, m: 1e6, b: 1e9, t: 1e12 };
const SEPARATOR = "[-_ ./]";

/** The alternatives that `or` parts, each with the terms that a run must match. @param {string} query */
export function parse(query) {
  /** @type {Term[][]} */
  const alternatives = [[]];
  for (const [typedText, key = "", operator = "", value = ""] of query.toLowerCase().matchAll(TERM)) {
    const [text, name, wanted] = [typedText, key, value].map((part) => part.replaceAll('"', ""));
    if (["or", "||", "|"].includes(typedText)) alternatives.push([]);
    else if (text && !["and", "&&", "&"].includes(typedText))
      alternatives.at(-1)?.push({ text, key: name, operator: OPERATORS[operator] ?? operator, value: wanted });
  }
  return alternatives.filter((terms) => terms.length);
}

/** @param {string} text As `1h 30m` or `2 hours`. */
function seconds(text) {
  if (!DURATION.test(text)) return Number.NaN;
  return [...text.matchAll(/([\d.]+) ?([a-z])/g)].reduce((sum, [, count, unit]) => sum + +count * SECONDS[unit], 0);
}

/** @param {string} text As `15,630`, `7b` or `1e-3`. */
function amount(text) {
  if (/^-?inf(inity)?$/.test(text)) return text[0] === "-" ? -Infinity : Infinity;
  const times = Object.hasOwn(MULTIPLES, text.slice(-1)) ? MULTIPLES[text.slice(-1)] : 1;
  const number = typed((times > 1 ? text.slice(0, -1) : text).replace(/,(?=\d{3})/g, ""));
  return typeof number !== "number" ? Number.NaN : times > 1 ? +(number * times).toPrecision(15) : number;
}

/** The number that a text stands for, or NaN. `5m` is minutes in a duration, and else millions. @param {string} text */
export function quantity(text, isDuration = false) {
  const [first, second] = isDuration ? [seconds(text), amount(text)] : [amount(text), seconds(text)];
  return Number.isNaN(first) ? second : first;
}

/** The start and end of a year, month, day, minute or second, in the reader's zone. @param {string} text */
export function period(text) {
  const daysAgo = ["today", "yesterday"].indexOf(text);
  if (daysAgo >= 0) return [0, 1].map((days) => new Date().setHours(24 * (days - daysAgo), 0, 0, 0));
  const found = /^(\d{4})(?:-(\d\d)(?:-(\d\d)(?:[ t](\d\d):(\d\d)(?::(\d\d))?)?)?)?$/.exec(text);
  if (!found || Number.isNaN(moment(text.replace("t", " ")))) return undefined;
  const parts = found.slice(1).filter(Boolean).map(Number);
  return [parts, parts.with(-1, parts[parts.length - 1] + 1)].map(
    ([year, month = 1, day = 1, hour = 0, minute = 0, second = 0]) =>
      +new Date(year, month - 1, day, hour, minute, second),
  );
}

/** A pattern that finds a word however its parts are joined, as `resnet-50` and `resnet50`. @param {string} word */
export function spelled(word) {
  const quoted = (/** @type {string} */ text) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  // The points and signs of a number stay, and so does a gap between two numbers.
  const letters = word.matchAll(/\de-\d|\d\.(?=\d)|(?<=\d)([-_ ])(?=\d)|(?<=\w)([-_ ./])(?=\w)|./gsu);
  const parts = [...letters].flatMap(([text, between, dropped]) => (between ? "[-_ /]" : dropped ? [] : quoted(text)));
  const loose = parts.reduce((pattern, part, at) => {
    const isInNumber = /\d$|\.$/.test(parts[at - 1]) && /^\d/.test(part);
    return `${pattern}${isInNumber ? "" : `${SEPARATOR}?`}${part}`;
  });
  // The loose spelling must begin a word, or `ner` would find `run_error`.
  return new RegExp(`${quoted(word)}|(?<![a-z])${loose}`);
}
