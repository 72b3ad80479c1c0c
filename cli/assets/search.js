// Which runs are listed, and in what order.
/** @import { Catalog } from "#catalog" */
import { FIELDS, hasError, NATURAL, tagsOf, typed } from "#catalog";

/** @type {Map<string, string>} */
const ALIASES = new Map([
  ["lr", "learning_rate"],
  ["batch_size", "effective_batch_size"],
  ["wd", "weight_decay"],
  ["name", "run"],
  ["step", "last_step"],
]);

/** @type {WeakMap<Catalog, Map<Run, string>>} */
const texts = new WeakMap();

/** Most changes, such as a tick or a zoom, leave the search as it was. @type {WeakMap<Catalog, {asked: string, found: ReturnType<typeof find>}>} */
const latest = new WeakMap();

/** Words, and filters such as `lr<1e-3`. Quotes keep spaces. @param {string} query */
function terms(query) {
  const found = query.toLowerCase().matchAll(/([^\s"<>=!]+)\s*([<>!=]=|[<>=])\s*("[^"]*"?|\S*)|"[^"]*"?|\S+/g);
  return [...found].map(([whole, key, operator, value]) => ({
    key,
    operator,
    whole: whole.replaceAll('"', ""),
    value: (value ?? "").replaceAll('"', ""),
  }));
}

/** All that a word can be found in. Numbers among the params are left to filters. @param {Catalog} catalog */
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
  found = new Map(catalog.index.runs.map((run, at) => [run, parts[at].join("\n").toLowerCase()]));
  texts.set(catalog, found);
  return found;
}

/** What a filter's key can mean, as functions of a run. @param {Catalog} catalog @param {string} key @returns {((run: Run) => Value | Value[])[]} */
function meanings(catalog, key) {
  if (key === "tag") return [(run) => [...run.tags.map(([name]) => name), ...tagsOf(run)]];
  if (key === "finding") return [(run) => run.findings.flat()];
  const params = [...catalog.params.keys()].filter((name) => `.${name.toLowerCase()}`.endsWith(`.${key}`));
  const ids = [key, ALIASES.get(key) ?? "", ...params.map((name) => `param:${name}`)];
  /** @param {Run} run */
  const tagged = (run) => run.tags.filter(([name]) => name.toLowerCase() === key).map(([, value]) => value);
  const columns = ids.flatMap((id) => catalog.column(id)?.value ?? []);
  return catalog.runs.some((run) => run.tags.length && tagged(run).length) ? [...columns, tagged] : columns;
}

/** @param {Value} value @param {string} operator @param {Value} wanted */
function holds(value, operator, wanted) {
  if (value == null) return false;
  const left = typed(value);
  if (typeof left !== "number" || typeof wanted !== "number") {
    return operator === "=" && String(value).toLowerCase() === String(wanted);
  }
  // A param that passed through a 32-bit float is still the number that was set.
  const isEqual = left === wanted || (!Number.isInteger(left) && Math.fround(left) === Math.fround(wanted));
  return isEqual ? operator.includes("=") : operator[0] === (left < wanted ? "<" : ">");
}

/** @param {Catalog} catalog @param {ReturnType<typeof terms>[0]} term @param {string[]} notes @returns {(run: Run) => boolean} */
function test(catalog, { whole, key, operator, value }, notes) {
  if (whole === "error") return hasError;
  const found = key ? meanings(catalog, key) : [];
  if (!found.length) {
    if (key) notes.push(`No run has a param, column, metric or tag “${key}”, so it is looked for as text.`);
    const text = textsOf(catalog);
    return (run) => !!text.get(run)?.includes(whole);
  }
  const wanted = typed(value);
  const comparison = operator.replace(/[!=]=/, "=");
  /** @param {Value | Value[]} each @returns {boolean} */
  const passes = (each) =>
    Array.isArray(each) ? each.some(passes) : value ? holds(each, comparison, wanted) : each != null;
  return (run) => found.some((meaning) => passes(meaning(run))) !== (!!value && operator === "!=");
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

/** @param {Catalog} catalog @param {State} state */
export async function search(catalog, state) {
  await catalog.fetchScores([state.sort, ...state.columns, ...terms(state.q).map((term) => term.key)]);
  const asked = JSON.stringify([state.q, state.sort, state.reverse, state.copies]);
  const before = latest.get(catalog);
  const found = before?.asked === asked ? before.found : find(catalog, state);
  latest.set(catalog, { asked, found });
  return found;
}

/** @param {Catalog} catalog @param {State} state */
function find(catalog, state) {
  /** @type {string[]} */
  const notes = [];
  const tests = terms(state.q).map((term) => test(catalog, term, notes));
  const matching = catalog.runs.filter((run) => tests.every((passes) => passes(run)));
  const originals = matching.filter((run) => !catalog.byId.has(run.duplicate_of ?? ""));
  const runs = state.copies ? matching : originals;
  const column = catalog.column(state.sort);
  return {
    runs: column ? sorted(runs, column, state.reverse) : runs,
    copies: matching.length - originals.length,
    notes,
  };
}
