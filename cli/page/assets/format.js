const GROUPED = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TO_THE_MINUTE = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "short" });
const SHORT_NAME = 20;
const LONG_NAME = 36;
const SHORTEST_DROPPED = 12;

/** @param {Value} value @param {number} digits */
export function shown(value, digits = 5) {
  if (typeof value !== "number") return String(value ?? "");
  const size = Math.abs(value);
  if (!Number.isFinite(value) || !size) return String(value);
  if (size < 1e-3 || size >= 1e15) return Number(value.toPrecision(digits)).toExponential().replace("+", "");
  return Number.isInteger(value) || size >= 10 ** digits ? GROUPED.format(value) : String(+value.toPrecision(digits));
}

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${shown(count)} ${noun}${count === 1 ? "" : "s"}`;

/** As `2d 3h` or `5m 20s`. @param {number} seconds */
export function duration(seconds) {
  if (Math.abs(seconds) < 60) return `${+seconds.toPrecision(4)}s`;
  const whole = Math.round(Math.abs(seconds));
  const parts = [whole / 86400, (whole / 3600) % 24, (whole / 60) % 60, whole % 60].map(Math.floor);
  const named = parts.map((part, at) => (part ? `${part}${"dhms"[at]}` : ""));
  return (seconds < 0 ? "-" : "") + named.filter(Boolean).join(" ");
}

/** As `3 days` or `5 minutes`. @param {number} milliseconds */
export function ago(milliseconds) {
  const minutes = milliseconds / 60_000;
  if (minutes < 120) return counted(Math.floor(minutes), "minute");
  return minutes < 48 * 60 ? counted(Math.floor(minutes / 60), "hour") : counted(Math.floor(minutes / 1440), "day");
}

/** A time of the warehouse, or one without a zone, in milliseconds. NaN for anything else. @param {Value} time */
export function moment(time) {
  if (!/^\d{4}(-\d\d|$)/.test(`${time}`)) return Number.NaN;
  return Date.parse(
    `${time}`
      .replace(" ", "T")
      .replace(/\+00$/, "Z")
      .replace(/^.{10}$/, "$&T00:00"),
  );
}

/** A time of the warehouse, in the reader's zone. @param {Value} time */
export const local = (time) => (Number.isNaN(moment(time)) ? shown(time) : TO_THE_MINUTE.format(moment(time)));

/** @param {Value} size */
export function bytes(size) {
  if (typeof size !== "number") return "";
  const power = Math.min(Math.floor((String(size).length - 1) / 3), 5);
  return power ? `${(size / 1000 ** power).toFixed(1)} ${" kMGTP"[power]}B` : `${size} B`;
}

/** The start that long names share, up to the end of a word. @param {string[]} names */
export function sharedPrefix(names) {
  if (names.length < 2 || names.every((name) => name.length <= SHORT_NAME)) return "";
  let prefix = names[0];
  for (const name of names) {
    while (prefix && !(name.startsWith(prefix) && name.length > prefix.length)) prefix = prefix.slice(0, -1);
  }
  return prefix.match(/^.*[/_ -]/s)?.[0] ?? "";
}

/** Where these words follow each other, or -1. @param {string[]} stretch @param {string[]} words */
const placeOf = (stretch, words) =>
  words.findIndex((_, at) => stretch.every((word, next) => words[at + next] === word));

/** With `…` for each long stretch of words that all names have. @param {string[][]} names */
function withoutShared(names) {
  const [first] = names;
  let kept = names;
  for (let start = 0, end = 0; start < first.length; start = end = Math.max(end, start + 1)) {
    while (end < first.length && kept.every((words) => placeOf(first.slice(start, end + 1), words) >= 0)) end++;
    // The last word may say what the next one is, as in `seed_1`.
    const stretch = first.slice(start, end < first.length && first[end][0] !== "/" ? Math.max(end - 1, 0) : end);
    if (stretch.join("").length < SHORTEST_DROPPED) continue;
    const shorter = kept.map((words) => words.toSpliced(placeOf(stretch, words), stretch.length, "…"));
    if (new Set(shorter.map((words) => words.join(""))).size === names.length) kept = shorter;
  }
  return kept;
}

/** Names that are still long are then shortened among those that begin with the same word. @param {string[][]} names @param {number} room @returns {string[]} */
function elided(names, room) {
  if (names.length < 2 || names.every((words) => words.join("").length <= room))
    return names.map((words) => words.join(""));
  const kept = withoutShared(names);
  /** @type {Map<string[], string>} */
  const texts = new Map();
  for (const [word = "", alike] of Map.groupBy(kept, (words) => words[0])) {
    const rests = word
      ? elided(
          alike.map((words) => words.slice(1)),
          Math.max(room - word.length, 0),
        )
      : [];
    for (const [at, words] of alike.entries()) texts.set(words, word + (rests[at] ?? ""));
  }
  return kept.map((words) => `${texts.get(words)}`.replace(/…+/g, "…"));
}

/** The runs' shared prefix, and their names with little more than what tells them apart. @param {Run[]} runs */
export function shortened(runs) {
  const prefix = sharedPrefix(runs.map(({ run }) => run));
  const names = elided(
    runs.map(({ run }) => run.slice(prefix.length).split(/(?=[/_ -])/)),
    LONG_NAME,
  );
  const short = new Map(runs.map((run, at) => [run, names[at]]));
  return { prefix, short: (/** @type {Run} */ run) => short.get(run) ?? run.run };
}
