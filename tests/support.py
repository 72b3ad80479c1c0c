"""Small tools that many tests share."""

import itertools
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import runlake
from runlake.pipelines.discover.sources import list_local
from runlake.pipelines.extract.file import File
from runlake.pipelines.settings import FileSettings
from runlake.warehouse.query.connection import connect_to
from runlake.warehouse.storage.manifest import read_snapshot

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples" / "logs"
FIXTURES = ROOT / "tests" / "fixtures"
COMMAND = str(Path(sys.executable).with_name("runlake"))

_clock = itertools.count(int(time.time()) - 400 * 86400, 60)


def write(path, content):
    """Write a file that is a minute newer than the one written before it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    os.utime(path, (next(_clock),) * 2)
    return path


def as_file(path, **settings):
    return File(list_local(str(path)), FileSettings("*", **settings))


def state(history, **fields):
    """The text of a `trainer_state.json`."""
    fields = {"global_step": history[-1]["step"] if history else 0, "max_steps": 1000, "log_history": history} | fields
    return json.dumps(fields, indent=2, sort_keys=True) + "\n"


def query(lake, sql):
    with connect_to(read_snapshot(lake), script=sql) as connection:
        return connection.execute(sql).fetchall()


def load(folder, files):
    """Write `files` under `folder/logs`, ingest them into `folder/lake`, and return that warehouse."""
    (folder / "logs").mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write(folder / "logs" / name, content)
    runlake.ingest(folder / "logs", warehouse=folder / "lake")
    return folder / "lake"


def run_command(*arguments, **options):
    return subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
