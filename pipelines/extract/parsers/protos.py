"""Protobuf classes built at run time from the few fields that are read, so that no tracker need be installed."""

from collections.abc import Mapping
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_Field = descriptor_pb2.FieldDescriptorProto


def message_classes(messages: Mapping[str, str]) -> dict[str, Any]:
    """Build a protobuf class for each message, whose fields are given as `[repeated] TYPE NAME NUMBER; ...`."""
    # In proto2 every field knows whether it was set, which tells a logged 0 from no value.
    schema = descriptor_pb2.FileDescriptorProto(name="schema.proto", syntax="proto2")
    for message_name, fields in messages.items():
        message = schema.message_type.add(name=message_name)
        for declaration in fields.split(";"):
            *repeated, kind, name, number = declaration.split()
            field = message.field.add(name=name, number=int(number))
            field.label = _Field.LABEL_REPEATED if repeated else _Field.LABEL_OPTIONAL
            if kind in messages:
                field.type, field.type_name = _Field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(_Field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in messages}


def text(field: bytes) -> str:
    """Decode a text field. Such fields are declared as bytes, so that invalid UTF-8 does not fail the whole record."""
    return field.decode(errors="backslashreplace")
