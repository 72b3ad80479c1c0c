// The one tooltip, with each line's logged point nearest to the cursor.
import { $, badge, breakable, el, fill, note, swatch, table } from "#dom";
import { counted, duration, shown } from "#format";
import { nearest } from "#lines";
import { splitsOf } from "#plot";

const DIGITS = 6;
const ROW_HEIGHT = 20;
const NARROW_ROWS = 6;

/** @param {string} axis @param {number} x */
function place(axis, x) {
  if (axis === "clock") return new Date(x * 1000).toLocaleString("sv");
  return axis === "elapsed" ? duration(x) : shown(x, DIGITS);
}

/** A name is never cut here, since any part of it may be what tells two runs apart. @param {Series} series */
const name = ({ name, colour }) =>
  el("span", { className: "name" }, swatch(colour), el("span", {}, ...breakable(name)));

export function hideTooltip() {
  $("tooltip").hidden = true;
}

/**
 * @param {Picture} picture
 * @param {number} x
 * @param {DOMRect} box The plot's place in the window.
 * @param {(y: number) => number} distance From the pointer, in pixels.
 */
export function showTooltip(picture, x, box, distance) {
  const perPixel = (picture.to - picture.from) / box.width;
  const all = picture.lines.map((line) => ({ line, point: nearest(line.points, (point) => Math.abs(point.x - x)) }));
  /** @param {(typeof all)[0]} row */
  const away = ({ point }) => Math.hypot((point.x - x) / perPixel, distance(point.y)) || 1e9 * +!point.finite;
  const rows = all
    .sort((a, b) => away(a) - away(b))
    .slice(0, innerWidth > 600 ? Math.max((innerHeight - 160) / ROW_HEIGHT, 4) : NARROW_ROWS);
  const [closest] = rows;
  const splits = splitsOf(picture);
  /** Whether the cursor is beyond an end of the line. @param {Line} line */
  const isPast = ({ points }) => points.every((point) => point.x < x) || points.every((point) => point.x > x);
  /** @param {Point} point */
  const level = (point) => (point.finite ? point.y : -Infinity);
  rows.sort((a, b) => +isPast(a.line) - +isPast(b.line) || level(b.point) - level(a.point) || 0);

  /** A column is left out if it has nothing to say. @type {[string, (line: Line, point: Point) => string | false][]} */
  const possible = [
    ["", (line) => splits.length > 1 && line.split],
    ["at", (line, point) => line.series.isGroup && place(picture.axis, point.x)],
    [picture.unit, (line, point) => !line.series.isGroup && shown(point.step)],
    ["value", (_, point) => shown(point.value, DIGITS)],
    ["smoothed", (line, point) => line.isSmoothed && shown(point.y, DIGITS)],
    [
      "mean",
      (line, { mean, value, finite }) => !line.isSmoothed && finite > 0 && mean !== value && shown(mean, DIGITS),
    ],
    ["range", (_, { low, high }) => high > low && `${shown(low, 4)} to ${shown(high, 4)}`],
    ["runs", (line, point) => line.series.isGroup && shown(point.finite)],
  ];
  const columns = possible.filter(([, text]) => rows.some(({ line, point }) => text(line, point)));
  const cells = rows.map((row) => [
    el(row === closest ? "b" : "span", { className: isPast(row.line) ? "past" : "" }, name(row.line.series)),
    ...columns.map(([, text]) => text(row.line, row.point)),
  ]);
  const marks = picture.marks.filter((mark) => Math.abs(mark.x - x) < 8 * perPixel).slice(0, 3);
  const tooltip = $("tooltip");
  fill(
    tooltip,
    table([`${picture.label} ${place(picture.axis, x)}`, ...columns.map(([title]) => title)], cells),
    all.length > rows.length && note(`and ${counted(all.length - rows.length, "line")} further from the pointer`),
    ...marks.map(({ finding, name }) =>
      el("p", {}, badge(finding.severity, finding.kind), ` ${name}: ${finding.message}`),
    ),
  );
  tooltip.className = "";
  tooltip.style.setProperty("--columns", `${columns.length}`);
  placeTooltip(box.left + (x - picture.from) / perPixel, box);
}

/** Show the tooltip beside the cursor where there is room, and else under or over the box. @param {number} cursor @param {{top: number, bottom: number}} box */
export function placeTooltip(cursor, box) {
  const tooltip = $("tooltip");
  tooltip.hidden = false;
  const [width, height, room] = [tooltip.offsetWidth, tooltip.offsetHeight, document.documentElement.clientWidth];
  const beside = [cursor + 16, cursor - 16 - width].find((left) => left >= 0 && left + width <= room);
  const apart = box.bottom + 40 + height <= innerHeight ? box.bottom + 40 : box.top - height - 8;
  tooltip.style.left = `${beside ?? (room - width) / 2}px`;
  tooltip.style.top = `${Math.max(Math.min(beside === undefined ? apart : box.top, innerHeight - height - 4), 4)}px`;
}
