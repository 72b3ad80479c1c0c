// Which columns the list of runs has.
/** @import { Catalog } from "#catalog" */
import { FIELDS, HYPERPARAMETERS } from "#catalog";

const SETTINGS_AT_FIRST = 8;
const USUAL = ["main", "final_loss", "best_eval_loss", "last_step", ...HYPERPARAMETERS];
const USUAL_AFTER_PARAMS = ["model", "runtime_s", "last_seen_at"];

const SAME_AS = new Map([
  ["final_loss", "train/loss"],
  ["best_eval_loss", "eval/loss"],
]);

/** The params that the runs set differently, without those that a field repeats, as `learning_rate` does `lr`. @param {Catalog} catalog @param {Run[]} runs */
export function differingParams(catalog, runs) {
  const fields = [...HYPERPARAMETERS, "model"].flatMap((id) => FIELDS.get(id) ?? []);
  /** @param {string} id */
  function isNew(id) {
    const param = catalog.column(id);
    return !fields.some((field) =>
      runs.every((run) => param?.value(run) == null || param.value(run) === field.value(run)),
    );
  }
  const [settings, others] = catalog.swept(runs).map((keys) => keys.map((key) => `param:${key}`).filter(isNew));
  return { settings, others };
}

/** The table's: those asked for, the usual ones that have a value, and the params that differ. @param {Catalog} catalog @param {State} state @param {Run[]} runs */
function tableIds(catalog, state, runs) {
  /** @param {string} id */
  const isWorthIt = (id) =>
    ![state.sort, ...state.columns].includes(SAME_AS.get(id) ?? "-") &&
    runs.some((run) => FIELDS.get(id)?.value(run) != null);
  const { settings, others } = differingParams(catalog, runs);
  const params = [...settings, ...others];
  const count = Math.min(settings.length, SETTINGS_AT_FIRST) + state.params;
  const usual = [...USUAL.filter(isWorthIt), ...params.slice(0, count), ...USUAL_AFTER_PARAMS.filter(isWorthIt)];
  const sorted = [...usual, ...state.columns].includes(state.sort) ? [] : [state.sort];
  // A narrow window has room for about one column beside the names.
  const ids = [
    ...(innerWidth <= 800 ? [state.sort] : []),
    "state",
    "tags",
    "findings",
    ...sorted,
    ...state.columns,
    ...usual,
  ];
  return { ids, hidden: params.filter((id) => !ids.includes(id)).length };
}

/** The columns beside the names, and how many params that differ are not among them. @param {Catalog} catalog @param {State} state @param {Run[]} runs */
export function columnsOf(catalog, state, runs) {
  const isTable = state.view === "table";
  const { ids, hidden } = isTable
    ? tableIds(catalog, state, runs)
    : { ids: [["", "run", "state"].includes(state.sort) ? "main" : state.sort], hidden: 0 };
  const ranked = runs.filter((run) => run.main_metric);
  const isMixed = ranked.some((run) => run.main_metric !== ranked[0].main_metric);
  const falling = ranked[0]?.main_goal !== "min";
  const units = new Set(runs.filter((run) => run.last_step != null).map((run) => run.step_unit));
  const [unit] = units.size === 1 ? units : ["step"];
  const columns = [...new Set(ids.flatMap((id) => (id === "main" && isMixed && isTable ? [id, "main_metric"] : id)))]
    .flatMap((id) => (id === "run" ? [] : (catalog.column(id) ?? [])))
    .map((column) =>
      column.id === "main"
        ? { ...column, falling, title: (!isMixed && ranked[0]?.main_metric) || column.title }
        : column,
    )
    .map((column) => (column.id === "last_step" ? { ...column, title: `Last ${unit}` } : column));
  return { columns, hidden, isMixed };
}
