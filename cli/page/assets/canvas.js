// What the two plots of a sweep share: their canvas, colours, labels and tooltip.
import { $, breakable, el, fill, table, themed } from "#dom";
import { FONT } from "#plot";
import { labelOf } from "#scale";
import { placeTooltip } from "#tooltip";

/** For each fifth of the runs, the best first. */
export const COLOURS = ["#2f6fde", "#12a8c4", "#18a56f", "#c9a70f", "#e5681c"];
export const CROWD = 400;

/** Size and clear a canvas, and give a pen that counts in CSS pixels. @param {HTMLCanvasElement} canvas @param {number} width @param {number} height */
export function penFor(canvas, width, height) {
  Object.assign(canvas, { width: Math.round(width * devicePixelRatio), height: Math.round(height * devicePixelRatio) });
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(devicePixelRatio, devicePixelRatio);
  return Object.assign(pen, { font: FONT, textBaseline: "middle" });
}

/** Write a label, without its middle if it is too long. @param {CanvasRenderingContext2D} pen @param {string} text @param {number} left @param {number} top @param {number} room */
export function write(pen, text, left, top, room) {
  const letters = [...text];
  let fitting = text;
  for (let kept = Math.min(letters.length >> 1, 40); kept > 1 && pen.measureText(fitting).width > room; kept--)
    fitting = `${letters.slice(0, kept).join("")}…${letters.slice(-kept).join("")}`;
  // The outline keeps a label legible on top of lines.
  Object.assign(pen, { strokeStyle: themed("card"), lineWidth: 3, lineJoin: "round", globalAlpha: 1 });
  pen.strokeText(fitting, left, top);
  pen.fillText(fitting, left, top);
}

/** The ticks that have this many pixels to themselves. @param {Scale} scale @param {number} length @param {number} apart */
export function spacedTicks(scale, length, apart) {
  let last = -Infinity;
  return scale.ticks(length / Math.max(apart, 36)).filter(({ share }) => {
    if ((share - last) * length < apart) return false;
    last = share;
    return true;
  });
}

/** @param {Axis} axis */
export const titleOf = ({ title, scale }) => (scale.isLog ? `${title} (log)` : title);

/** The place of the run that is closest, if it is within reach. @param {Sweep} sweep @param {(at: number) => number} distance In pixels. */
export function closest({ runs }, distance) {
  let [best, least] = [-1, 8];
  for (let at = 0; at < runs.length; at++) if (distance(at) < least) [best, least] = [at, distance(at)];
  return best;
}

/** Show a run's values beside the pointer. @param {Sweep} sweep @param {number} at @param {PointerEvent} event */
export function describe({ runs, axes, across }, at, event) {
  const rows = [...new Set([across, ...axes])].map((axis) => [axis.title, labelOf(axis.values[at])]);
  fill($("tooltip"), table([el("span", { className: "name" }, el("span", {}, ...breakable(runs[at].run))), ""], rows));
  $("tooltip").style.setProperty("--columns", "2");
  $("tooltip").className = "pairs";
  placeTooltip(event.clientX, { top: event.clientY - 8, bottom: event.clientY - 16 });
}
