// A brush is a range of one axis. The runs that pass through all brushes are the chosen ones.
import { el } from "#dom";
import { leftOf, TALL, TOP } from "#parallel";
import { labelOf } from "#scale";
import { MOST_CHOSEN, update } from "#state";

const KEYS = "Drag to choose runs. Up and down move the range, with Shift they resize it, and Escape clears it.";

/** The brushes of the URL, where each is `[id, lowest value, highest value]`. @param {State} state @param {Sweep} sweep @returns {Brushes} */
export function brushesOf(state, { axes }) {
  const entries = state.brush.flatMap((text) => {
    try {
      const [id, low, high] = JSON.parse(text);
      const axis = axes.find((each) => each.id === id);
      return axis && axis.scale.share(low) <= axis.scale.share(high)
        ? [/** @type {const} */ ([axis, [low, high]])]
        : [];
    } catch {
      return [];
    }
  });
  return new Map(entries.map(([axis, range]) => [axis, [...range]]));
}

/** A 1 for each run that passes through all brushes. @param {Sweep} sweep @param {Brushes} brushes */
export function passing({ runs }, brushes) {
  const passes = new Uint8Array(runs.length).fill(1);
  for (const [{ scale, shares }, range] of brushes) {
    const [low, high] = range.map(scale.share);
    shares.forEach((share, at) => {
      if (share < low || share > high) passes[at] = 0;
    });
  }
  return passes;
}

/** @param {Sweep} sweep @param {Brushes} brushes @param {string} control */
export function choose(sweep, brushes, control = "") {
  const passes = passing(sweep, brushes);
  const runs = brushes.size ? sweep.runs.filter((_, at) => passes[at]).slice(0, MOST_CHOSEN) : [];
  const brush = [...brushes].map(([axis, range]) => JSON.stringify([axis.id, ...range]));
  update({ brush, picked: brushes.size > 0, runs: runs.map((run) => run.run_id) }, control);
}

/** The strip over an axis that takes the pointer and the keys. @param {Sweep} sweep @param {number} place @param {Brushes} brushes @param {number} width @param {(brushes: Brushes) => void} preview */
export function handle(sweep, place, brushes, width, preview) {
  const axis = sweep.axes[place];
  const { levels, share } = axis.scale;
  const range = brushes.get(axis);
  const strip = el("div", {
    id: `brush-${axis.id}`,
    className: "brush",
    tabIndex: 0,
    role: "application",
    ariaLabel: `${axis.title}${range ? `, from ${range.map(labelOf).join(" to ")}` : ""}. ${KEYS}`,
    style: `left: ${leftOf(sweep, width, place)}px; top: ${TOP}px; height: ${TALL}px`,
  });
  /** @param {Value[]} values The levels in the brush. */
  function withBrush(values) {
    const changed = new Map(brushes).set(axis, [values[0], values.at(-1)]);
    if (!values.length) changed.delete(axis);
    return changed;
  }

  /** @type {number | undefined} */
  let anchor;
  /** @param {PointerEvent} event */
  function point(event) {
    const here = 1 - (event.clientY - strip.getBoundingClientRect().top - 10) / TALL;
    if (event.type === "pointerdown" && !event.button) {
      anchor = here;
      strip.setPointerCapture(event.pointerId);
    }
    if (anchor === undefined || event.type === "pointerdown") return;
    const [low, high] = [Math.min(anchor, here), Math.max(anchor, here)];
    const isClick = (high - low) * TALL < 3;
    const changed = withBrush(isClick ? [] : levels.filter((value) => share(value) >= low && share(value) <= high));
    if (event.type === "pointermove") return preview(changed);
    anchor = undefined;
    if (event.type === "pointerup" && (range || changed.has(axis))) choose(sweep, changed);
    else preview(brushes);
  }
  strip.onpointerdown = strip.onpointermove = strip.onpointerup = strip.onpointercancel = point;

  strip.onkeydown = (event) => {
    const direction = { ArrowUp: 1, ArrowDown: -1, Escape: 0 }[event.key];
    if (direction === undefined || (!direction && !range)) return;
    event.preventDefault();
    const stride = Math.ceil(levels.length / 10);
    let [first, count] = [direction > 0 ? 0 : levels.length - stride, direction && stride];
    if (range && direction) {
      const [low, high] = range.map(share);
      first = levels.findIndex((value) => share(value) >= low);
      count = levels.findLastIndex((value) => share(value) <= high) - first + 1;
      if (event.shiftKey) count = Math.max(count + direction * stride, 1);
      else first = Math.min(Math.max(first + direction * stride, 0), levels.length - count);
    }
    choose(sweep, withBrush(levels.slice(first, first + count)), strip.id);
  };
  return strip;
}
