// This import also declares the global `uPlot`.
type Plot = import("uplot");

/** A number of the warehouse. One that is not finite comes as text. */
type Logged = number | "NaN" | "Infinity" | "-Infinity";
type Value = string | number | boolean | null | undefined;
type Row = Record<string, Value>;
type Child = Node | string | false | null | undefined;

/** All that decides what the page shows. It is kept in the URL. */
interface State {
  view: string;
  /** The run whose own page is open. */
  run: string;
  q: string;
  sort: string;
  reverse: boolean;
  rows: number;
  copies: boolean;
  columns: string[];
  /** How many more of the params that differ the table shows. */
  params: number;
  /** The chosen runs. A place gives a colour, so a run that is dropped leaves its place empty. */
  runs: string[];
  /** Whether a person chose them. If not, they follow the search. */
  picked: boolean;
  hidden: string[];
  group: string;
  metrics: string;
  x: string;
  smooth: number;
  log: string[];
  trim: string[];
  wide: string[];
  zoom: string[];
  /** A sweep's metric, its params, the one on the scatter plot's x axis, and those whose scale the user switched. */
  measure: string;
  axes: string[];
  across: string;
  rescaled: string[];
  brush: string[];
}

/** Mirrors `Question` in warehouse/query/page.py. */
interface Question {
  runs?: string[];
  split?: string;
  metric?: string;
  axis?: string;
  low?: number;
  high?: number;
  buckets?: number;
  points?: number;
  measure?: string;
  listed?: string;
  by?: string;
}

interface Param {
  key: string;
  value: string;
  /** What it is compared by, if not by its value. Empty if it cannot be known to equal any other. */
  comparable: string | null;
  /** Positions in `Index.runs`. */
  runs: number[];
}

interface Run {
  run_id: string;
  run: string;
  path: string;
  state: string;
  error: string | null;
  duplicate_of: string | null;
  step_unit: string;
  points: number;
  last_step: number | null;
  max_steps: number | null;
  started_at: string | null;
  last_seen_at: string | null;
  tags: [key: string, value: string | null][];
  findings: [severity: string, kind: string][];
  main_metric: string | null;
  main_goal: string | null;
  main: Logged | null;
  doubts: number;
  /** How many faulty rows and cells its own files have. */
  rejected: number;
}

interface Index {
  runs: Run[];
  params: Param[];
  metrics: { name: string; goal: string | null }[];
  /** The keys of the params that are paths, names, times or seeds. */
  circumstances: string[];
  /** How many files are quarantined, in doubt, or have rows set aside. */
  faulty: number;
}

interface Named {
  run_id: string;
  split: string;
  metric: string;
}

type Summary = Named &
  Row & { points: number; non_finite: number; goal: string | null; score: Logged; best_step: number | null };

type Doubt = Row & { kind: string; path: string; message: string; fix: string };

type Finding = Named & Row & { kind: string; severity: string; step: number | null; message: string };

/** A part of a curve: one list for each column of its buckets, in any order. Single points need only `value`. */
type Curve = Named & { step: number[]; value: Logged[] } & {
  [column in "points" | "finite" | "mean" | "low" | "high" | `at_${string}`]?: (number | null)[] | null;
};

interface Answers {
  index: Index;
  summaries: Summary[];
  /** All of the summaries that a column of the table needs. */
  scores: Pick<Summary, "run_id" | "score">[];
  findings: Finding[];
  curves: Curve[];
  checkpoints: Row[];
  benchmarks: Row[];
  files: Row[];
  provenance: Row[];
  family: Row[];
  gauges: Row[];
  doubts: Doubt[];
  /** Each key as it was logged, with the metric that it became. */
  keys: { key: string; name: string }[];
  problems: Row[];
  rejects: Row[];
  measures: Measure[];
  ranked: Ranked[];
  sweep: Verdict;
}

type Embedded = Omit<Answers, "index" | "scores" | "sweep"> &
  Index & {
    sweeps: Verdict[];
    written: string;
    loaded_at: number | null;
    buckets: number;
    count: number;
    total: number;
    isPartial: boolean;
  };

interface Loads {
  /** When the latest successful load began, in seconds since 1970. */
  loaded_at: number | null;
  failures: string[];
}

/** A word, or a filter such as `lr<1e-3`. */
interface Term {
  text: string;
  key: string;
  operator: string;
  value: string;
}

/** What the search gives: the listed runs in order, how many copies match, and how it read the terms. */
interface Found {
  runs: Run[];
  copies: number;
  notes: string[];
}

/** An entry of a figure's legend. One with a dash is a line style. */
interface Key {
  name: string;
  colour: string;
  dash?: number[];
}

/** What a PNG shows. */
interface Figure {
  title: string;
  canvas: HTMLCanvasElement;
  keys: Key[];
  notes: string[];
}

/** A column of the table of runs, which can also be searched, sorted and grouped by. */
interface Column {
  id: string;
  title: string;
  value: (run: Run) => Value;
  text?: (run: Run) => string;
  /** Whether the best, or the most telling, value is the highest. */
  falling?: boolean;
  unit?: "time" | "seconds";
}

/** What has a colour and an entry in the legend: a run, or a group of runs. */
interface Series {
  key: string;
  name: string;
  colour: string;
  runs: Run[];
  isGroup: boolean;
  /** The short name of one of its runs. */
  nameOf: (run: Run) => string;
}

/** A point, a bucket of points, or a group's runs at one place. What is not known or not finite is NaN. */
interface Point {
  x: number;
  step: number;
  /** As logged at `step`, or a group's mean. */
  value: number;
  mean: number;
  /** What is drawn: the mean, smoothed. */
  y: number;
  low: number;
  high: number;
  /** How many points, or runs, it stands for, and how many of them are finite. */
  count: number;
  finite: number;
}

interface Line {
  series: Series;
  split: string;
  points: Point[];
  isSmoothed: boolean;
}

interface Mark {
  finding: Finding;
  name: string;
  x: number;
  y: number;
}

/** What one chart is asked to show. */
interface Wanted {
  metric: string;
  state: State;
  series: Series[];
  summaries: Summary[];
  findings: Finding[];
}

/** What one chart draws. */
interface Picture {
  lines: Line[];
  marks: Mark[];
  /** Each remark, with the names and colours of the runs that it is about. */
  notes: Map<string, Map<string, string>>;
  axis: string;
  /** The x axis's name, and what the runs' steps count. */
  label: string;
  unit: string;
  /** The first and last x of the curves, whatever the zoom. */
  extent: number[];
  isLog: boolean;
  from: number;
  to: number;
  /** The y axis goes no further than these. */
  floor: number;
  ceiling: number;
}

/** A metric or benchmark that runs can be ranked by. */
interface Measure {
  name: string;
  goal: string | null;
}

interface Ranked {
  run_id: string;
  name?: string;
  value: Logged;
}

interface Importance {
  name: string;
  share: number;
  p_value: number;
  varies_with: string[];
}

/** What `runlake sweep --json` prints, with only the best groups. */
interface Verdict {
  metric: string;
  by: string[];
  partly_known: string[];
  groups: (Row & { settings: Row; best_run: string } & Record<"mean" | "ci_low" | "ci_high", number | null>)[];
  total: number;
  verdict: string;
  importances: Importance[] | null;
}

/** Places values along an axis, each at a share from 0 to 1. */
interface Scale {
  share: (value: Value) => number;
  ticks: (count: number) => { share: number; label: string }[];
  /** The distinct values, by rising share. */
  levels: Value[];
  isLog: boolean;
  canBeLog: boolean;
}

/** Its lists run beside `Sweep.runs`. */
interface Axis {
  id: string;
  title: string;
  values: Value[];
  shares: Float64Array;
  scale: Scale;
}

/** The lowest and the highest value of each brush. */
type Brushes = Map<Axis, Value[]>;

interface Sweep {
  /** The listed runs that have the metric, the best first, and the fifth of the ranking that each is in. */
  runs: Run[];
  fifths: Uint8Array;
  /** The params, and last the metric. */
  axes: Axis[];
  metric: Axis;
  across: Axis;
  /** The ids of all columns that differ among the runs. */
  offered: string[];
}
