// The tabs, and how fresh the data is.
import { $, badge, el, fill } from "#dom";
import { ago, counted, local, moment, shown } from "#format";
import { report, server } from "#source";
import { link, VIEWS } from "#state";

const HOUR_MS = 3_600_000;

/** @param {Index} index @param {State} state */
export function showTabs({ faulty }, state) {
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
}

/** Without loads, a live run looks as if it had stalled, so the warning comes sooner while there is one. @param {Index} index @param {number} age In milliseconds. */
const isLongAgo = ({ runs }, age) =>
  age > 24 * HOUR_MS || (age > HOUR_MS && runs.some(({ state }) => state === "running" || state === "stalled"));

/** @param {Embedded} report */
function ofReport(report) {
  const rest = report.total - report.count;
  const others = report.isPartial ? counted(rest, "other") : `${rest} that ${rest > 1 ? "are copies" : "is a copy"}`;
  const age = moment(report.written) - 1000 * (report.loaded_at ?? Number.NaN);
  return [
    `Report of ${counted(report.count, "run")}${rest ? `, without ${others}` : ""}, ${local(report.written)} `,
    isLongAgo(report, age) && badge("warning", `last load ${ago(age)} before`),
  ];
}

/** @param {Index} index */
export function showStatus(index) {
  if (report) return fill($("status"), ...ofReport(report));
  const { loaded_at, failures } = server.loads;
  const age = Date.now() - 1000 * (loaded_at ?? Number.NaN);
  const isOld = !server.loading && isLongAgo(index, age);
  const loaded = loaded_at ? `Last load ${age < 60_000 ? "just now" : `${ago(age)} ago`}` : "No load is recorded";
  const tone = server.problem || failures.length ? "error" : isOld ? "warning" : "good";
  const text = server.loading ? "Loading logs" : server.problem ? "Needs attention" : loaded;
  fill($("status"), el("i", { className: `dot ${tone}` }), isOld ? badge("warning", text) : text);
  const failure = !server.problem && failures.length > 0 && `A load failed. ${failures.join("\n")}`;
  const stale =
    isOld &&
    `Nothing has been loaded since ${local(new Date(Date.now() - age).toISOString())}, so newer logs are missing.`;
  $("status").title = stale || "";
  $("failures").textContent = failure || "";
}
