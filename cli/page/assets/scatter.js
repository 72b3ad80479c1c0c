// One param against the metric, with a dot for each run.
import { COLOURS, CROWD, closest, penFor, spacedTicks, titleOf, write } from "#canvas";
import { themed } from "#dom";

const [LEFT, RIGHT, TOP, BOTTOM, INSET] = [76, 28, 6, 40, 10];

/** Draw it, and give a function that finds the run at a place. @param {HTMLCanvasElement} canvas @param {Sweep} sweep @param {Uint8Array} isBrushed @param {number} width @param {number} height */
export function drawScatter(canvas, sweep, isBrushed, width, height) {
  const { across, metric, fifths } = sweep;
  const pen = penFor(canvas, width, height);
  const [wide, tall] = [width - LEFT - RIGHT - INSET, height - TOP - BOTTOM - 2 * INSET];
  const left = (/** @type {number} */ share) => LEFT + INSET + share * wide;
  const top = (/** @type {number} */ share) => TOP + INSET + (1 - share) * tall;
  const [muted, grid] = [themed("muted"), themed("grid")];

  const longest = Math.max(...across.scale.ticks(8).map(({ label }) => Math.min(pen.measureText(label).width, 110)));
  const apart =
    across.scale.levels.length <= 8 ? Math.min(longest + 8, wide / (across.scale.levels.length + 1)) : longest + 16;
  pen.textAlign = "center";
  for (const { share, label } of spacedTicks(across.scale, wide, apart)) {
    Object.assign(pen, { fillStyle: grid }).fillRect(Math.floor(left(share)), TOP, 1, height - TOP - BOTTOM);
    write(Object.assign(pen, { fillStyle: muted }), label, left(share), height - BOTTOM + 10, Math.max(apart, 44));
  }
  write(Object.assign(pen, { fillStyle: muted }), titleOf(across), left(0.5), height - 10, wide);
  pen.save();
  pen.rotate(-Math.PI / 2);
  write(pen, titleOf(metric), -top(0.5), 8, tall);
  pen.restore();
  pen.textAlign = "right";
  for (const { share, label } of spacedTicks(metric.scale, tall, 14)) {
    Object.assign(pen, { fillStyle: grid }).fillRect(LEFT, Math.floor(top(share)), width - LEFT - RIGHT + INSET, 1);
    write(Object.assign(pen, { fillStyle: muted }), label, LEFT - 4, top(share), LEFT - 20);
  }

  const isCrowded = fifths.length > CROWD;
  // The runs in the brushes, and the best of them, are drawn last.
  for (const pass of [0, 1]) {
    pen.globalAlpha = pass ? (isCrowded ? 0.6 : 0.9) : isCrowded ? 0.12 : 0.25;
    for (let at = fifths.length - 1; at >= 0; at--) {
      if (isBrushed[at] !== pass) continue;
      const [x, y] = [left(across.shares[at]), top(metric.shares[at])];
      pen.fillStyle = pass ? COLOURS[fifths[at]] : muted;
      if (isCrowded) pen.fillRect(Math.round(x) - 1, Math.round(y) - 1, 3, 3);
      else {
        pen.beginPath();
        pen.arc(x, y, 4, 0, 7);
        pen.fill();
      }
    }
  }
  /** @param {number} x @param {number} y */
  return (x, y) => closest(sweep, (at) => Math.hypot(left(across.shares[at]) - x, top(metric.shares[at]) - y));
}
