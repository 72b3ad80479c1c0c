"""What a load is asked to do, whether by the command, by `runlake.ingest` or by the flow."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

AnyPath = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Request:
    """The parameters of `runlake.ingest`. The class has no `repr`, since its URLs can hold secrets."""

    paths: Sequence[str]
    warehouse: AnyPath | None = None
    exclude: Sequence[str] = ()
    workers: int | None = None
    strict: bool = False
    export: Sequence[str] = ()
    notify: Sequence[str] = ()
    fail_on: str | None = None
    heartbeat: str | None = None


def as_list(given: AnyPath | Iterable[AnyPath] | None) -> list[str]:
    """Return one path, several paths or None as a list of strings."""
    return [os.fspath(given)] if isinstance(given, str | os.PathLike) else [os.fspath(each) for each in given or ()]
