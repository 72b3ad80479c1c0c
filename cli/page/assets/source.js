// The page's data: inside the file for a report, or else from the server. Both answer the same questions.
import { $, button, copyable, el, fill, note } from "#dom";

const embedded = JSON.parse($("data").textContent);
/** @type {Embedded | null} */
export const report = embedded && { ...embedded, curves: await unpacked(embedded.curves) };
/** @type {Record<string, string>} */
const TEMPLATES = await unpacked(JSON.parse($("templates").textContent));
const ANSWERS_KEPT = 100;
const POLL_MS = 500;
const POLL_WHILE_LOADING_MS = 200;

/** @type {Map<string, Promise<unknown>>} */
const answers = new Map();

/** What the server said last. `version` changes with each commit, and when a run's state does. */
export const server = {
  version: "",
  loading: false,
  problem: "",
  loads: /** @type {Loads} */ ({ loaded_at: null, failures: [] }),
};

/** @param {string} encoded JSON in gzip and base64. */
function unpacked(encoded) {
  const text = atob(encoded);
  const packed = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

/** @param {string} path */
async function get(path) {
  const response = await fetch(`api/${path}`).catch(() => {
    throw new Error("The server does not answer. The page goes on when it is back.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * @template {keyof Answers} Name
 * @param {Name} name
 * @param {Question} question
 * @returns {Promise<Answers[Name]>}
 */
export function ask(name, question = {}) {
  const path = `${name}?q=${encodeURIComponent(JSON.stringify(question))}`;
  const answer = answers.get(path) ?? (report ? Promise.resolve(lookUp(report, name, question)) : get(path));
  // A failure may pass, so the same question is asked again the next time.
  answer.catch(() => answers.get(path) === answer && answers.delete(path));
  answers.delete(path);
  answers.set(path, answer);
  if (answers.size > ANSWERS_KEPT) answers.delete([...answers.keys()][0]);
  return answer;
}

/** @param {Embedded} data @param {keyof Answers} name @param {Question} question */
function lookUp(data, name, { runs, split, metric, measure }) {
  if (name === "index") return data;
  if (name === "ranked") return data.ranked.filter((row) => row.name === measure);
  const ids = new Set(runs);
  return /** @type {Named[]} */ (data[name === "scores" ? "summaries" : /** @type {"summaries"} */ (name)]).filter(
    (row) => (!runs || ids.has(row.run_id)) && (!split || row.split === split) && (!metric || row.metric === metric),
  );
}

/** Call `changed` now, and whenever the server has news. Call `polled` after each look. @param {() => Promise<void>} changed @param {() => void} polled */
export async function follow(changed, polled) {
  if (report) return changed();
  for (let isFirst = true; ; isFirst = false) {
    if (isFirst || !document.hidden) {
      const news = await get("version").catch((error) => ({ ...server, loading: false, problem: error.message }));
      const isOutdated = news.version !== server.version || news.problem !== server.problem;
      const isChanged = isOutdated || news.loading !== server.loading;
      if (isOutdated) answers.clear();
      Object.assign(server, news);
      if (isChanged) await changed();
      polled();
    }
    await new Promise((wake) => setTimeout(wake, server.loading ? POLL_WHILE_LOADING_MS : POLL_MS));
  }
}

/** A template, filled in as the server does it. @param {string} name @param {Question} question */
export function sql(name, { runs, split, metric, measure, low, high, buckets, points } = {}) {
  /** @param {string} text */
  const literal = (text) => `'${text.replaceAll("'", "''")}'`;
  const names = [split && `split = ${literal(split)}`, metric && `metric = ${literal(metric)}`];
  /** @type {Record<string, Value>} */
  const values = {
    runs: runs ? `run_id in (${runs.map(literal).join(", ") || "null"})` : "true",
    metrics: names.filter(Boolean).join(" and ") || "true",
    files: "true",
    measure: measure ? `name = ${literal(measure)}` : "true",
    low: low?.toExponential(),
    high: high?.toExponential(),
    buckets,
    points,
  };
  return TEMPLATES[name].replace(/\$(\w+)/g, (_, key) => String(values[key] ?? null));
}

/** A button that shows these queries. @param {string} of @param {() => string[]} queries */
export function sqlButton(of, queries) {
  const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("sql"));
  function show() {
    const close = button("close", "Close", () => dialog.close());
    const advice = note("Run it with ", el("code", {}, "runlake sql -f FILE"), ", or in any client of the warehouse.");
    fill(
      dialog,
      el("div", { className: "title" }, el("h2", {}, `SQL of ${of}`), close),
      advice,
      ...queries().map((query, at) => copyable(`sql-${at}`, query)),
    );
    dialog.showModal();
  }
  return button(`sql-${of}`, "SQL", show, { className: "quiet", ariaLabel: `SQL of ${of}` });
}
