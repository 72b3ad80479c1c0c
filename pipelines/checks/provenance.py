"""A run's columns of `provenance`: what its logs state, filled in from its params and the names of its files."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from msgspec.structs import replace

from runlake.common.redaction import REDACTED, redact
from runlake.pipelines.link.run import tracker_id
from runlake.pipelines.model import layout
from runlake.pipelines.model.provenance import NOTE, Provenance, merged, redacted_provenance, tracker_tags
from runlake.pipelines.model.rows import Row, RunRow
from runlake.pipelines.model.segment import Segment
from runlake.pipelines.model.training import Param
from runlake.pipelines.model.vocabulary import NO_VALUE, snake
from runlake.schemas.stored import PROVENANCE

# A plain `host` is mostly a server's, and a plain `project` is a folder in Ultralytics and a constant in the Trainer.
_NAMES = {
    "username": "username tags_mlflow_user",
    "host": "hostname host_name",
    "git_commit": """git_commit git_hash git_sha git_commit_hash git_commit_id git_revision commit_hash commit_sha
        tags_mlflow_source_git_commit""",
    "git_remote": "git_remote git_remote_url git_url git_repo_url tags_mlflow_source_git_repo_url",
    "command": "command command_line cmdline tags_mlflow_source_name",
    "job_id": "slurm_job_id slurm_jobid pbs_jobid lsb_jobid tags_mlflow_databricks_job_run_id",
    "gpu": "gpu_name gpu_type gpu_model",
    "project": "wandb_project wandb_project_name project_name tracker_project_name",
    "nodes": "num_nodes nnodes trainer_num_nodes",
    "output_dir": "output_dir training_args_output_dir paths_output_dir trainer_default_local_dir",
}
_FACTS = {name: fact for fact, names in _NAMES.items() for name in names.split()}
_SECTION = re.compile(r"^(?:args|config|cfg|hparams|meta|metadata|env|environment|system|run|tags)[./](?!mlflow\.)")
_COMMIT = re.compile(r"[0-9a-f]{7,64}")
_EVENT_FILE = re.compile(r"tfevents\.(\d{9,})(?:\.\d+(?=\.\D))?\.([^/]+?)(?:\.\d+\.\d+)?(?:\.v2)?(?:\.gz)?$")

# The params that name the weights which a training starts from, by preference: an adapter was trained after its base.
_STARTS = tuple(
    re.compile(rf"(?:^|_)(?:{names})$")
    for names in (
        r"(?:resume|restore)(?:_from)?(?:_checkpoint|_ckpt|_file)?(?:_path|_dir)?",
        r"(?:adapter|lora|peft)(?:_model)?_(?:name_or_)?path|lora_model_dir",
        r"name_or_path|base_model(?:_path)?|(?:init|load|finetune)_from|finetune|checkpointer_checkpoint_dir"
        r"|(?:pretrain|pretrained|init|initial|load)(?:_model|_checkpoint|_ckpt|_weights)?(?:_path|_dir)?",
        r"model|model_name|model_id|model_path|weights|ckpt_path",
    )
)
_OTHER_MODEL = re.compile(
    r"(?:^|_)(?:teacher|(?<!rollout_)ref|reference|reward|rm|critic|value|judge|tokenizer|processor|vae|encoder|vision"
    r"|draft|embedding|data|dataset|config_name|save|output|out|export|hub|best|eval|test|log)_"
)


def provenance_of(row: RunRow, params: Mapping[str, Param], logged: Provenance | None) -> Provenance:
    """Return all that is known of a segment's launch.

    `params` must have been redacted. `logged` is what the log itself recorded of the launch, if anything.
    """
    return merged(_from_file_names(row.files), _from_params(params, row.format), logged) or Provenance()


def of_segments(segments: Sequence[Segment], latest: Sequence[Segment]) -> Provenance | None:
    """Return the provenance of a composed run: its last attempt's facts, and the tags of all its segments.

    `latest` are the segments of the last attempt.
    """
    ordered = sorted(segments, key=lambda each: (each in latest, bool(tracker_id(each.row)), each.row.sequence or 0))
    known = [
        provenance_of(each.row, redact(each.training.params), each.training.metadata.provenance) for each in ordered
    ]
    return merged(*known, Provenance(tags=tuple(sorted({tag for each in known for tag in each.tags or ()}))))


def columns_of(provenance: Provenance, params: Mapping[str, Param]) -> Row:
    """Return a run's provenance columns, including those from which its parent is found, such as `starts_from`."""
    starts = sorted(_starts(params))
    output_dirs = (_as_path(value) for key, value in params.items() if _fact(key) == "output_dir")
    return {column.name: getattr(provenance, column.name) for column in PROVENANCE} | {
        "tracker_tags": list(provenance.tags or ()) or None,
        "starts_from": list(dict.fromkeys(path for _, path in starts)) or None,
        "output_dir": next(output_dirs, None) or None,
        "forked_from": provenance.forked_from,
        "fork_step": provenance.fork_step,
    }


def _from_file_names(paths: Sequence[str]) -> Provenance | None:
    hosts = [match.groups() for path in paths if "tfevents" in path and (match := _EVENT_FILE.search(path))]
    job_id = next(filter(None, map(layout.job_id, paths[:1])), None)
    return redacted_provenance(host=max(hosts)[1] if hosts else None, job_id=job_id) if hosts or job_id else None


def _from_params(params: Mapping[str, Param], format: str) -> Provenance | None:
    facts = {fact: str(value) for key, value in sorted(params.items()) if (fact := _fact(key)) and _is_given(value)}
    facts.pop("output_dir", None)
    if not _COMMIT.fullmatch(facts.get("git_commit", "")):
        facts.pop("git_commit", None)
    if " " not in facts.get("command", " ") and format != "mlflow":
        del facts["command"]  # A single word is the name of a subcommand, such as `train`.
    nodes = facts.pop("nodes", "")
    found = redacted_provenance(**facts) if facts else None
    if re.fullmatch(r"[1-9][0-9]{0,5}", nodes):
        found = replace(found or Provenance(), nodes=int(nodes))
    return replace(found or Provenance(), tags=tracker_tags(_mlflow_tags(params))) if format == "mlflow" else found


def _mlflow_tags(params: Mapping[str, Param]) -> Iterator[str]:
    """Yield the user's tags and the description. MLflow's own tags begin with `mlflow.`."""
    for key, value in params.items():
        if key == "tags.mlflow.note.content":
            yield f"{NOTE}={value}"
        elif key.startswith("tags.") and not key.startswith("tags.mlflow."):
            yield f"{key.removeprefix('tags.')}={value}"


def _starts(params: Mapping[str, Param]) -> Iterator[tuple[int, str]]:
    """Yield a rank, best lowest, and the file path in each param whose value may name another run's weights."""
    for key, value in params.items():
        if (rank := _start_rank(key)) is None or not (isinstance(value, str) and _is_given(value)):
            continue
        # `model: resnet18` names an architecture, even if a run's folder is named after it too.
        if "/" in value or "\\" in value or key.endswith(("path", "dir")):
            # A single name under `name_or_path` may be a model on the Hub. Any other is marked as a path.
            needs_no_mark = "/" in (path := _as_path(value)) or not path or (value == path and "name" in key)
            yield rank, path if needs_no_mark else f"./{path}"


def _as_path(value: Param) -> str:
    text = str(value).replace("\\", "/")
    return text.rstrip("/") if "://" in text else re.sub(r"^(?:\.\./|~/)+|^\.{1,2}$", "", posixpath.normpath(text))


def _is_given(value: Param) -> bool:
    text = str(value).strip().lower()
    return text not in NO_VALUE and text not in ("", "unknown", "true", "false", REDACTED) and "${" not in text


@lru_cache(maxsize=1 << 14)
def _fact(key: str) -> str | None:
    # A model's `_commit_hash` is that of its repository on the Hub.
    name = _SECTION.sub("", key)
    return None if name.startswith("_") else _FACTS.get(snake(name))


@lru_cache(maxsize=1 << 14)
def _start_rank(key: str) -> int | None:
    name = snake(key)
    ranks = (rank for rank, pattern in enumerate(_STARTS) if pattern.search(name))
    return None if _OTHER_MODEL.search(name) else next(ranks, None)
