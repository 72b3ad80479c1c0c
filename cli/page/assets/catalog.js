// The runs with their params, and the columns that can be made of them.
import { duration, local, shown } from "#format";
import { ask } from "#source";

export const NATURAL = new Intl.Collator("en", { numeric: true }).compare;
export const HYPERPARAMETERS = [
  "learning_rate",
  "effective_batch_size",
  "optimizer",
  "weight_decay",
  "seed",
  "devices",
];

/** @param {Run} run */
export const hasError = (run) => run.state === "failed" || run.findings.some(([severity]) => severity === "error");

/** @param {Run} run */
export const tagsOf = (run) => run.tags.map(([key, value]) => (value === null ? key : `${key}=${value}`));

/** Why the run's numbers may not be the whole truth. @param {Run} run */
export const readingFlaws = (run) => [
  ...(run.doubts ? ["doubt"] : []),
  ...(run.rejected ? [`${shown(run.rejected)} set aside`] : []),
];

/** The number that a param or a filter spells, or else the value itself. @param {Value} value */
export function typed(value) {
  const isNumber = typeof value === "string" && /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?$/i.test(value);
  return isNumber && !/\d{16}/.test(value.split(".")[0]) ? Number(value) : value;
}

/** @param {Column} column @param {Run} run */
export const cellText = (column, run) => column.text?.(run) ?? shown(column.value(run));

/** How many different values these are, by the warehouse's own comparison. @param {(Param | undefined)[]} params */
export const countValues = (params) =>
  new Set(
    params.flatMap((param, at) => (!param ? [] : param.comparable === "" ? at : (param.comparable ?? param.value))),
  ).size;

/** @param {string} id @param {string} title @param {{falling?: boolean, unit?: Column["unit"], format?: (value: never) => string}} more @returns {[string, Column]} */
function field(id, title, { falling, unit, format = unit && { time: local, seconds: duration }[unit] } = {}) {
  /** @param {Run} run */
  const value = (run) => /** @type {Row} */ (/** @type {unknown} */ (run))[id];
  /** @param {Run} run */
  const text = (run) => (value(run) == null ? "" : (format?.(/** @type {never} */ (value(run))) ?? ""));
  return [id, { id, title, value, falling, unit, text: format && text }];
}

/** These have their own look in the table, which cannot be sorted by them. @type {Column[]} */
const LISTS = [
  { id: "tags", title: "Tags", value: (run) => tagsOf(run).join(", ") },
  {
    id: "findings",
    title: "Findings",
    value: (run) => [...run.findings.map(([, kind]) => kind), ...readingFlaws(run)].join(", "),
  },
];

/** The columns of `runs` and `hyperparameters`. */
export const FIELDS = new Map([
  field("run", "Run"),
  field("state", "State"),
  field("main", "Main metric"),
  field("main_metric", "Ranked by"),
  field("final_loss", "Final loss"),
  field("best_eval_loss", "Best eval loss"),
  field("last_step", "Last step", { falling: true }),
  field("max_steps", "Planned steps", { falling: true }),
  field("learning_rate", "Learning rate"),
  field("effective_batch_size", "Batch size"),
  field("optimizer", "Optimizer"),
  field("weight_decay", "Weight decay"),
  field("seed", "Seed", { format: String }),
  field("devices", "Devices"),
  field("config_id", "Config"),
  field("model", "Model"),
  field("tokens", "Tokens", { falling: true }),
  field("runtime_s", "Runtime", { unit: "seconds" }),
  field("started_at", "Started", { falling: true, unit: "time" }),
  field("last_seen_at", "Last logged", { falling: true, unit: "time" }),
  field("eta", "ETA", { unit: "time" }),
  field("points", "Points", { falling: true }),
  field("format", "Format"),
  field("run_id", "Id"),
]);

/** @param {Run} run */
const urgency = (run) =>
  hasError(run) ? 0 : run.state === "running" ? 1 : run.state === "stalled" ? 2 : run.points ? 3 : 4;

/** Live runs go by their start, or they would swap places with each load. @param {Run} run */
const recency = (run) => (run.state === "running" ? run.started_at : run.last_seen_at)?.slice(0, 16) ?? "";

export class Catalog {
  /** @param {Index} index */
  constructor(index) {
    this.index = index;
    this.byId = new Map(index.runs.map((run) => [run.run_id, run]));
    this.goals = new Map(index.metrics.map(({ name, goal }) => [name, goal]));
    /** The values of each param. */
    this.params = Map.groupBy(index.params, (param) => param.key);
    /** The keys of the params that tell runs apart. */
    this.varying = [...this.params]
      .filter(
        ([, values]) =>
          countValues(values) > 1 || values.reduce((sum, { runs }) => sum + runs.length, 0) < index.runs.length,
      )
      .map(([key]) => key);
    /** @type {Map<string, Map<Run, string>>} */
    this.paramColumns = new Map();
    /** @type {Map<string, Map<string, Logged>>} */
    this.scores = new Map();
    /** What needs attention first: errors, then live runs, then the most recent. */
    this.runs = index.runs
      .map((run) => ({ run, rank: urgency(run), time: recency(run) }))
      .sort((a, b) => a.rank - b.rank || +(a.time < b.time) - +(a.time > b.time) || NATURAL(a.run.run, b.run.run))
      .map(({ run }) => run);
  }

  /** Each run's value of a param. @param {string} key */
  param(key) {
    let column = this.paramColumns.get(key);
    if (!column) {
      column = new Map();
      for (const { value, runs } of this.params.get(key) ?? []) {
        for (const at of runs) column.set(this.index.runs[at], value);
      }
      this.paramColumns.set(key, column);
    }
    return column;
  }

  /** The params that any of these runs has, each with a value or a gap for every run. @param {Run[]} runs */
  paramsOf(runs) {
    const places = new Map(runs.map((run, at) => [this.index.runs.indexOf(run), at]));
    /** @type {Map<string, (Param | undefined)[]>} */
    const found = new Map();
    for (const param of this.index.params) {
      for (const position of param.runs) {
        const at = places.get(position);
        if (at === undefined) continue;
        const values = found.get(param.key) ?? runs.map(() => /** @type {Param | undefined} */ (undefined));
        values[at] = param;
        found.set(param.key, values);
      }
    }
    return found;
  }

  /** The keys of the params that differ among these runs: the settings that most have, and then paths, names and those that many lack. @param {Run[]} runs */
  swept(runs) {
    const [wanted, circumstances] = [new Set(runs), new Set(this.index.circumstances)];
    const isWanted = this.index.runs.map((run) => wanted.has(run));
    /** @type {[string[], string[]]} */
    const [settings, others] = [[], []];
    for (const key of this.varying) {
      const used = this.params.get(key)?.filter((param) => param.runs.some((at) => isWanted[at])) ?? [];
      const count = used.reduce((sum, param) => sum + param.runs.filter((at) => isWanted[at]).length, 0);
      const differs = countValues(used) > 1;
      if (differs && count > runs.length / 2 && !circumstances.has(key)) settings.push(key);
      else if (differs || (count && count < runs.length)) others.push(key);
    }
    return [settings, others];
  }

  /** Fetch the values of those of these columns that are metrics. @param {string[]} ids */
  async fetchScores(ids) {
    for (const name of ids.filter((id) => this.goals.has(id) && !this.scores.has(id))) {
      const rows = await ask("scores", splitAndMetric(name));
      this.scores.set(name, new Map(rows.map((row) => [row.run_id, row.score])));
    }
  }

  /** A field, a metric as `eval/loss`, or `param:KEY`. @param {string} id @returns {Column | undefined} */
  column(id) {
    if (id.startsWith("param:")) {
      const values = this.param(id.slice(6));
      return { id, title: id.slice(6), value: (run) => typed(values.get(run)), text: (run) => values.get(run) ?? "" };
    }
    if (!this.goals.has(id)) return FIELDS.get(id) ?? LISTS.find((list) => list.id === id);
    const goal = this.goals.get(id);
    const title = `${goal && !id.startsWith("train/") ? "Best" : "Last"} ${id}`;
    return { id, title, value: (run) => this.scores.get(id)?.get(run.run_id), falling: goal !== "min" };
  }
}

/** @param {string} name */
export function splitAndMetric(name) {
  const [split, ...metric] = name.split("/");
  return { split, metric: metric.join("/") };
}
