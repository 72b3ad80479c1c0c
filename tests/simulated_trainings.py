"""Trainings whose truth is known, written as several loggers would write them."""

import json
import math
import random
from dataclasses import dataclass, field
from functools import partial

from tracker_logs import scalars


def losses(rng, steps, level):
    return {step: level * (0.3 + math.exp(-step / 400)) + rng.uniform(0, 0.03) for step in steps}


def as_csv(points):
    return "step,loss\n" + "".join(f"{step},{value!r}\n" for step, value in points)


def as_timed_csv(seconds, points):
    return "step,loss,step_time\n" + "".join(f"{step},{value!r},{seconds}\n" for step, value in points)


def as_rounded_lines(points):
    return "".join(json.dumps({"step": step, "train_loss": round(value, 4)}) + "\n" for step, value in points)


def as_events(points):
    return scalars(*(("train/loss", step, value) for step, value in points))


@dataclass
class Project:
    logs: dict = field(default_factory=dict)
    """By path: the writer and its points."""
    sidecars: dict = field(default_factory=dict)
    curves: list = field(default_factory=list)
    """The loss of each training."""
    findings: list = field(default_factory=list)

    def files(self, share=1.0):
        """What is on disk when each log has this share of its points."""
        logs = {
            path: writer(list(points.items())[: math.ceil(share * len(points))])
            for path, (writer, points) in self.logs.items()
        }
        return logs | self.sidecars


def project(seed, each=3):
    rng, made = random.Random(seed), Project()
    for number in range(each):
        for kind in (_loggers, _resume, _forks, _rerun, _last_lines, _same_seed, _sweep, _unused_param, _backup):
            kind(made, rng, f"{kind.__name__[1:]}_{'abcdefghij'[number]}", rng.uniform(1, 5))
    return made


def _training(rng, level):
    return losses(rng, range(10, 10 * rng.randint(30, 50), 10), level)


def _loggers(made, rng, name, level):
    curve = _training(rng, level)
    shift = rng.choice((0, 1))
    made.logs[f"one/{name}/csv/version_0/metrics.csv"] = as_csv, curve
    made.logs[f"two/{name}/tb/version_0/events.out.tfevents.1.box"] = as_events, curve
    made.logs[f"three/{name}.jsonl"] = as_rounded_lines, {step + shift: value for step, value in curve.items()}
    made.curves.append(curve)


def _resume(made, rng, name, level):
    whole = losses(rng, range(10, 900, 10), level)
    starts = [10, rng.randrange(250, 350, 10), rng.randrange(550, 650, 10)]
    for version, (start, end) in enumerate(zip(starts, [*starts[1:], 900], strict=True)):
        attempt = {step: value for step, value in whole.items() if start <= step < end}
        attempt |= losses(rng, range(end, end + rng.choice((0, 30)), 10), level) if end < 900 else {}
        made.logs[f"one/{name}/version_{version}/metrics.csv"] = as_csv, attempt
        made.logs[f"two/{name}/version_{version}/events.out.tfevents.1.box"] = as_events, attempt
    made.curves.append(whole)
    made.findings.append("resumed")


def _forks(made, rng, name, level):
    for part, steps in (("base", range(10, 300, 10)), ("left", range(300, 600, 10)), ("right", range(300, 500, 10))):
        made.curves.append(losses(rng, steps, level))
        made.logs[f"two/{name}/{part}/metrics.csv"] = as_csv, made.curves[-1]
    for part in ("left", "right"):
        made.sidecars[f"two/{name}/{part}/args.yaml"] = f"resume: {name}/base/last.pt\n"
    made.findings += ["forked", "forked"]


def _rerun(made, rng, name, level):
    for version in range(2):
        made.curves.append(_training(rng, level))
        made.logs[f"three/{name}/version_{version}/metrics.csv"] = as_csv, made.curves[-1]


def _last_lines(made, rng, name, level):
    """Of a second training only the end was kept."""
    for part, first in (("whole", 10), ("end", 300)):
        made.curves.append(losses(rng, range(first, 400, 10), level))
        made.logs[f"two/{name}/{part}.csv"] = as_csv, made.curves[-1]


def _same_seed(made, rng, name, level):
    curve = _training(rng, level)
    for seconds, length in ((3, 12), (4, 99)):
        made.curves.append(dict(list(curve.items())[:length]))
        made.logs[f"three/{name}/version_{seconds}/metrics.csv"] = partial(as_timed_csv, seconds), made.curves[-1]


def _sweep(made, rng, name, level):
    warmup = losses(rng, range(10, 200, 10), level)
    for folder in ("one", "two", "three"):
        made.curves.append(_training(rng, level) | warmup)
        made.logs[f"{folder}/{name}/metrics.csv"] = as_csv, made.curves[-1]


def _unused_param(made, rng, name, level):
    curve = _training(rng, level)
    for folder, clip in (("one", 1), ("three", 5)):
        made.logs[f"{folder}/{name}/metrics.csv"] = as_csv, curve
        made.sidecars[f"{folder}/{name}/hparams.yaml"] = f"clip: {clip}\n"
        made.curves.append(curve)
        made.findings.append("no_effect")


def _backup(made, rng, name, level):
    curve = _training(rng, level)
    made.logs[f"two/{name}/metrics.csv"] = as_csv, curve
    made.logs[f"one/{name}/metrics.csv"] = as_csv, dict(list(curve.items())[: rng.choice((10, 100))])
    made.curves.append(curve)
