// One metric's card. It fetches and draws only while it is on the screen.
import { button, el, fill, named, note, swatch } from "#dom";
import { csvButton, pngButton } from "#download";
import { figureOf, rowsOf } from "#figure";
import { counted } from "#format";
import { nearest, picture } from "#lines";
import { draw, hasColumns, splitsOf } from "#plot";
import { fairShare } from "#series";
import { ask, report, sql, sqlButton } from "#source";
import { toggled, update } from "#state";
import { hideTooltip, showTooltip } from "#tooltip";

/** For all the curves of one chart. */
const BUCKETS = 20_000;
const POINTS_WHEN_ZOOMED = 200_000;
/** In pixels. */
const REACH = 2;
const KEYS = "Arrows move the cursor, plus and minus zoom, and 0 resets the zoom.";

/** @type {Set<Chart>} */
const onScreen = new Set();

const screenWatcher = new IntersectionObserver((entries) => {
  for (const { target, isIntersecting } of entries) {
    const chart = /** @type {Chart} */ (target);
    onScreen[isIntersecting ? "add" : "delete"](chart);
    chart.load();
  }
});
const sizeWatcher = new ResizeObserver((entries) => {
  for (const { target } of entries) /** @type {Chart | null} */ (target.parentElement)?.fit();
});
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => {
  for (const chart of document.querySelectorAll("metric-chart")) /** @type {Chart} */ (chart).redraw();
});
addEventListener("scroll", hideTooltip, true);

/** One chart loads at a time, so the first is not slowed by the rest, and one that is outdated by then is skipped. */
let queue = Promise.resolve();

/** @param {Wanted} wanted @returns {Question} */
function questionOf({ metric, state, summaries }) {
  const [low, high] = state.zoom.map(Number);
  const sizes = summaries.map((row) => row.points);
  const buckets = report?.buckets ?? Math.min(Math.max(fairShare(sizes, BUCKETS), 128), 2048);
  const points = report || !state.zoom.length ? buckets : Math.max(fairShare(sizes, POINTS_WHEN_ZOOMED), buckets);
  const runs = [...new Set(summaries.map((row) => row.run_id))];
  return { runs, metric, axis: state.x, buckets, points, ...(report ? {} : { low, high }) };
}

/** A few runs are named. More are shown by their colours, and named on a click. @param {string} metric @param {[string, Map<string, string>]} entry */
function remark(metric, [text, runs]) {
  const names = [...runs].flatMap(([name, colour]) => [" ", named({ name, colour })]);
  if (runs.size <= 2) return note(text, ...names);
  const summary = el(
    "summary",
    {},
    `${text} ${counted(runs.size, "run")} `,
    ...[...runs.values()].slice(0, 10).map(swatch),
  );
  return el("details", { id: `note-${metric}-${text}`, className: "note" }, summary, ...names);
}

export class Chart extends HTMLElement {
  heading = el("div", { className: "title" });
  area = el("div", { className: "plot", tabIndex: 0, role: "application" });
  notes = el("div");
  density = el("div");
  /** @type {Wanted | undefined} */ wanted;
  /** @type {Wanted | undefined} */ loaded;
  /** @type {Picture | undefined} */ picture;
  /** @type {ReturnType<typeof draw> | undefined} */ drawn;
  /** The cursor's place on the x axis, and where a drag began. @type {number | undefined} */ cursor;
  /** @type {number | undefined} */ anchor;

  connectedCallback() {
    this.append(this.heading, this.area, this.notes, this.density);
    screenWatcher.observe(this);
    sizeWatcher.observe(this.area);
    this.area.onpointerdown = this.area.onpointermove = this.area.onpointerup = (event) => this.point(event);
    this.area.onpointerleave = (event) => event.pointerType === "mouse" && this.leave();
    this.area.onpointercancel = this.area.onblur = () => this.leave();
    this.area.ondblclick = () => this.wanted?.state.zoom.length && update({ zoom: [] });
    this.area.onkeydown = (event) => this.press(event);
  }

  disconnectedCallback() {
    screenWatcher.unobserve(this);
    sizeWatcher.unobserve(this.area);
    onScreen.delete(this);
    this.drawn?.plot.destroy();
    this.drawn = this.loaded = undefined;
    hideTooltip();
  }

  /** @param {Wanted} wanted */
  show(wanted) {
    this.wanted = wanted;
    this.ariaBusy = "true";
    this.area.ariaLabel = `Chart of ${wanted.metric}. ${KEYS}`;
    this.classList.toggle("wide", wanted.state.wide.includes(wanted.metric));
    this.writeHeading(wanted);
    this.load();
  }

  /** @param {Wanted} wanted */
  writeHeading(wanted) {
    const { metric, state } = wanted;
    /** @param {"log" | "trim" | "wide"} key @param {string} title */
    const toggle = (key, title) =>
      button(`${key}-${metric}`, key, () => update({ [key]: toggled(state[key], metric) }), {
        className: `quiet ${key}`,
        title,
        ariaPressed: `${state[key].includes(metric)}`,
        ariaLabel: `${key}: ${metric}`,
      });
    const shown = this.picture?.lines.length ? this.picture : undefined;
    const splits = shown ? splitsOf(shown) : [];
    fill(
      this.heading,
      el("h3", {}, metric),
      ...splits.map((split, at) => el("span", { className: `split style-${at}` }, split)),
      el(
        "span",
        { className: "actions" },
        toggle("log", "Log scale"),
        toggle("trim", "Fit the y axis without outliers"),
        toggle("wide", "Full width"),
        shown && pngButton(metric, () => figureOf(wanted, shown)),
        shown && csvButton(metric, () => rowsOf(metric, shown)),
        sqlButton(metric, () => [sql(`curves by ${state.x}`, questionOf(wanted))]),
      ),
    );
  }

  load() {
    queue = queue
      .then(async () => {
        const { wanted } = this;
        if (!wanted || wanted === this.loaded || !onScreen.has(this)) return;
        try {
          const curves = await ask("curves", questionOf(wanted));
          if (wanted !== this.wanted) return;
          this.picture = picture(wanted, curves);
          fill(this.notes, ...[...this.picture.notes].map((entry) => remark(wanted.metric, entry)));
        } catch (error) {
          this.picture = undefined;
          fill(this.notes, note(/** @type {Error} */ (error).message));
        }
        this.loaded = wanted;
        this.ariaBusy = null;
        this.writeHeading(wanted);
        this.redraw();
      })
      .catch(reportError);
  }

  fit() {
    const { plot } = this.drawn ?? {};
    if (this.area.clientWidth && (plot?.width !== this.area.clientWidth || plot.height !== this.area.clientHeight))
      this.redraw();
  }

  redraw() {
    this.drawn?.plot.destroy();
    this.drawn = this.picture?.lines.length && this.area.clientWidth ? draw(this.area, this.picture) : undefined;
    this.area.classList.toggle("empty", !!this.loaded && !this.drawn);
    // uPlot lays itself out in a microtask.
    queueMicrotask(() => {
      const { picture, drawn } = this;
      const isSaid = [...(picture?.notes.keys() ?? [])].some((text) => text.startsWith("Means and ranges"));
      const isDense = picture && drawn && !isSaid && hasColumns(picture, drawn.plot);
      fill(this.density, isDense && note("The mean and range of each pixel's points."));
      if (this.cursor !== undefined) this.moveCursor(this.cursor);
    });
  }

  /** Come into view, with the cursor on the finding at this step. @param {number | null} step */
  async reveal(step) {
    this.scrollIntoView({ block: "center" });
    this.area.focus({ preventScroll: true });
    onScreen.add(this);
    this.load();
    // The scrolling would hide a tooltip that came before its event.
    await new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));
    await queue;
    const mark = this.picture?.marks.find(({ finding }) => finding.step === step);
    if (mark && document.activeElement === this.area) this.moveCursor(mark.x);
  }

  /** Put the cursor on the point nearest to `x`, here and in the other charts. @param {number} x @param {number} [pointerY] */
  moveCursor(x, pointerY) {
    if (!this.picture || !this.drawn) return;
    const { from, to, lines } = this.picture;
    const { plot, share } = this.drawn;
    const box = plot.over.getBoundingClientRect();
    /** @param {number} y */
    const below = (y) => (pointerY ? box.bottom - share(y) * box.height - pointerY : 0);
    /** Among the many points under the pointer, its height chooses, so that a spike can be pointed at. @param {Point} point */
    function distance(point) {
      const aside = (Math.abs(point.x - x) * box.width) / (to - from);
      if (point.x < from || point.x > to) return Infinity;
      if (aside > REACH) return aside + 1e6;
      return (
        Math.min(Math.hypot(aside, Math.min(Math.abs(below(point.high)), Math.abs(below(point.low)))), 1e6) || aside
      );
    }
    const closest = nearest(
      lines.flatMap((line) => nearest(line.points, distance) ?? []),
      distance,
    );
    this.cursor = closest && distance(closest) < Infinity ? closest.x : x;
    showTooltip(this.picture, this.cursor, box, below);
    for (const chart of onScreen) chart.shade(this.anchor ?? this.cursor, this.anchor === undefined ? this.cursor : x);
  }

  /** Show a range of x, or a line if it has no width. @param {number} start @param {number} end */
  shade(start, end) {
    const { plot } = this.drawn ?? {};
    if (!plot) return;
    const [left, right] = [start, end].map((x) => plot.valToPos(x, "x")).sort((a, b) => a - b);
    plot.over.style.setProperty("--left", `${Number.isNaN(left) ? -9 : left}px`);
    plot.over.style.setProperty("--width", `${right - left || 0}px`);
  }

  leave() {
    this.cursor = this.anchor = undefined;
    hideTooltip();
    for (const chart of onScreen) chart.shade(Number.NaN, Number.NaN);
  }

  /** @param {number} from @param {number} to */
  zoom(from, to) {
    // Past this, the digits of a number no longer tell the ends apart.
    if (to - from < Math.max(Math.abs(to) * 1e-9, 1e-6)) return;
    const digits = Math.min(Math.ceil(Math.log10(Math.max(Math.abs(to) / (to - from), 1))) + 4, 17);
    update({ zoom: [from, to].map((x) => String(+x.toPrecision(digits))) });
  }

  /** @param {PointerEvent} event */
  point(event) {
    const { plot } = this.drawn ?? {};
    if (!plot) return;
    const box = plot.over.getBoundingClientRect();
    const left = Math.min(Math.max(event.clientX - box.left, 0), box.width);
    const x = plot.posToVal(left, "x");
    if (event.type === "pointerdown" && !event.button) {
      this.anchor = x;
      this.area.setPointerCapture(event.pointerId);
    } else if (event.type === "pointerup" && this.anchor !== undefined) {
      const { anchor } = this;
      this.anchor = undefined;
      if (Math.abs(plot.valToPos(anchor, "x") - left) > 6) {
        this.leave();
        return this.zoom(Math.min(anchor, x), Math.max(anchor, x));
      }
    }
    this.moveCursor(x, event.clientY);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    if (!this.picture || event.ctrlKey || event.metaKey || event.altKey) return;
    const { from, to, lines } = this.picture;
    const [first, last] = this.picture.extent;
    const xs = [...new Set(lines.flatMap((line) => line.points.map((point) => point.x)))]
      .filter((x) => x >= from && x <= to)
      .sort((a, b) => a - b);
    const at = xs.indexOf(this.cursor ?? Number.NaN);
    const stride = event.shiftKey ? Math.ceil(xs.length / 20) : 1;
    const centre = this.cursor ?? (from + to) / 2;
    /** @param {number} index */
    const move = (index) => xs.length && this.moveCursor(xs[Math.min(Math.max(index, 0), xs.length - 1)]);
    /** @param {number} times */
    const scale = (times) => {
      const [start, end] = [centre - (centre - from) * times, centre + (to - centre) * times];
      // What one side cannot take goes to the other.
      const shift = Math.max(first - start, 0) - Math.max(end - last, 0);
      if (end - start >= last - first) update({ zoom: [] });
      else this.zoom(start + shift, end + shift);
    };
    /** @type {Record<string, () => void>} */
    const actions = {
      ArrowRight: () => move(at + stride),
      ArrowLeft: () => move(at < 0 ? Infinity : at - stride),
      Home: () => move(0),
      End: () => move(Infinity),
      "+": () => scale(0.5),
      "=": () => scale(0.5),
      "-": () => this.wanted?.state.zoom.length && scale(2),
      0: () => update({ zoom: [] }),
      Escape: () => this.leave(),
    };
    if (!actions[event.key]) return;
    event.preventDefault();
    actions[event.key]();
  }
}

customElements.define("metric-chart", Chart);
