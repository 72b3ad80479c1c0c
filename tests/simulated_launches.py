"""Trainings that crash and are launched again, in each layout that proves the resume, among runs that only look alike.

Every log's training is known, so false and missed joins can be counted pair by pair.
"""

import json
import random
from collections import defaultdict
from dataclasses import dataclass, field
from itertools import combinations

from simulated_trainings import as_csv, as_events, losses
from support import query, state


@dataclass
class Training:
    attempts: list
    """The loss by step of each launch."""

    @property
    def curve(self):
        """The points that count: each launch replaces what came after its first step."""
        kept = {}
        for attempt in self.attempts:
            kept = {step: value for step, value in kept.items() if step < min(attempt)} | attempt
        return sorted(kept.items())


@dataclass
class Logs:
    files: dict = field(default_factory=dict)
    owners: dict = field(default_factory=dict)
    """The number of the training that wrote each log."""
    trainings: list = field(default_factory=list)

    def add(self, training, logs, sidecars=()):
        self.files |= logs | dict(sidecars)
        self.owners |= dict.fromkeys(logs, len(self.trainings))
        self.trainings.append(training)

    @property
    def curves(self):
        return sorted(each.curve for each in self.trainings)


def stretch(rng, first, last, level):
    return {step: round(value, 6) for step, value in losses(rng, range(first, last + 1, 10), level).items()}


def relaunched(rng, launches=None, level=None):
    """Each launch but the last dies at its checkpoint or a few points after it."""
    level, first, attempts = level or rng.uniform(1, 5), 10, []
    for left in reversed(range(launches or rng.randint(1, 4))):
        checkpoint = first + 10 * rng.randint(20, 30)
        attempts.append(stretch(rng, first, checkpoint + (rng.choice((0, 30, 60)) if left else 0), level))
        first = checkpoint + 10
    return Training(attempts)


def as_printed(points):
    return "".join(f"step {step} | loss {value:.6f}\n" for step, value in points)


def _one_table(name, attempts):
    return {f"{name}/metrics.csv": as_csv([point for each in attempts for point in each.items()])}, {}


def _one_json_log(name, attempts):
    lines = (json.dumps({"step": step, "loss": value}) for each in attempts for step, value in each.items())
    return {f"{name}/log.jsonl": "\n".join(lines) + "\n"}, {}


def _versions(name, attempts):
    return {f"{name}/version_{at}/metrics.csv": as_csv(each.items()) for at, each in enumerate(attempts)}, {}


def _jobs(name, attempts):
    return {f"{name}/slurm-{998 + at}.out": as_printed(each.items()) for at, each in enumerate(attempts)}, {}


def _dates(name, attempts):
    return {f"{name}/2030-01-1{at}/09-00-00/metrics.csv": as_csv(each.items()) for at, each in enumerate(attempts)}, {}


def _event_files(name, attempts):
    return {f"{name}/events.out.tfevents.{at}.box": as_events(each.items()) for at, each in enumerate(attempts, 1)}, {}


def _two_loggers(name, attempts):
    logs = _versions(f"{name}/csv", attempts)[0]
    for at, each in enumerate(attempts):
        logs[f"{name}/tb/version_{at}/events.out.tfevents.1.box"] = as_events(each.items())
    return logs, {}


def _named_checkpoints(name, attempts):
    folders = [f"{name}/{word}" for word in ("monday", "friday", "again", "final")]
    logs = {f"{folder}/metrics.csv": as_csv(each.items()) for folder, each in zip(folders, attempts, strict=False)}
    configs = {f"{folders[at]}/args.yaml": f"resume: {folders[at - 1]}/last.pt\n" for at in range(1, len(attempts))}
    return logs, configs


def _trainer_checkpoints(name, attempts):
    logs = {}
    for count in range(1, len(attempts) + 1):
        curve = Training(attempts[:count]).curve
        saved = [point for point in curve if count == len(attempts) or point[0] < min(attempts[count])]
        history = [{"step": step, "loss": value} for step, value in saved]
        logs[f"{name}/checkpoint-{saved[-1][0]}/trainer_state.json"] = state(history, max_steps=5000)
    return logs, {}


LAYOUTS = [
    _one_table,
    _one_json_log,
    _versions,
    _jobs,
    _dates,
    _event_files,
    _two_loggers,
    _named_checkpoints,
    _trainer_checkpoints,
]


def _alone(made, name, curve, config=None):
    sidecars = {f"{name}/args.yaml": config} if config else {}
    made.add(Training([curve]), {f"{name}/metrics.csv": as_csv(curve.items())}, sidecars)


def _seeds(made, rng, name):
    """Some seeds crash, and some were resumed into a log that lacks their start."""
    level, checkpoint = rng.uniform(1, 5), 10 * rng.randint(20, 30)
    for seed in range(rng.randint(3, 8)):
        first, last = rng.choice([(10, 600), (10, checkpoint), (checkpoint + 10, 600)])
        _alone(made, f"{name}/seed_{seed}", stretch(rng, first, last, level))


def _shared_start(made, rng, name):
    """One seed gives all of a sweep the same warm-up. One of its runs dies within it."""
    level = rng.uniform(1, 5)
    warmup = stretch(rng, 10, 10 * rng.randint(5, 20), level)
    for rate in range(1, rng.randint(2, 6)):
        _alone(made, f"{name}/rate_{rate}", stretch(rng, 10, 500, level) | warmup)
    _alone(made, f"{name}/rate_9", dict(list(warmup.items())[:-1]))


def _fine_tune(made, rng, name):
    """The next launch counts on from the pretraining, on other data."""
    for at, attempt in enumerate(relaunched(rng, 2).attempts):
        _alone(made, f"{name}/version_{at}", attempt, f"dataset: {('web', 'chat')[at]}\n")


def _reruns(made, rng, name):
    level = rng.uniform(1, 5)
    for version in range(rng.randint(2, 4)):
        _alone(made, f"{name}/version_{version}", stretch(rng, 10, rng.choice((30, 200, 500)), level))


def _resumed_sweep(made, rng, name):
    level, layout = rng.uniform(1, 5), rng.choice(LAYOUTS)
    for seed in range(rng.randint(2, 4)):
        training = relaunched(rng, level=level)
        made.add(training, *layout(f"{name}/seed_{seed}", training.attempts))


LOOK_ALIKES = [_seeds, _shared_start, _fine_tune, _reruns, _resumed_sweep]


def in_layout(trainings, layout, folder="team"):
    made = Logs()
    for number, training in enumerate(trainings):
        made.add(training, *layout(f"{folder}/job{number}", training.attempts))
    return made


def mixed(seed, trainings, prefix="team/"):
    """Return at least this many trainings, of every kind."""
    rng, made = random.Random(seed), Logs()
    while len(made.trainings) < trainings:
        for kind in LOOK_ALIKES:
            kind(made, rng, f"{prefix}{kind.__name__[1:]}{len(made.trainings)}")
        for layout in rng.sample(LAYOUTS, 3):
            training = relaunched(rng)
            made.add(training, *layout(f"{prefix}job{len(made.trainings)}", training.attempts))
    return made


def wrong_pairs(made, folder, lake):
    """Return the pairs of logs that are falsely joined, those that are falsely apart, and how many belong together."""
    runs = defaultdict(list)
    for run_id, path in query(
        lake, "select coalesce(duplicate_of, run_id), run_files.path from runs join run_files using (run_id)"
    ):
        if (name := path.removeprefix(f"{folder}/")) in made.owners:
            runs[run_id].append(name)
    trainings = defaultdict(list)
    for name, owner in made.owners.items():
        trainings[owner].append(name)
    found, true = (
        {pair for logs in each.values() for pair in combinations(sorted(set(logs)), 2)} for each in (runs, trainings)
    )
    return sorted(found - true), sorted(true - found), len(true)
