"""Seeded training logs. They are written once and kept, as the largest set takes minutes to write."""

import json
import shutil
import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from formats import first_event, scalar_event

FOLDER = Path(tempfile.gettempdir(), "runlake-benchmarks")
CHECKPOINTS = (200, 400, 600, 800, 1000)
"""How many training entries each of a run's states holds."""


def states(runs: int, nan_every: int = 0) -> Path:
    """Trainer runs of five checkpoints and 6,080 points. One run in `nan_every` has NaN for its second half."""
    return written(f"states-{runs}-{nan_every}", runs, partial(write_states, nan_every=nan_every))


def short_states(runs: int) -> Path:
    """Trainer runs of one checkpoint and 60 points."""
    return written(f"short-{runs}", runs, partial(write_states, checkpoints=[10]))


def tables(files: int, rows: int) -> Path:
    return written(f"tables-{files}-{rows}", files, partial(_write_table, rows=rows))


def json_lines(files: int, rows: int) -> Path:
    return written(f"lines-{files}-{rows}", files, partial(_write_json_lines, rows=rows))


def event_files(runs: int) -> Path:
    """TensorBoard runs of 3,040 scalars. A curve has at most 1,000, which is all that TensorBoard keeps."""
    return written(f"events-{runs}", runs, _write_events)


def sweep(runs: int) -> Path:
    """Runs with a config of 30 params, and a CSV log of 1,000 losses."""
    return written(f"sweep-{runs}", runs, _write_trial)


def write_states(folder: Path, run: int, checkpoints: Sequence[int] = CHECKPOINTS, nan_every: int = 0) -> None:
    entries, ends = [], {}
    tokens = 0
    for count, (noise, entropy, norm, accuracy, batch) in enumerate(
        np.random.default_rng(run).random((max(checkpoints), 5)).tolist(), 1
    ):
        step, tokens = 10 * count, tokens + 9000 + int(3000 * batch)
        loss = round(1 + 5 / count**0.5 + noise / 10, 4)
        diverged = nan_every and run % nan_every == 0 and count > 500
        entries.append(
            _entry(
                entropy=entropy,
                epoch=step / 3333,
                grad_norm="NaN" if diverged else norm,
                learning_rate=1e-4 * (1 - step / 20001),
                loss=loss,
                mean_token_accuracy=accuracy,
                num_tokens=float(tokens),
                step=step,
            )
        )
        if count % 50 == 0:
            speed = {"eval_runtime": 3.1, "eval_samples_per_second": 100.2, "eval_steps_per_second": 12.5}
            entries.append(_entry(epoch=step / 3333, eval_loss=loss + batch / 10, **speed, step=step))
        ends[count] = len(entries)
    for count in checkpoints:
        fields = {
            "best_metric": None,
            "epoch": count / 333.3,
            "global_step": 10 * count,
            "log_history": [],
            "max_steps": 20000,
        }
        history = "[\n" + ",\n".join(entries[: ends[count]]) + "\n  ]"
        path = folder / f"run{run}" / f"checkpoint-{10 * count}" / "trainer_state.json"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(fields, indent=2).replace("[]", history) + "\n")


def _entry(**values: object) -> str:
    """As the Trainer indents it. `json.dumps` with an indent would take most of the time."""
    return "    {\n" + ",\n".join(f'      "{key}": {value}' for key, value in values.items()) + "\n    }"


def _table(number: int, rows: int) -> pa.Table:
    random, step = np.random.default_rng(number), np.arange(1, rows + 1)
    columns = {
        "step": step,
        "loss": 1 + 5 / np.sqrt(step) + random.random(rows) / 10,
        "accuracy": np.round(random.random(rows), 4),
        "grad_norm": random.random(rows),
        "lr": 1e-4 * (1 - step / (rows + 1)),
    }
    return pa.table(columns)


def _write_table(folder: Path, number: int, rows: int) -> None:
    options = pyarrow.csv.WriteOptions(quoting_header="none")
    pyarrow.csv.write_csv(_table(number, rows), folder / f"run{number}.csv", options)


def _write_json_lines(folder: Path, number: int, rows: int) -> None:
    (folder / f"run{number}.jsonl").write_text(
        "".join(f"{json.dumps(row)}\n" for row in _table(number, rows).to_pylist())
    )


def _write_events(folder: Path, run: int) -> None:
    began = 1_700_000_000 + 3600 * run
    records = [first_event(began)]
    for count, (noise, norm, gap) in enumerate(np.random.default_rng(run).random((1000, 3)).tolist(), 1):
        step, loss = 10 * count, 1 + 5 / count**0.5 + noise / 10
        scalars = {"train/loss": loss, "train/grad_norm": norm, "train/lr": 1e-4 * (1 - step / 10001)}
        if count % 50 == 0:
            scalars |= {"eval/loss": loss + gap / 10, "eval/accuracy": 1 / loss}
        records += [scalar_event(began + count, step, tag, value) for tag, value in scalars.items()]
    (folder / f"run{run}").mkdir(exist_ok=True)
    (folder / f"run{run}" / f"events.out.tfevents.{began}.host").write_bytes(b"".join(records))


def _write_trial(folder: Path, run: int) -> None:
    random, step = np.random.default_rng(run), np.arange(1, 1001)
    config = {"learning_rate": 10 ** random.uniform(-5, -2), "batch_size": 2 ** (3 + run % 4), "seed": run % 5}
    config |= {"optimizer": ["adamw", "lion", "sgd"][run % 3], "output_dir": f"/runs/trial-{run}"}
    trial = folder / f"trial-{run}"
    trial.mkdir(exist_ok=True)
    (trial / "config.json").write_text(json.dumps(config | {f"setting_{number}": number for number in range(25)}))
    loss = np.round(1 + random.random() + 5 / np.sqrt(step) + random.random(1000) / 10, 4)
    options = pyarrow.csv.WriteOptions(quoting_header="none")
    pyarrow.csv.write_csv(pa.table({"step": step, "loss": loss}), trial / "metrics.csv", options)


def written(name: str, count: int, write: Callable[[Path, int], None]) -> Path:
    def write_all(folder: Path) -> None:
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(write, folder), range(count), chunksize=16))

    return written_once(name, write_all)


def written_once(name: str, write: Callable[[Path], None]) -> Path:
    folder, partial_folder = FOLDER / name, FOLDER / f"{name}.partial"
    if not folder.exists():
        shutil.rmtree(partial_folder, ignore_errors=True)
        partial_folder.mkdir(parents=True)
        write(partial_folder)
        partial_folder.rename(folder)
    return folder
