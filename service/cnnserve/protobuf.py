"""Message classes for the few fields that we use of others' protocol buffers. Binary messages keep the rest."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# A field's number and type, which is the name of a scalar, an enum or a message. A type in a list is repeated.
Fields = dict[str, tuple[int, str | list[str]]]
_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {name: _Field.Type.Value(f"TYPE_{name.upper()}") for name in ("string", "bytes", "int64", "bool")}


def message_class(root: str, messages: dict[str, Fields], enums: dict[str, list[str]] | None = None) -> Any:
    """An enum's values are numbered from 0."""
    schema = descriptor_pb2.FileDescriptorProto(name=root)
    for enum_name, names in (enums or {}).items():
        enum = schema.enum_type.add(name=enum_name)
        for number, name in enumerate(names):
            enum.value.add(name=name, number=number)
    for message_name, fields in messages.items():
        message = schema.message_type.add(name=message_name)
        for name, (number, declared) in fields.items():
            kind = declared[0] if isinstance(declared, list) else declared
            label = _Field.LABEL_REPEATED if isinstance(declared, list) else _Field.LABEL_OPTIONAL
            if kind in _SCALARS:
                message.field.add(name=name, number=number, label=label, type=_SCALARS[kind])
            else:
                named_type = _Field.TYPE_MESSAGE if kind in messages else _Field.TYPE_ENUM
                message.field.add(name=name, number=number, label=label, type=named_type, type_name=f".{kind}")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(schema)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(root))
