"""`runlake examples`."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer

from runlake.cli.output.terminal import counted, say, warn
from runlake.errors import UsageError


def examples(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="The folder to write the examples to.")] = Path(
        "examples"
    ),
) -> None:
    """Write the example logs, and a prefect.yaml that loads them. No file is overwritten."""
    folder, written = folder.expanduser(), 0
    try:
        for path, content in _files(folder).items():
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                written += 1
            elif path.read_bytes() != content:
                warn(f"{path} exists with other content, and was left as it is.")
    except OSError as error:
        raise UsageError(f"Cannot write {error.filename or folder}: {error.strerror}. Name another folder.") from None
    say(f"Wrote {counted(written, 'file')} to {folder}.")
    say(f"Try: runlake ingest {shlex.quote(str(folder / 'logs'))}")


def _files(folder: Path) -> dict[Path, bytes]:
    from importlib.resources import files

    shipped = files("runlake") / "examples"
    deployment = (shipped / "prefect.yaml").read_text("utf-8")
    # A worker runs in another folder, so the paths are absolute. A JSON string is valid YAML.
    for placeholder, path in (("/mnt/experiments", folder / "logs"), ("/srv/runlake/lake", Path("lake"))):
        deployment = deployment.replace(placeholder, json.dumps(str(path.resolve()), ensure_ascii=False))
    logs = {folder / "logs" / log.name: log.read_bytes() for log in (shipped / "logs").iterdir()}
    return logs | {folder / "prefect.yaml": deployment.encode()}
