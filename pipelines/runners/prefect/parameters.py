"""Keep the secrets in a flow's URLs out of the parameters that Prefect stores and shows."""

import json
import os
import re
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import Flow

from runlake.common.urls import without_secrets

P = ParamSpec("P")
R = TypeVar("R")

_URLS_VARIABLE = "RUNLAKE_SCHEDULED_URLS"
_WITH_URLS = ("paths", "warehouse", "export")


class RedactingFlow(Flow[P, R]):
    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return redacted(super().serialize_parameters(parameters))

    def with_options(self, **options: Any) -> Flow[P, R]:
        flow = super().with_options(**options)
        flow.__class__ = type(self)  # Prefect builds the copy as a plain `Flow`.
        return flow


def redacting_flow(function: Callable[P, R]) -> Flow[P, R]:
    # Validation is off because Prefect logs every parameter, passwords too, when one fails it.
    return RedactingFlow(function, name="runlake-ingest", validate_parameters=False, persist_result=False)


def redacted(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: _without_secrets(name, value) for name, value in parameters.items()}


def pass_to_subprocesses(parameters: dict[str, Any]) -> None:
    """Put the URLs that have secrets in the environment, where `restored` finds them in a scheduled load."""
    secret = {name: value for name, value in parameters.items() if value != redacted(parameters)[name]}
    os.environ[_URLS_VARIABLE] = json.dumps(secret)


def restored(name: str, urls: R) -> R:
    """Return the value `urls` of the flow parameter `name`, with the secrets that `pass_to_subprocesses` saved.

    URLs that were edited in Prefect are returned unchanged, since they may now point to another host.
    """
    originals: R = json.loads(os.environ.get(_URLS_VARIABLE, "{}")).get(name, urls)
    return originals if _without_secrets(name, originals) == urls else urls


def _without_secrets(name: str, value: object) -> object:
    if isinstance(value, list | tuple):
        return [_without_secrets(name, each) for each in value]
    if name in ("notify", "heartbeat") and value:
        # Any part of such a URL can be its token.
        return value if re.fullmatch(r"\$\{\w+\}", str(value)) else "***"
    return without_secrets(value) if name in _WITH_URLS and isinstance(value, str) else value
