"""How `runs`, `show` and `compare` look in a terminal of 80 columns or more."""

import math
import os
import sys
from collections.abc import Mapping, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from runlake.cli.output.terminal import cell, counted, shown_status
from runlake.warehouse.query.overview import Record

NARROW_CURVE, WIDE_CURVE = 12, 15

_SEVERITY_STYLES = {"error": "bold red", "warning": "yellow", "info": "dim"}
_STATUS_MEANINGS = {"unknown": "unknown: no planned length and no end", "incomplete": "incomplete: not at its end yet"}
_CHECKPOINTS_SHOWN = 12
_CHILDREN_SHOWN = 12
_METRICS_SHOWN = 40
_PARAMS_SHOWN = 150
_VALUE_WIDTH = 120
_COMPARED_WIDTH = 16


def sparkline(values: Sequence[float]) -> str:
    """Draw the values as a row of bars scaled to their range, with `!` for a value that is not finite."""
    bars = "▁▂▃▄▅▆▇█" if sys.stdout.encoding.lower().startswith("utf") else "_.-~=+*#"
    finite = [value / 2 for value in values if math.isfinite(value)]
    low, span = min(finite, default=0), max(finite, default=0) - min(finite, default=0)
    return "".join(
        "!" if not math.isfinite(value) else bars[round((value / 2 - low) / span * 7) if span else 3]
        for value in values
    )


def print_leaderboard(board: Sequence[Record], curves: Mapping[str, Sequence[float]], drawn: str) -> None:
    """Print a table of ranked runs. `curves` has the downsampled curve of the metric `drawn` for each run id."""
    console, sorted_by = Console(), board[0]["sorted_by"]
    table, shown = _table(run="fold", status="left", last_step="right"), ["run", "status", "last_step"]
    if sorted_by not in shown:
        table.add_column(Text(_clipped(cell(sorted_by), 60)), justify="right", max_width=20, overflow="fold")
        shown.append("value")
    if curves:
        table.add_column("curve" if drawn == sorted_by else drawn, no_wrap=True)
    table.add_column("findings", justify="right", no_wrap=True)
    for run in board:
        cells = run | {"status": shown_status(_status(run), run["points"])}
        table.add_row(
            *(_text(cells[name]) for name in shown),
            *([Text(sparkline(curves.get(run["run_id"], ())), "cyan")] if curves else []),
            _text(run["findings"] or None, "yellow"),
        )
    console.print(table)


def print_run(run: Record, curves: Mapping[tuple[str, str], Sequence[float]], everything: bool) -> None:
    console = Console()
    console.print(_text(run["run"], "bold"))
    console.print(_pairs(_overview(run)))
    if known := [(name, value) for name, value in run["provenance"].items() if value and "parent" not in name]:
        _heading(console, "Provenance")
        console.print(_pairs(known))
    if len(run["lineage"]) > 1:
        _heading(console, "Lineage")
        console.print(_pairs(_lineage(run["lineage"])))
    if run["tags"]:
        _heading(console, "Tags")
        console.print(_pairs([(tag["key"], tag["value"]) for tag in run["tags"]]))
    if run["findings"]:
        _heading(console, "Findings")
    for finding in run["findings"]:
        console.print(Text(f"{finding['severity']}: {finding['kind']}", _SEVERITY_STYLES[finding["severity"]]))
        console.print(Padding(_text(finding["message"]), (0, 0, 0, 2), expand=False))
    if run["doubts"]:
        _heading(console, "Doubts (`runlake review` fixes or accepts them)")
    for doubt in run["doubts"]:
        console.print(_text(f"{doubt['kind']}: {doubt['path']}", "yellow"))
        console.print(Padding(_text(doubt["message"]), (0, 0, 0, 2), expand=False))
    if run["metrics"]:
        table = _table(metric="fold", curve="left", last="right", best="right", at_step="right")
        metrics = run["metrics"] if everything else _most_relevant(run["metrics"])
        for row in metrics:
            curve = curves.get((row["split"], row["metric"]), ()) if row["points"] > 1 else ()
            numbers = (_text(row[name]) for name in ("last_value", "best_value", "best_step"))
            table.add_row(_text(f"{row['split']}/{row['metric']}"), Text(sparkline(curve), "cyan"), *numbers)
        console.print("", table)
        _print_rest(console, len(run["metrics"]) - len(metrics))
    if run["system_metrics"]:
        table = _table(machine="fold", device="fold", mean="right", peak="right")
        gauges = run["system_metrics"] if everything else run["system_metrics"][:_METRICS_SHOWN]
        for row in gauges:
            device = " ".join(str(part) for part in (row["node"], row["device"]) if part is not None)
            table.add_row(*map(_text, (row["metric"], device, round(row["mean"], 1), round(row["peak"], 1))))
        console.print("", table)
        _print_rest(console, len(run["system_metrics"]) - len(gauges))
    if run["checkpoints"]:
        _heading(console, "Checkpoints")
        console.print(_pairs(_checkpoints(run["checkpoints"])))
    if run["benchmarks"]:
        scores = run["benchmarks"] if everything else run["benchmarks"][-_METRICS_SHOWN:]
        table = _table(task="fold", metric="fold", step="right", value="right", stderr="right")
        for row in scores:
            metric = row["metric"] if row["filter"] == "none" else f"{row['metric']},{row['filter']}"
            notes = filter(None, (row["model_revision"], "partial" if row["partial"] else None))
            task = " ".join([row["task"], *(f"({note})" for note in notes)])
            table.add_row(*map(_text, (task, metric, row["step"], row["value"], row["stderr"])))
        console.print("", table)
        _print_rest(console, len(run["benchmarks"]) - len(scores))
    if known := [(name, value) for name, value in run["hyperparameters"].items() if value is not None]:
        _heading(console, "Hyperparameters")
        console.print(_pairs(known))
    if run["params"]:
        _heading(console, "Params")
        params = run["params"] if everything else run["params"][:_PARAMS_SHOWN]
        console.print(_pairs([(param["key"], param["value"]) for param in params]))
        _print_rest(console, len(run["params"]) - len(params))


def print_comparison(comparison: Record) -> None:
    console, runs = Console(), comparison["runs"]
    lines = [("status", list(map(_status, runs)))]
    lines += [(name, [run[name] for run in runs]) for name in ("last_step", "final_loss")]
    standard = comparison["hyperparameters"]
    settings = [(name, [each[name] for each in standard]) for name in standard[0] if name != "config_id"]
    settings = [(name, values) for name, values in settings if len(set(values)) > 1]
    shown = {name: list(map(cell, values)) for name, values in settings}
    params = [row for row in comparison["params"] if shown.get(row["key"]) != list(map(cell, row["values"]))]
    runs_per_table = max(2, console.width // _COMPARED_WIDTH - 1)
    for start in range(0, len(runs), runs_per_table):
        part = slice(start, start + runs_per_table)
        table = _table()
        for heading in ("", *(run["run"] for run in runs[part])):
            table.add_column(_text(heading), overflow="fold")
        for name, values in lines:
            table.add_row(name, *map(_text, values[part]))
        for row in comparison["metrics"]:
            table.add_row(_text(f"best {row['split']}/{row['metric']}"), *_ranked(row)[part])
        for row in comparison["benchmarks"]:
            table.add_row(_text(row["name"]), *_ranked(row)[part])
        table.add_section()
        for name, values in settings:
            table.add_row(name, *map(_text, values[part]))
        table.add_section()
        for row in params:
            table.add_row(_text(row["key"]), *map(_text, _from_first_difference(row["values"])[part]))
        console.print(table, "")
    console.print(Text("* the best of these runs" + ("" if comparison["params"] else ". No params differ."), "dim"))


def _from_first_difference(values: Sequence[str | None]) -> list[str]:
    """Shorten one param's values for `compare`.

    Long values lose their common prefix, so the difference stays visible.
    """
    known = [cell(value) for value in values if value is not None]
    shared = len(os.path.commonprefix(known)) if len(set(known)) > 1 else 0  # noqa: RUF071
    start = shared - _VALUE_WIDTH // 4 if shared > _VALUE_WIDTH // 2 and max(map(len, known)) > _VALUE_WIDTH else 0
    texts = [f"...{cell(value)[start:]}" if start and value is not None else cell(value) for value in values]
    return [_clipped(text, _VALUE_WIDTH) for text in texts]


def _most_relevant(metrics: Sequence[Record]) -> list[Record]:
    """Choose the metrics that `show` lists by default: first those with a goal, then those with short names.

    Metrics for single layers or classes tend to have long names.
    """
    ranked = sorted(range(len(metrics)), key=lambda at: (not metrics[at]["goal"], len(metrics[at]["metric"])))
    return [metrics[at] for at in sorted(ranked[:_METRICS_SHOWN])]


def _print_rest(console: Console, hidden: int) -> None:
    if hidden:
        console.print(Text(f"and {hidden:,} more: see --all", "dim"))


def _ranked(row: Record) -> list[Text]:
    known = [value for value in row["best_values"] if value is not None and math.isfinite(value)]
    best = (min if row["goal"] == "min" else max)(known) if len(known) > 1 and row["goal"] else math.nan
    return [Text(f"{cell(value)} *", "bold green") if value == best else _text(value) for value in row["best_values"]]


def _status(run: Record) -> str:
    """Return the word to show for a run: its `state`, or for a stopped run its `status`, which says more."""
    return str(run["status"] if run["state"] == "stopped" else run["state"])


def _overview(run: Record) -> list[tuple[str, object]]:
    unit = run["step_unit"]
    reached = "" if run["last_step"] is None else f", {unit} {run['last_step']:,}"
    plan = f" of {run['max_steps']:,}" if reached and run["max_steps"] else ""
    seconds = round(run["runtime_s"] or 0)
    status = _status(run) if run["points"] else f"empty ({_status(run)})"
    lines = [
        ("status", f"{status}{reached}{plan}{', superseded' if run['superseded'] else ''}"),
        ("log says", run["state"] in ("running", "stalled") and _STATUS_MEANINGS.get(run["status"])),
        ("error", run["error"]),
        ("last seen", run["state"] != "finished" and run["last_seen_at"] and f"{cell(run['last_seen_at'])} UTC"),
        ("eta", run["eta"] and f"{cell(run['eta'])} UTC"),
        ("source", f"{run['path']} ({run['format']}, {counted(run['points'], 'point')})"),
        ("copy of", run["duplicate_of"]),
        ("model", run["model"]),
        ("tokens", run["tokens"] and f"{run['tokens']:,}"),
        ("runtime", seconds and f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"),
        ("started", run["started_at"] and f"{cell(run['started_at'])} UTC"),
    ]
    return [(name, value) for name, value in lines if value]


def _lineage(family: Sequence[Record]) -> list[tuple[str, object]]:
    """List the chain from the first ancestor down to the run, and then the run's children.

    `family` has rows of the macro `lineage`. Each item of the result is a label, such as `parent`, and its text.
    """
    lines: list[tuple[str, object]] = []
    for run in (each for each in family if each["generation"] <= 1):
        label = {-1: "parent", 0: "this run", 1: "child"}.get(run["generation"], "ancestor")
        step = "" if run["parent_step"] is None else f", from its parent's step {run['parent_step']:,}"
        lines.append((label, f"{run['run']}{step}"))
    children = sum(label == "child" for label, _ in lines)
    hidden = max(children - _CHILDREN_SHOWN, 0)
    return [*lines[:-hidden], ("", f"and {hidden:,} more: see --json")] if hidden else lines


def _checkpoints(checkpoints: Sequence[Record]) -> list[tuple[str, object]]:
    steps: dict[str, list[str]] = {}
    for each in checkpoints:
        state = "gone" if not each["on_disk"] else "abandoned" if each["abandoned"] else "on disk"
        steps.setdefault(state, []).append(f"{each['step']}{'?' if each['doubt'] else ''}")
    return [
        (
            state,
            ", ".join(found[-_CHECKPOINTS_SHOWN:])
            + (f" (the last of {len(found):,})" * (len(found) > _CHECKPOINTS_SHOWN)),
        )
        for state, found in steps.items()
    ]


def _table(**columns: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name, kind in columns.items():
        table.add_column(name, justify="right" if kind == "right" else "left", overflow="fold", no_wrap=kind != "fold")
    return table


def _pairs(pairs: Sequence[tuple[str, object]]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", overflow="fold", max_width=40)
    table.add_column(overflow="fold")
    for name, value in pairs:
        table.add_row(_text(name), _text(value))
    return table


def _heading(console: Console, title: str) -> None:
    console.print(Text(f"\n{title}", "bold"))


def _text(value: object, style: str = "") -> Text:
    return Text(cell(value), style)


def _clipped(text: str, width: int) -> str:
    return text if cell_len(text) <= width else text[: width - 3] + "..."
