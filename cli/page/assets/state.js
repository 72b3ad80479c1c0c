// The URL is the page's only state, so reloading, going back and sending a link all show the same view.

/** @type {State} */
const DEFAULTS = {
  view: "charts",
  run: "",
  q: "",
  sort: "main",
  reverse: false,
  rows: 100,
  copies: false,
  columns: [],
  params: 0,
  group: "",
  metrics: "",
  x: "step",
  smooth: 0,
  log: [],
  trim: [],
  wide: [],
  zoom: [],
  hidden: [],
  measure: "",
  axes: [],
  across: "",
  rescaled: [],
  brush: [],
  picked: false,
  runs: [],
};

export const VIEWS = { charts: "Charts", table: "Table", sweep: "Sweep", compare: "Compare", problems: "Not loaded" };
export const AXES = { step: "step", epoch: "epoch", tokens: "tokens", elapsed: "elapsed time", clock: "clock time" };
export const MOST_CHOSEN = 500;

const PAUSE_MS = 1500;

/** The control that made the last change. Until it is left or rests, its next one replaces that entry of the history. */
let editing = { control: "", at: 0 };
function endEditing() {
  editing = { control: "", at: 0 };
}
addEventListener("popstate", endEditing);
addEventListener("focusout", (event) => event.target instanceof HTMLInputElement && endEditing());
addEventListener("keydown", (event) => event.key === "Enter" && endEditing());

export function read() {
  const url = new URLSearchParams(location.hash.slice(1));
  const entries = Object.entries(DEFAULTS).map(([key, usual]) => {
    if (!url.has(key)) return [key, usual];
    if (Array.isArray(usual)) return [key, url.getAll(key)];
    if (typeof usual === "boolean") return [key, url.get(key) === "true"];
    return [key, typeof usual === "number" ? Math.max(Number(url.get(key)), 0) || usual : url.get(key)];
  });
  const state = /** @type {State} */ (Object.fromEntries(entries));
  const [from, to] = state.zoom.map(Number);
  return {
    ...state,
    view: Object.hasOwn(VIEWS, state.view) ? state.view : DEFAULTS.view,
    x: Object.hasOwn(AXES, state.x) ? state.x : DEFAULTS.x,
    smooth: Math.min(state.smooth, 0.999),
    zoom: from < to && Number.isFinite(to - from) ? state.zoom : [],
    runs: state.runs.slice(0, MOST_CHOSEN).map((id, at, all) => (all.indexOf(id) === at ? id : "")),
  };
}

/** The link to `state` after a change, without what that change makes stale. @param {State} state @param {Partial<State>} change */
export function link(state, change) {
  const next = { ...state, ...change };
  /** @param {(keyof State)[]} keys */
  const changed = (...keys) => keys.some((key) => next[key] !== state[key]);
  if (!next.picked && changed("q", "sort", "reverse", "group", "copies")) next.runs = [];
  if (changed("q")) next.rows = DEFAULTS.rows;
  const dropped = changed("runs") ? state.runs.filter((id) => id && !next.runs.includes(id)) : [];
  if ((dropped.length && !next.picked) || changed("x", "run")) next.zoom = change.zoom ?? [];
  if (changed("q", "copies", "runs", "measure", "axes")) next.brush = change.brush ?? [];
  next.hidden = changed("group") ? [] : next.hidden.filter((key) => !dropped.includes(key));
  const url = new URLSearchParams();
  for (const [key, value] of Object.entries(next)) {
    if (value === DEFAULTS[/** @type {keyof State} */ (key)]) continue;
    for (const each of [value].flat()) url.append(key, String(each));
  }
  return `#${url}`;
}

/** @param {Partial<State>} change @param {string} control One that changes many times in a row, as by typing. */
export function update(change, control = "") {
  const goesOn = control && control === editing.control && performance.now() - editing.at < PAUSE_MS;
  history[goesOn ? "replaceState" : "pushState"](null, "", link(read(), change));
  editing = { control, at: performance.now() };
  dispatchEvent(new Event("hashchange"));
}

/** Take a search box's text. Pasting, clearing or typing over it begins a new search. @param {"q" | "metrics"} key @param {string} text */
export function typeInto(key, text) {
  const [short, long] = [text, read()[key]].sort((a, b) => a.length - b.length);
  const at = long.split("").findIndex((letter, place) => letter !== short[place]);
  if (long.slice(0, at) + long.slice(at + 1) !== short) endEditing();
  update({ [key]: text }, key);
}

/** The change that drops these runs from the choice. @param {State} state @param {string[]} ids */
export const without = (state, ids) => ({ picked: true, runs: state.runs.map((id) => (ids.includes(id) ? "" : id)) });

/** @param {string[]} list @param {string} item */
export const toggled = (list, item) => (list.includes(item) ? list.filter((each) => each !== item) : [...list, item]);

/** The runs with these added in the first empty places, so that the others keep their colours. @param {string[]} runs @param {string[]} ids */
export function withRuns(runs, ids) {
  const waiting = ids.filter((id) => !runs.includes(id));
  return [...runs.map((id) => id || waiting.shift() || ""), ...waiting].slice(0, MOST_CHOSEN);
}
