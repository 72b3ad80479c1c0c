"""Send alerts as Prefect events, which can trigger Prefect's automations."""

from collections.abc import Sequence
from typing import Any

import httpx
from prefect.client.orchestration import get_client
from prefect.events import Event
from prefect.settings import PREFECT_CLIENT_MAX_RETRIES, temporary_settings

from runlake.common import remote

_EVENTS_PER_REQUEST = 500


def emit(payloads: Sequence[dict[str, Any]]) -> str | None:
    """Post alerts to Prefect's API as events. Return None on success, and otherwise the reason for the failure.

    Prefect's own `emit_event` is not used, because it drops events silently.
    """
    events = [_event(payload).model_dump(mode="json") for payload in payloads]
    try:
        with (
            temporary_settings({PREFECT_CLIENT_MAX_RETRIES: remote.SILENT_ATTEMPTS - 1}),
            get_client({"timeout": remote.TIMEOUT_S}, sync_client=True) as client,
        ):
            for start in range(0, len(events), _EVENTS_PER_REQUEST):
                client.request("POST", "/events", json=events[start : start + _EVENTS_PER_REQUEST]).raise_for_status()
    except (httpx.HTTPError, RuntimeError) as error:
        return f"its API failed ({type(error).__name__})"
    return None


def _event(payload: dict[str, Any]) -> Event:
    resource = {
        "prefect.resource.id": f"runlake.run.{payload['run_id']}" if payload["run_id"] else "runlake.warehouse",
        "prefect.resource.name": (payload["subject"] or payload["warehouse"])[:200],
        "runlake.kind": payload["kind"],
    }
    shown = {name: payload[name] for name in ("kind", "subject", "run_id", "step", "message", "warehouse", "text")}
    return Event(event=f"runlake.{payload['event']}", resource=resource, payload=shown)  # type: ignore[arg-type]
