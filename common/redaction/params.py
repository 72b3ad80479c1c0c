"""Redact a run's params, where a value's name may be its key or another param."""

from collections.abc import Iterator, Mapping
from typing import TypeVar

from runlake.common.redaction.aliases import redact_key
from runlake.common.redaction.names import REDACTED, is_certain_secret, is_secret, is_secret_name
from runlake.common.redaction.text import redact_value

Value = TypeVar("Value", bound=str | int | float | bool)

# Kubernetes, AWS and others list settings as objects: the field with the name, and those that can have the value.
_VALUE_FIELDS = {
    **dict.fromkeys(("name", "key", "var", "header"), ("value", "val", "default")),
    **dict.fromkeys(("Name", "Key"), ("Value",)),
    "ParameterKey": ("ParameterValue",),
}


def redact(params: Mapping[str, Value]) -> dict[str, Value | str]:
    """Return flat params, whose nested names are joined with dots, with the secrets in keys and values replaced."""
    named_elsewhere = set(_named_by_neighbours(params))
    return {
        redact_key(key): REDACTED if key in named_elsewhere else _redacted(key, value) for key, value in params.items()
    }


def redact_tag(key: str, value: str) -> str:
    """Redact the value of a tag by the rules for a param."""
    return _redacted(key, value)


def _redacted(key: str, value: Value) -> Value | str:
    if is_secret_name(key) and is_secret(key, str(value)):
        return REDACTED
    return redact_value(value, key) if isinstance(value, str) and len(value) > 4 else value


def _named_by_neighbours(params: Mapping[str, Value]) -> Iterator[str]:
    """Yield the keys of the secrets in `{name: API_KEY, value: X}`, `[password, X]` and `[--hub_token, X]`."""
    for key, name in params.items():
        if not isinstance(name, str):
            continue
        field = key.rpartition(".")[2]
        is_listed = field.isdecimal() and len(field) < 10
        for other in [str(int(field) + 1)] if is_listed else _VALUE_FIELDS.get(field, ()):
            test = is_certain_secret if is_listed and not name.startswith("--") else is_secret
            if (neighbour := key.removesuffix(field) + other) in params and test(name[:100], str(params[neighbour])):
                yield neighbour
