// What a term such as `lr<1e-3` means, and which runs it holds for.
/** @import { Catalog } from "#catalog" */
import { cellText, FIELDS, tagsOf, typed } from "#catalog";
import { moment } from "#format";
import { ask } from "#source";
import { period, quantity } from "#terms";

/** @param {string} text */
export const snake = (text) => text.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "_");

const ALIASES = new Map([
  ...[...FIELDS.values()].map(({ id, title }) => /** @type {const} */ ([snake(title), id])),
  ["lr", "learning_rate"],
  ["wd", "weight_decay"],
  ["name", "run"],
  ["step", "last_step"],
  ["steps", "last_step"],
  ["date", "last_seen_at"],
]);

/** The metrics that were logged under a key, or else the one that it most likely names. That one comes first. @param {Catalog} catalog @param {string} key */
async function metricsOf(catalog, key) {
  const logged = (await ask("keys")).filter((row) => snake(row.key) === snake(key)).map((row) => row.name);
  const [, prefix = "", metric] = /^(?:(val|valid|validation|dev|eval|test|train)_)?(.*)$/.exec(snake(key)) ?? [];
  const splits = !prefix ? ["eval", "test", "train", "summary"] : prefix[0] === "t" ? [prefix] : ["eval"];
  const named = splits.map((split) => `${split}/${metric}`).filter((name) => catalog.goals.has(name));
  if (!logged.length) return named.slice(0, 1);
  return [...new Set([...named.filter((name) => logged.includes(name)), ...logged])];
}

/**
 * The columns that a key can mean, in tiers. A run is judged by the first tier in which it has a value, so its own
 * `lr` hides its `backbone.lr`.
 * @param {Catalog} catalog @param {string} key @param {boolean} wantsNumber @param {string[]} notes
 */
async function meanings(catalog, key, wantsNumber, notes) {
  /** @param {string[]} ids */
  const columns = (ids) => [...new Set(ids)].flatMap((id) => catalog.column(id) ?? []);
  /** @param {(name: string) => boolean} test */
  const params = (test) => [...catalog.params.keys()].filter(test).map((name) => `param:${name}`);
  const metric = key.replace(/^(best|last) (?=\w+\/)/, "");
  await catalog.fetchScores([metric]);
  const own = columns([metric, ALIASES.get(snake(key)) ?? "", ...params((name) => snake(name) === snake(key))]);
  /** @param {Run} run */
  const tag = (run) => run.tags.find(([name]) => name.toLowerCase() === key);
  if (catalog.runs.some((run) => run.tags.length && tag(run)))
    own.push({ id: "tag", title: key, value: (run) => tag(run) && (tag(run)?.[1] ?? "") });
  /** The table's "Last step" is "Last epoch" for runs that count epochs. @param {Run} run */
  const reached = (run) => (`last_${run.step_unit}` === snake(key) ? run.last_step : null);
  const nested = columns(
    params((name) => /[./]/.test(name.at(-key.length - 1) ?? "") && name.toLowerCase().endsWith(key)),
  );
  if (!own.length && catalog.runs.some((run) => reached(run) != null))
    own.push({ id: "last_step", title: key, value: reached });
  const tiers = [own, nested].filter((tier) => tier.length);
  /** @param {Column} column */
  const hasNumbers = (column) => catalog.runs.some((run) => /^-?\.?\d/.test(`${column.value(run)}`));
  // A param `loss` that names a function must not hide the metric.
  if (tiers.length && (!wantsNumber || tiers.flat().some(hasNumbers))) return tiers;
  const names = await metricsOf(catalog, key);
  await catalog.fetchScores(names);
  if (!names.length) return tiers;
  const metrics = columns(names);
  notes.push(
    `“${key}” is read as ${metrics.map(({ title }) => title[0].toLowerCase() + title.slice(1)).join(", or else ")}.`,
  );
  return metrics.map((column) => [column]);
}

/** @param {Value} text */
const bare = (text) => `${text}`.toLowerCase().replace(/"|(?<!\d)[-_ ]|[-_ ](?!\d)/g, "");

/** Make a function that says if a column's value is below (-1), at (0) or above (1) a text, or else NaN. @param {Column} column @param {string} text */
function comparer(column, text) {
  const range = column.unit === "time" || !/^\d+$/.test(text) ? period(text) : undefined;
  const wanted = column.unit === "time" ? Number.NaN : quantity(text, column.unit === "seconds");
  /** @param {Value} value */
  function compare(value) {
    if (range) {
      const time = moment(value);
      return time < range[0] ? -1 : time >= range[1] ? 1 : time - time;
    }
    const number = typeof value === "number" ? value : quantity(`${value}`.toLowerCase());
    // A param that passed through a 32-bit float is still the number that was set.
    const isEqual = number === wanted || (!Number.isInteger(number) && Math.fround(number) === Math.fround(wanted));
    return isEqual ? 0 : Math.sign(number - wanted);
  }
  return range || !Number.isNaN(wanted) ? compare : undefined;
}

/** @param {Column} column @param {Term} term @returns {(run: Run) => boolean} */
function holds(column, { operator, value }) {
  const compare = comparer(column, value);
  if (!value) return () => true;
  if (operator === "=" || operator === "!=") {
    const spelling = typeof typed(value) === "string" && bare(value);
    // The table rounds, and what it shows is found too.
    return (run) =>
      compare?.(column.value(run)) === 0 ||
      cellText(column, run).toLowerCase() === value ||
      (!!spelling && typeof column.value(run) !== "number" && bare(column.value(run)) === spelling);
  }
  const signs = [operator[0] === "<" ? -1 : 1, ...(operator[1] ? [0] : [])];
  return (run) => !!compare && signs.includes(compare(column.value(run)));
}

/** Say why a filter cannot be applied, if it cannot. @param {Catalog} catalog @param {Column[]} columns @param {Term} term */
function fault(catalog, columns, { key, operator, value }) {
  if (!value) return "";
  const isOrdering = operator !== "=" && operator !== "!=";
  /** @param {(value: Value, column: Column) => boolean} test */
  const some = (test) =>
    columns.some((column) => catalog.runs.some((run) => column.value(run) != null && test(column.value(run), column)));
  if (some((own, column) => !Number.isNaN(comparer(column, value)?.(own) ?? Number.NaN)) || !some(() => true))
    return "";
  if (columns.every((column) => column.unit === "time")) return "it needs a date, such as 2026-03-01 or today";
  if (!some((own) => typeof own !== "number"))
    return value === "nan" ? "" : "it needs a number, such as 1e-3, 20k or 1h";
  return isOrdering ? `“${key}” and “${value}” are not both numbers or dates` : "";
}

/** The test of a filter, or nothing if no run has its key. @param {Catalog} catalog @param {Term} term @param {string[]} notes @returns {Promise<((run: Run) => boolean) | undefined>} */
export async function filter(catalog, term, notes) {
  const { key, operator, value } = term;
  const isNegated = !!value && operator === "!=";
  /** @param {string} reason */
  function refuse(reason) {
    notes.push(`“${term.text}” is not understood: ${reason}.`);
    return () => false;
  }
  if (key === "tag" || key === "finding") {
    if (/[<>]/.test(operator)) return refuse(`a ${key} takes = or !=`);
    /** @param {Run} run */
    const names = (run) => (key === "tag" ? [...run.tags.map(([name]) => name), ...tagsOf(run)] : run.findings.flat());
    return (run) => names(run).some((name) => !value || bare(name) === bare(value)) !== isNegated;
  }
  const tiers = await meanings(catalog, key, !Number.isNaN(quantity(value)), notes);
  if (!tiers.length) return undefined;
  const reason = fault(catalog, tiers.flat(), term);
  if (reason) return refuse(reason);
  const tests = new Map(tiers.flat().map((column) => [column, holds(column, term)]));
  return (run) => {
    const tier = tiers.find((columns) => columns.some((column) => column.value(run) != null));
    return !!tier && tier.some((column) => column.value(run) != null && tests.get(column)?.(run)) !== isNegated;
  };
}
