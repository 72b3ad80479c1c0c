// Which runs are listed, and in what order.
/** @import { Catalog } from "#catalog" */
import { FIELDS, hasError, NATURAL, tagsOf, typed } from "#catalog";
import { filter } from "#filters";
import { parse, spelled } from "#terms";

/** @type {WeakMap<Catalog, string[]>} */
const texts = new WeakMap();

/** Most changes, such as a tick or a zoom, leave the search as it was. @type {WeakMap<Catalog, {asked: string, found: Found}>} */
const latest = new WeakMap();

/** What tells each run of the index apart. Numbers among the params are left to filters. @param {Catalog} catalog */
function textsOf(catalog) {
  let found = texts.get(catalog);
  if (found) return found;
  const parts = catalog.index.runs.map((run) => [
    ...["run", "state", "model", "format", "optimizer"].map((id) => FIELDS.get(id)?.value(run)),
    ...[run.error, ...tagsOf(run), ...run.findings.flat()],
  ]);
  for (const { value, runs } of catalog.varying.flatMap((key) => catalog.params.get(key) ?? [])) {
    if (typed(value) === value) for (const at of runs) parts[at].push(value);
  }
  found = parts.map((each) => each.join("\n").toLowerCase());
  texts.set(catalog, found);
  return found;
}

/** The runs that have a word. What runs share comes second, or a default such as `linear` would match them all. @param {Catalog} catalog @param {string} word */
function runsWith(catalog, word) {
  const [{ index }, own, pattern] = [catalog, textsOf(catalog), spelled(word)];
  const named = index.runs.filter((_, at) => pattern.test(own[at]));
  if (named.length) return new Set(named);
  const params = index.params.filter(({ key, value }) =>
    pattern.test(`${key}\n${typed(value) === value ? value : ""}`.toLowerCase()),
  );
  return new Set([
    ...index.runs.filter((run) => pattern.test(`${run.path}\n${run.run_id}`.toLowerCase())),
    ...params.flatMap((param) => param.runs.map((at) => index.runs[at])),
  ]);
}

/** @param {Catalog} catalog @param {Term} term @param {Term | undefined} before @param {string[]} notes @returns {Promise<(run: Run) => boolean>} */
async function test(catalog, term, before, notes) {
  const { text, key } = term;
  if (text === "error") return hasError;
  if (text === "doubt") return (run) => run.doubts > 0;
  const passes = key && (await filter(catalog, term, notes));
  if (passes) return passes;
  const runs = runsWith(catalog, text);
  if (key) notes.push(`No run has a param, column, metric or tag “${key}”, so “${text}” is looked for as text.`);
  else if (before?.operator === "=" && typed(text) !== text)
    notes.push(`“${text}” is looked for as text. For either value, write ${before.text} or ${before.key}=${text}.`);
  else if (text === "not" || (!runs.size && /[<>=!:~()*]/.test(text)))
    notes.push(`“${text}” is looked for as text. A filter is a key, one of = != < <= > >=, and a value.`);
  else if (!runs.size) notes.push(`No run has “${text}”.`);
  return (run) => runs.has(run);
}

/** Best first. What is missing or not finite comes last in either direction. @param {Run[]} runs @param {Column} column @param {boolean} reverse */
function sorted(runs, column, reverse) {
  const sign = !!column.falling === reverse ? 1 : -1;
  const keyed = runs.map((run) => {
    const value = column.value(run);
    const rank = value == null ? 3 : typeof value === "number" ? 0 : /^(NaN|-?Infinity)$/.test(`${value}`) ? 2 : 1;
    return { run, value, rank };
  });
  keyed.sort((a, b) => {
    if (a.rank !== b.rank || a.value === b.value) return a.rank - b.rank;
    return sign * (a.rank ? NATURAL(`${a.value}`, `${b.value}`) : Number(a.value) - Number(b.value));
  });
  return keyed.map(({ run }) => run);
}

/** Values of different metrics or goals are never compared. The largest group of runs comes first. @param {Run[]} runs @param {Column} column @param {boolean} reverse */
function byMainMetric(runs, column, reverse) {
  const boards = Map.groupBy(runs, (run) =>
    typeof run.main === "number" ? `${run.main_metric} ${run.main_goal}` : "",
  );
  return [...boards]
    .sort(([a, first], [b, second]) => +!a - +!b || second.length - first.length || NATURAL(a, b))
    .flatMap(([, board]) => sorted(board, { ...column, falling: board[0].main_goal !== "min" }, reverse));
}

/** @param {Catalog} catalog @param {State} state */
export async function search(catalog, state) {
  await catalog.fetchScores([state.sort, ...state.columns]);
  const asked = JSON.stringify([state.q, state.sort, state.reverse, state.copies]);
  const before = latest.get(catalog);
  const found = before?.asked === asked ? before.found : await find(catalog, state);
  latest.set(catalog, { asked, found });
  return found;
}

/** @param {Catalog} catalog @param {State} state @returns {Promise<Found>} */
async function find(catalog, state) {
  /** @type {string[]} */
  const notes = [];
  const alternatives = await Promise.all(
    parse(state.q).map((terms) => Promise.all(terms.map((term, at) => test(catalog, term, terms[at - 1], notes)))),
  );
  const matching = catalog.runs.filter(
    (run) => !alternatives.length || alternatives.some((tests) => tests.every((passes) => passes(run))),
  );
  const originals = matching.filter((run) => !catalog.byId.has(run.duplicate_of ?? ""));
  const runs = state.copies ? matching : originals;
  const column = catalog.column(state.sort);
  return {
    runs: column ? (column.id === "main" ? byMainMetric : sorted)(runs, column, state.reverse) : runs,
    copies: matching.length - originals.length,
    notes: [...new Set(notes)],
  };
}
