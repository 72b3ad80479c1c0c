"""Random lives of log folders, against a model in which every logged value is unique."""

import itertools
import shutil
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule
from support import query, state, write

import runlake

pytestmark = pytest.mark.slow


@dataclass
class Job:
    folder: Path
    is_trainer: bool
    training: int
    history: list = field(default_factory=list)
    """(step, value) of the living branch."""
    files: dict = field(default_factory=dict)
    """By name, the (training, step, value) that each file holds."""


class Lives(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        (self.root / "logs").mkdir()
        self.counter = itertools.count(1)
        kinds = [True, False]
        self.jobs = [Job(self.root / "logs" / f"job{n}", kind, next(self.counter)) for n, kind in enumerate(kinds)]
        self.loaded, self.run_ids = {}, {}
        for job in range(len(kinds)):
            self.train(job, 2)

    def teardown(self):
        try:
            self.ingest()
        finally:
            shutil.rmtree(self.root)

    def save(self, job, name, points):
        job.files[name] = points
        if job.is_trainer:
            text = state([{"loss": value, "step": step} for _, step, value in points], save_steps=1)
        else:
            text = "step,loss\n" + "".join(f"{step},{value}\n" for _, step, value in points)
        write(job.folder / name, text)

    @rule(job=st.integers(0, 1), steps=st.integers(1, 3))
    def train(self, job, steps):
        job = self.jobs[job]
        # A resume's values are near the earlier ones of its training.
        values = [10_000 * job.training + next(self.counter) + 0.5 for _ in range(steps)]
        new = [(job.training, step, value) for step, value in enumerate(values, len(job.history) + 1)]
        job.history += new
        if job.is_trainer:
            self.save(job, f"checkpoint-{len(job.history)}/trainer_state.json", list(job.history))
        else:
            self.save(job, "metrics.csv", job.files.get("metrics.csv", []) + new)

    @precondition(lambda self: len(self.jobs[0].files) > 1)
    @rule()
    def rotate(self):
        job = self.jobs[0]
        name = min(job.files, key=lambda name: (job.folder / name).stat().st_mtime)
        shutil.rmtree((job.folder / name).parent)
        del job.files[name]

    @rule(number=st.integers(0, 1), back=st.integers(0, 3), wipe=st.booleans())
    def resume(self, number, back, wipe):
        job = self.jobs[number]
        if wipe and not job.is_trainer:
            self.ingest()  # A file that begins mid-run can only be told from what was loaded before.
            job.files.clear()
        elif not job.is_trainer and job.files.get("metrics.csv", [job.history[0]])[0] != job.history[0]:
            self.ingest()
        del job.history[max(1, len(job.history) - back) :]
        self.train(number, 1)

    @rule(number=st.integers(0, 1), wipe=st.booleans())
    def overwrite(self, number, wipe):
        job = self.jobs[number]
        if wipe:
            shutil.rmtree(job.folder, ignore_errors=True)
            job.files.clear()
        job.training, job.history = next(self.counter), []
        self.train(number, 2)

    @rule(number=st.integers(0, 1))
    def move(self, number):
        job = self.jobs[number]
        if job.files:
            self.ingest()
            job.folder = job.folder.rename(self.root / "logs" / f"moved{next(self.counter)}")
            self.ingest()

    @rule(number=st.integers(0, 1))
    def set_aside(self, number):
        job = self.jobs[number]
        if job.files:
            self.ingest()
            job.folder.rename(self.root / "logs" / f"aside{next(self.counter)}")
            self.overwrite(number, wipe=True)

    @rule(number=st.integers(0, 1))
    def delete(self, number):
        self.ingest()
        shutil.rmtree(self.jobs[number].folder, ignore_errors=True)
        self.jobs[number].files.clear()

    @rule()
    def ingest(self):
        assert runlake.ingest(self.root / "logs", self.root / "lake").problems == []
        for job in self.jobs:
            self.loaded |= {
                value: (training, step) for points in job.files.values() for training, step, value in points
            }
        sql = "select value, step, run_id, {live} from {table}"
        both = f"{sql.format(live=True, table='metrics')} union all {sql.format(live=False, table='replaced_points')}"
        rows = query(self.root / "lake", both)
        assert sorted((value, step) for value, step, *_ in rows) == sorted((v, s) for v, (_, s) in self.loaded.items())
        for value, _, run_id, _ in rows:
            assert self.run_ids.setdefault(self.loaded[value][0], run_id) == run_id
        assert len(set(self.run_ids.values())) == len(self.run_ids)
        live = {value for value, *_, is_live in rows if is_live}
        for job in self.jobs:
            assert {value for *_, value in job.history if value in self.loaded} <= live


TestLives = Lives.TestCase
TestLives.settings = settings(max_examples=8, stateful_step_count=12)
