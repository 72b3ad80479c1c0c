"""Read what a `.wandb` file records beside the training: the launch, system metrics, artifacts and alerts."""

from collections import Counter
from typing import Any

from msgspec.structs import replace

from runlake.pipelines.extract.file import File
from runlake.pipelines.extract.jobs.launch import REST_OF_LAUNCH, of_wandb_metadata
from runlake.pipelines.extract.log import Log
from runlake.pipelines.extract.parsers.gauges import Gauges, vocabulary
from runlake.pipelines.extract.parsers.protos import message_classes, text
from runlake.pipelines.model.provenance import NOTE, merged, redacted_provenance, tracker_tags

# From wandb_internal.proto and wandb_system_metrics.proto, in wandb 0.32.
_RECORD = message_classes(
    {
        "Record": "bytes output 4; Files files 6; Stats stats 7; Artifact artifact 8; Folder tensorboard 9;"
        "Alert alert 10; bytes raw_output 13; Run run 17; UsedArtifact used_artifact 25; Environment environment 26;"
        "bytes logger_output 27",
        "Run": "bytes id 1; bytes project 3; bytes notes 9; repeated bytes tags 10; bytes host 13; Git git 21;"
        "Branch branch 23",
        "Git": "bytes remote 1; bytes commit 2",
        "Branch": "bytes run 1; double value 2; bytes metric 3",
        "Environment": "repeated bytes args 5; bytes program 6; bytes code_path 7; Git git 9; bytes email 10;"
        "bytes host 12; bytes username 13; bytes gpu 18; Chip apple 23; repeated Variable slurm 27",
        "Chip": "bytes name 1",
        "Variable": "bytes key 1; bytes value 2",
        "Stats": "Time time 2; repeated Item items 3; Sample sample 4",
        "Time": "int64 seconds 1; int32 nanos 2",
        "Item": "bytes key 1; bytes json 16",
        "Sample": "Writer writer 4",
        "Writer": "int32 world_size 7",
        "Files": "repeated Folder files 1",
        "Folder": "bytes name 1",
        "Artifact": "bytes name 5",
        "UsedArtifact": "bytes name 3",
        "Alert": "bytes name 1",
    }
)["Record"]

# `gpu.N.memory` is the share of time in which memory was read or written, and not how much of it is taken.
_MEANING = vocabulary(
    r"(?P<name>.+?)(?:/l:(?P<node>.+))?",
    {
        "gpu.#.gpu": ("gpu_utilization_percent", 1),
        "gpu.#.memoryAllocated": ("gpu_memory_percent", 1),
        "gpu.#.memoryAllocatedBytes": ("gpu_memory_bytes", 1),
        "gpu.#.powerWatts": ("gpu_power_watts", 1),
        # A GPU's figures are repeated under `gpu.process` while the run's process is on it.
        "gpu.process.#.gpu": ("gpu_in_use", 0),
        "cpu": ("cpu_percent", 1),
        "memory": ("memory_percent", 1),
        "memory_percent": ("memory_percent", 1),
    },
)
_ACCELERATORS = ("gpu", "tpu", "trn", "ipu", "npu", "xpu")
_NAMED = {
    "artifact": "artifacts are not loaded",
    "used_artifact": "the artifacts that the run used are not loaded",
    "alert": "alerts are not loaded",
    "tensorboard": "it points to TensorBoard's files, which load only if their folder is ingested",
}
_SAVED_FILES = "saved files load only if they are logs or settings"
_CONSOLE = "console text is not stored"


class Machine:
    """Collects the provenance and system metrics in the records that hold no history or summary."""

    def __init__(self, file: File) -> None:
        self._file, self._gauges = file, Gauges(file, _MEANING)
        self._run, self._environment = _RECORD().run, _RECORD().environment
        self._world_size = self._console_records = 0
        self._left_out: dict[str, Counter[str]] = {}

    def add(self, data: bytes) -> None:
        record = _RECORD.FromString(data)
        for field, content in record.ListFields():
            if field.name == "stats":
                self._add_sample(content)
            elif field.name == "run":
                # Each such record has the whole run as it is then, so a tag that it lacks was removed.
                self._run.ClearField("tags")
                self._run.MergeFrom(content)
            elif field.name == "environment":
                if content.args:
                    self._environment.ClearField("args")
                self._environment.MergeFrom(content)
            elif field.name == "files":
                self._left_out.setdefault(_SAVED_FILES, Counter()).update(text(each.name) for each in content.files)
            elif field.name in _NAMED:
                self._left_out.setdefault(_NAMED[field.name], Counter())[text(content.name)] += 1
            else:
                self._console_records += 1

    def describe(self, log: Log, has_own_steps: bool) -> None:
        """Set the log's provenance and system metrics, and record what is not loaded as rejects.

        `has_own_steps` says that the log's steps are W&B's `_step`, rather than a key that the training logged.
        """
        run, branch = self._run, self._run.branch
        log.system_metrics = self._gauges.finish()
        keys = [*self._gauges.left_out, *(gauge.metric for gauge in log.system_metrics)]
        is_on_cpu = bool(keys) and not any(key.startswith(_ACCELERATORS) for key in keys)
        # A run that was rewound names itself as the run that it branched from.
        is_fork = branch.run not in (b"", run.id)
        has_step = is_fork and has_own_steps and branch.metric == b"_step" and 0 <= branch.value < 2**62
        facts = redacted_provenance(
            host=text(run.host),
            project=text(run.project),
            git_commit=text(run.git.commit),
            git_remote=text(run.git.remote),
            forked_from=text(branch.run) if is_fork else None,
        )
        log.provenance = merged(
            of_wandb_metadata(_as_metadata(self._environment)),
            replace(
                facts,
                tags=tracker_tags([*map(text, run.tags), *([f"{NOTE}={text(run.notes)}"] if run.notes else ())]),
                processes=self._world_size if self._world_size > 1 else 1 if is_on_cpu else None,
                fork_step=int(branch.value) if has_step else None,
            ),
        )
        for reason, names in self._left_out.items():
            if names:
                self._file.reject(reason, raw=", ".join(names), count=names.total(), fault=False)
        if self._environment.ByteSize():
            self._file.reject(REST_OF_LAUNCH, fault=False)
        if self._console_records:
            self._file.reject(_CONSOLE, count=self._console_records, fault=False)

    def _add_sample(self, stats: Any) -> None:
        seconds, gauges = stats.time.seconds + stats.time.nanos / 1e9, self._gauges
        self._world_size = stats.sample.writer.world_size or self._world_size
        for item in stats.items:
            if gauges.wants(key := text(item.key)):
                gauges.add(key, seconds, item.json)


def _as_metadata(environment: Any) -> dict[str, Any]:
    """Convert an environment record to a dict with the keys of `wandb-metadata.json`."""
    texts = {name: text(getattr(environment, name)) for name in ("username", "email", "host", "program", "gpu")}
    return texts | {
        "codePath": text(environment.code_path),
        "args": list(map(text, environment.args)),
        "git": {"commit": text(environment.git.commit), "remote": text(environment.git.remote)},
        "slurm": {text(each.key): text(each.value) for each in environment.slurm},
        "apple": {"name": text(environment.apple.name)},
    }
