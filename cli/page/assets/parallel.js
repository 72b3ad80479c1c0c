// Parallel coordinates: an axis for each param and for the metric, and a line for each run.
import { COLOURS, CROWD, closest, penFor, spacedTicks, titleOf, write } from "#canvas";
import { el, themed } from "#dom";

export const HEIGHT = 320;
export const [TOP, TALL] = [36, HEIGHT - 48];

/** All the lines in grey. With thousands of runs, that takes too long to draw for each move of a brush. @type {WeakMap<Sweep, {key: string, canvas: HTMLCanvasElement}>} */
const backdrops = new WeakMap();

/** @param {Sweep} sweep @param {number} width @param {number} place */
export const leftOf = ({ axes }, width, place) => Math.round(((place + 0.5) * width) / axes.length);

/** @param {number} share */
export const topOf = (share) => TOP + (1 - share) * TALL;

/** @param {CanvasRenderingContext2D} pen @param {Sweep} sweep @param {number} width @param {number[]} runs Their places. */
function strokeLines(pen, sweep, width, runs) {
  sweep.axes.slice(1).forEach((axis, place) => {
    const [start, end] = [place, place + 1].map((each) => leftOf(sweep, width, each));
    const drawn = new Set();
    for (const at of runs) {
      const [from, to] = [topOf(sweep.axes[place].shares[at]), topOf(axis.shares[at])];
      // Many runs share their settings, and so their stretch between two axes.
      const key = Math.round(from) * HEIGHT + Math.round(to);
      if (drawn.has(key)) continue;
      drawn.add(key);
      pen.beginPath();
      pen.moveTo(start, from);
      pen.lineTo(end, to);
      pen.stroke();
    }
  });
}

/** @param {number} count */
const styleFor = (count) =>
  count > CROWD
    ? { lineWidth: 1 / devicePixelRatio, globalAlpha: 0.3 }
    : { lineWidth: count > 40 ? 1 : 1.5, globalAlpha: 0.8 };

/** @param {Sweep} sweep @param {number} width */
function backdropOf(sweep, width) {
  const key = `${width} ${devicePixelRatio} ${themed("line")}`;
  const kept = backdrops.get(sweep);
  if (kept?.key === key) return kept.canvas;
  const canvas = el("canvas");
  const pen = Object.assign(penFor(canvas, width, HEIGHT), styleFor(sweep.runs.length), {
    strokeStyle: themed("line"),
  });
  strokeLines(pen, sweep, width, [...sweep.runs.keys()]);
  backdrops.set(sweep, { key, canvas });
  return canvas;
}

/** Draw it, and give a function that finds the run at a place. @param {HTMLCanvasElement} canvas @param {Sweep} sweep @param {Uint8Array} isBrushed @param {Brushes} brushes @param {number} width */
export function drawParallel(canvas, sweep, isBrushed, brushes, width) {
  const { axes, fifths } = sweep;
  const pen = penFor(canvas, width, HEIGHT);
  const brushed = [...fifths.keys()].filter((at) => isBrushed[at]).reverse();
  if (brushes.size) pen.drawImage(backdropOf(sweep, width), 0, 0, width, HEIGHT);
  Object.assign(pen, styleFor(brushed.length));
  for (const [fifth, runs] of Map.groupBy(brushed, (at) => fifths[at]))
    strokeLines(Object.assign(pen, { strokeStyle: COLOURS[fifth] }), sweep, width, runs);

  const room = width / axes.length;
  axes.forEach((axis, place) => {
    const left = leftOf(sweep, width, place);
    Object.assign(pen, { globalAlpha: 1, fillStyle: themed("muted") }).fillRect(left, TOP, 1, TALL);
    const [low, high] = brushes.get(axis)?.map((value) => topOf(axis.scale.share(value))) ?? [];
    if (low) {
      Object.assign(pen, { globalAlpha: 0.3, fillStyle: themed("accent") }).fillRect(
        left - 7,
        high - 5,
        15,
        low - high + 10,
      );
    }
    Object.assign(pen, { fillStyle: themed("text"), textAlign: "center" });
    write(pen, titleOf(axis), left, 12, room - 6);
    const isLast = place === axes.length - 1;
    pen.textAlign = isLast ? "left" : "right";
    for (const { share, label } of spacedTicks(axis.scale, TALL, 14))
      write(pen, label, left + (isLast ? 10 : -9), topOf(share), (place && !isLast ? room : room / 2) - 10);
  });

  /** @param {number} x @param {number} y */
  return (x, y) => {
    const place = Math.floor(x / room - 0.5);
    const [from, to, along] = [axes[place]?.shares, axes[place + 1]?.shares, x / room - 0.5 - place];
    if (!from || !to) return -1;
    return closest(sweep, (at) =>
      isBrushed[at] ? Math.abs(topOf(from[at] + along * (to[at] - from[at])) - y) : Infinity,
    );
  };
}
