"""Message classes for the few fields that we use of others' protocol buffers. Binary messages keep the rest."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# A field's number and type, which is a scalar's name or another message's. A type in a list is repeated.
Fields = dict[str, tuple[int, str | list[str]]]
_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"string": _Field.TYPE_STRING, "bytes": _Field.TYPE_BYTES, "int64": _Field.TYPE_INT64}


def message_class(root: str, messages: dict[str, Fields]) -> Any:
    schema = descriptor_pb2.FileDescriptorProto(name=root)
    for message_name, fields in messages.items():
        message = schema.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            kind = declared[0] if isinstance(declared, list) else declared
            label = _Field.LABEL_REPEATED if isinstance(declared, list) else _Field.LABEL_OPTIONAL
            if kind in _SCALARS:
                message.field.add(name=name, number=number, label=label, type=_SCALARS[kind])
            else:
                message.field.add(name=name, number=number, label=label, type=_Field.TYPE_MESSAGE, type_name=f".{kind}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(root))
