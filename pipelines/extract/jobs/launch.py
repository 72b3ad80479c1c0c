"""Read how a run was launched from the files around its log: a job's output, W&B's metadata and Hydra's settings."""

import re
import shlex
from collections.abc import Mapping
from functools import cache
from typing import Any

from msgspec.structs import replace

from runlake.common.redaction import REDACTED, redact, redact_tag
from runlake.pipelines.extract.file import File
from runlake.pipelines.model import layout
from runlake.pipelines.model.provenance import Provenance, redacted_provenance

REST_OF_LAUNCH = "the system, the versions and the hardware are not loaded, beyond the columns of `provenance`"

_HEADER_BYTES = 4096
"""A job's script prints these facts before the training begins."""
_ASSIGNMENT = re.compile(r"[-+~]*([\w.-]{1,200})=")
_HOST = r"[A-Za-z][\w.-]{0,99}"
_LABEL = r"^[^\w\n]{0,8}(?:\d[\d\-:., /T]{6,30}[^\w\n]{0,6})?(?:INFO[^\w\n]{1,6})?"
"""What may come before a label: decoration, a time and a level."""
_PRINTED = {
    "job_id": rf"(?:{_LABEL}(?:(?:slurm|pbs|lsb)[ _])?job[ _]?id *[=:]|\b(?:SLURM_JOB_?ID|PBS_JOBID)=) *(\d[\d_]*)\b",
    "host": rf"{_LABEL}(?:(?:host ?name|slurmd_nodename) *[=:]|running on (?:host|node)\b:?) *({_HOST})[ \r]*$",
    "git_commit": r"\bgit[ _:\n]+(?:commit|hash|sha|revision)(?:[ _](?:hash|id))? *[=:]? *([0-9a-f]{7,40})\b",
    "command": rf"{_LABEL}(?:command(?: line)?|cmd) *[=:] *(\S*(?:python[\d.]*|torchrun|accelerate|deepspeed|\.py) .*)",
    # A row of the table that nvidia-smi prints.
    "gpu": r"^\| +\d+  (\w[\w .-]*?) +O(?:n|ff) +\|",
}
_HINTS = {"job_id": "job", "host": "host|node", "git_commit": "git", "command": "command|cmd", "gpu": "nvidia-smi"}


def command_line(program: object, arguments: object) -> str | None:
    """Join a program and its arguments into a shell command, with secrets redacted. Return None without a program.

    Secrets are redacted before joining, while it is still known where each argument ends.
    """
    if not isinstance(program, str) or not program or program.startswith("<"):
        return None  # W&B writes `<python with no main file>`.
    words = [program, *(map(str, arguments) if isinstance(arguments, list) else ())]
    # `redact` hides the item after a secret's name. `--token=X` has its own value, so it is masked as `-` meanwhile.
    listed = redact({f"argv.{at}": "-" if _ASSIGNMENT.match(word) else word for at, word in enumerate(words)})
    kept = (word if shown == "-" else shown for word, shown in zip(words, listed.values(), strict=True))
    return " ".join(map(_quoted, kept))


def _quoted(word: str) -> str:
    assignment = _ASSIGNMENT.match(word)
    if assignment and redact_tag(assignment[1], word[assignment.end() :]) == REDACTED:
        return assignment[0] + REDACTED
    return word if word == REDACTED else shlex.quote(word)


def of_job_output(file: File) -> Provenance:
    """Return the job id, host, commit, command and GPU that a job printed at the start of its output."""
    header = file.head[:_HEADER_BYTES].rpartition(b"\n")[0].decode(errors="replace")
    lowered = header.lower()
    hinted = (name for name, words in _HINTS.items() if any(word in lowered for word in words.split("|")))
    found = {name: match[1] for name in hinted if (match := re.search(_PRINTED[name], header, re.I | re.M))}
    return redacted_provenance(**found | ({"job_id": job_id} if (job_id := layout.job_id(file.path)) else {}))


def of_wandb_metadata(metadata: Mapping[str, Any]) -> Provenance:
    """Read `wandb-metadata.json`, or the record that later releases write in its place."""
    git, slurm, apple = (_section(metadata, name) for name in ("git", "slurm", "apple"))
    facts = redacted_provenance(
        # Later releases no longer record the login.
        username=metadata.get("username") or slurm.get("job_user") or metadata.get("email"),
        host=metadata.get("host"),
        git_commit=git.get("commit"),
        git_remote=git.get("remote"),
        command=command_line(metadata.get("codePath") or metadata.get("program"), metadata.get("args")),
        job_id=slurm.get("job_id"),
        gpu=metadata.get("gpu") or apple.get("name"),
    )
    nodes = str(slurm.get("job_num_nodes"))
    return replace(facts, nodes=int(nodes)) if re.fullmatch(r"[1-9][0-9]{0,5}", nodes) else facts


def of_hydra(settings: Mapping[str, Any]) -> Provenance:
    """Read `.hydra/hydra.yaml`. Hydra names a job after its script, without the extension."""
    hydra = _section(settings, "hydra")
    job, launcher = _section(hydra, "job"), _section(hydra, "launcher")
    # Other launchers put the job's position in the sweep there.
    is_scheduled = "SlurmLauncher" in str(launcher.get("_target_"))
    return redacted_provenance(
        command=command_line(job.get("name"), _section(hydra, "overrides").get("task")),
        job_id=str(job.get("id") or "").strip("?") if is_scheduled else None,
    )


@cache
def of_owner(user_id: int | None) -> Provenance | None:
    """Return provenance with the name of a file's owner, or with the numeric id if this machine has no such account.

    Return None without a `user_id`, and on Windows.
    """
    if user_id is None:
        return None
    try:
        import pwd

        return redacted_provenance(file_owner=pwd.getpwuid(user_id).pw_name)
    except ImportError:
        return None  # Windows reports every file as user 0's.
    except KeyError:
        return redacted_provenance(file_owner=str(user_id))


def _section(settings: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    return found if isinstance(found := settings.get(name), dict) else {}
