const GROUPED = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const TO_THE_MINUTE = new Intl.DateTimeFormat("sv", { dateStyle: "short", timeStyle: "short" });
const SHORT_NAME = 20;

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

/** A time of the warehouse, in the reader's zone. @param {Value} time */
export function local(time) {
  const date = new Date(`${time}`.replace(" ", "T").replace(/\+00$/, "Z"));
  return Number.isNaN(+date) ? shown(time) : TO_THE_MINUTE.format(date);
}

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
