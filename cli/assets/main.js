// Derives the whole page from the state in the URL, whenever that or the data changes.
import { Catalog } from "#catalog";
import { $, badge, el, fill, note } from "#dom";
import { counted, local, shown } from "#format";
import { showControls, showGrid, showLegend } from "#grid";
import { offerColumns, showList } from "#list";
import { comparison, errors, problems, runPage } from "#pages";
import { search } from "#search";
import { seriesOf, suggested } from "#series";
import { ask, follow, report, server } from "#source";
import { link, read, VIEWS } from "#state";

let catalog = new Catalog({ runs: [], params: [], metrics: [], faulty: 0 });
let newest = 0;
/** Where each page was left. @type {Map<string | undefined, {top: number, focused: string}>} */
const places = new Map();

/** @param {State} state */
function showHeader(state) {
  const { faulty } = catalog.index;
  const tabs = Object.entries(VIEWS).map(([view, text]) =>
    el(
      "a",
      {
        id: `tab-${view}`,
        href: link(state, { view, run: "" }),
        ariaCurrent: view === state.view && !state.run ? "page" : null,
      },
      text,
      view === "problems" && faulty > 0 && badge("warning", shown(faulty)),
    ),
  );
  fill($("tabs"), ...tabs);
  if (report) {
    const rest = report.total - report.count;
    const left = rest
      ? `, without ${report.isPartial ? counted(rest, "other") : `${rest} that ${rest > 1 ? "are copies" : "is a copy"}`}`
      : "";
    $("status").textContent = `Report of ${counted(report.count, "run")}${left}, ${local(report.written)}`;
  } else
    fill(
      $("status"),
      el("i", { className: server.problem ? "dot" : "dot live" }),
      server.loading ? "Loading logs" : server.problem ? "Needs attention" : "Live",
    );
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
  $("runs").hidden = !["charts", "table", "compare"].includes(view);
  $("charts").hidden = !["charts", "run"].includes(view);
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
  // The server works on these while the list is drawn.
  const details = state.view !== "table" && detailsOf(runs);
  showList(catalog, state, found, series);
  if (!details) return showView("table", []);

  const [summaries, findings] = await details;
  if (isStale()) return;
  const gone = state.runs.filter(Boolean).length - runs.length;
  const missing = gone > 0 && note(`Chosen, but not here: ${counted(gone, "run")}.`);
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
  if (event.key !== "/" || document.activeElement?.matches("[type=search], select")) return;
  event.preventDefault();
  $($("runs").hidden ? "metrics" : "q").focus();
});
follow(render);
