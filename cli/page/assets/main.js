// Derives the whole page from the state in the URL, whenever that or the data changes.
import { Catalog } from "#catalog";
import { comparison } from "#compare";
import { $, button, fill, note } from "#dom";
import { counted } from "#format";
import { showControls, showGrid, showLegend } from "#grid";
import { showStatus, showTabs } from "#header";
import { offerColumns, showList } from "#list";
import { errors, problems } from "#problems";
import { runPage } from "#run";
import { search } from "#search";
import { seriesOf, suggested } from "#series";
import { ask, follow, report, server } from "#source";
import { link, read, update, without } from "#state";
import { prepareSweep } from "#sweep";

let catalog = new Catalog({ runs: [], params: [], metrics: [], circumstances: [], faulty: 0 });
let newest = 0;
/** Where each page was left. @type {Map<string | undefined, {top: number, focused: string}>} */
const places = new Map();

/** @param {State} state */
function showHeader(state) {
  showTabs(catalog.index, state);
  showStatus(catalog.index);
}

/** Say which chosen runs have no box to untick. @param {State} state @param {Run[]} listed */
function strays(state, listed) {
  const known = new Set(listed.map((run) => run.run_id));
  const ids = state.runs.filter((id) => id && !known.has(id));
  const gone = ids.filter((id) => !catalog.byId.has(id)).length;
  return (
    ids.length > 0 &&
    note(
      gone > 0 && `Chosen, but not here: ${counted(gone, "run")}. `,
      ids.length > gone && `Chosen, but not listed: ${counted(ids.length - gone, "run")}. `,
      button("remove-strays", "Remove", () => update(without(state, ids))),
    )
  );
}

/** The browser scrolls the focus into the window, where a header that sticks may still cover it. */
function uncoverFocus() {
  const focused = document.activeElement;
  if (!focused || focused.closest("header, #toolbar, thead, dialog")) return;
  const list = focused.closest("#list");
  const covers = list
    ? [list.querySelector("th")]
    : [document.querySelector("header"), focused.closest("#charts") && $("toolbar")];
  const edge = Math.max(...covers.map((cover) => cover?.getBoundingClientRect().bottom ?? 0));
  const hidden = edge + 4 - focused.getBoundingClientRect().top;
  if (hidden > 4 && (list || focused.matches("main *"))) (list ?? window).scrollBy(0, -hidden);
}

/** @param {string} view @param {Child[]} above @param {Child[]} below */
function showView(view, above, below = []) {
  const page = `${view} ${read().run}`;
  const left = document.body.dataset.page;
  if (left !== page) {
    places.set(left, { top: scrollY, focused: document.activeElement?.id ?? "" });
    const { top = 0, focused = "" } = places.get(page) ?? {};
    const losesFocus = [left, page].some((each) => each?.startsWith("run ")) && !$("tabs").matches(":focus-within");
    // By then the charts are in place.
    queueMicrotask(() => {
      scrollTo(0, top);
      if (left && losesFocus) ($(focused) ?? document.querySelector("main")).focus({ preventScroll: true });
    });
  }
  Object.assign(document.body.dataset, { view, page });
  $("runs").hidden = !["charts", "table", "sweep", "compare"].includes(view);
  $("charts").hidden = !["charts", "run"].includes(view);
  $("sweep").hidden = view !== "sweep";
  fill($("above"), ...above);
  fill($("below"), ...below);
}

/** @param {Run[]} runs */
function detailsOf(runs) {
  const question = { runs: runs.map((run) => run.run_id) };
  return Promise.all([
    ask("summaries", question),
    runs.some((run) => run.findings.length) ? ask("findings", question) : [],
  ]);
}

/** @param {() => boolean} isStale Whether a later change has overtaken this one while it waited. */
async function show(isStale) {
  const state = read();
  showHeader(state);
  showControls(state);
  const index = report || server.version ? await ask("index") : catalog.index;
  if (isStale()) return;
  if (index !== catalog.index) {
    catalog = new Catalog(index);
    offerColumns(catalog);
    showHeader(state);
  }
  const run = catalog.byId.get(state.run);
  document.title = run ? `${run.run} · runlake` : "runlake";
  if (state.view === "problems" && !state.run && (report || server.version)) {
    const parts = await problems();
    return isStale() || showView("problems", parts);
  }
  if (!catalog.runs.length)
    return showView("empty", [
      note(server.loading ? "Loading the logs. The charts appear here." : "There are no runs yet."),
    ]);
  if (state.run && !run)
    return showView("empty", [note("This run is not here. It may have been forgotten, or joined with another.")]);
  if (run) {
    const [summaries, findings] = await detailsOf([run]);
    const { above, below } = await runPage(catalog, state, run, summaries, findings);
    if (isStale()) return;
    showView("run", above, below);
    showLegend(state, [], "");
    return showGrid(
      state,
      seriesOf(catalog, { ...state, group: "", runs: [run.run_id] }, []).series,
      summaries,
      findings,
    );
  }

  const found = await search(catalog, state);
  if (isStale()) return;
  if (!state.picked) {
    // They go into the URL, so that neither a new commit nor a later visit changes the charts.
    state.runs = suggested(catalog, state, found.runs);
    history.replaceState(null, "", link(state, {}));
    showHeader(state);
  }
  const { series, prefix } = seriesOf(catalog, state, found.runs);
  const runs = series.flatMap((each) => each.runs);
  if (state.view === "sweep") {
    const showSweep = await prepareSweep(catalog, state, found.runs);
    if (isStale()) return;
    showList(catalog, state, found, series);
    showView("sweep", []);
    return showSweep();
  }
  // The server works on these while the list is drawn.
  const details = state.view !== "table" && detailsOf(runs);
  showList(catalog, state, found, series);
  if (!details) return showView("table", []);

  const [summaries, findings] = await details;
  if (isStale()) return;
  const missing = strays(state, found.runs);
  if (state.view === "compare") return showView("compare", [missing, ...comparison(catalog, state, series, summaries)]);
  showView("charts", [missing, errors(state, runs, findings)]);
  showLegend(state, series, prefix);
  const visible = series.filter((each) => !state.hidden.includes(each.key));
  showGrid(
    state,
    visible,
    summaries,
    findings.filter((finding) => finding.severity !== "info"),
  );
}

async function render() {
  const turn = ++newest;
  document.body.ariaBusy = "true";
  const failure = await show(() => turn !== newest).then(
    () => "",
    (error) => error.message,
  );
  if (turn !== newest) return;
  $("alert").textContent = server.problem || failure;
  document.body.ariaBusy = null;
}

addEventListener("hashchange", render);
addEventListener("keydown", (event) => {
  if (event.key === "Tab") requestAnimationFrame(uncoverFocus);
  if (event.key !== "/" || document.activeElement?.matches("[type=search], select")) return;
  event.preventDefault();
  $($("runs").hidden ? "metrics" : "q").focus();
});
follow(render, () => showStatus(catalog.index));
