"""The API's message classes, and conversions between messages and Python values.

The classes use a private descriptor pool, so they do not conflict with user-generated stubs.
"""

import dataclasses
from collections.abc import Iterable
from functools import cache
from importlib import resources
from typing import Any, TypeAlias, TypeVar

import numpy as np
from google.protobuf import descriptor_pb2, message_factory
from numpy.typing import DTypeLike, NDArray

from somd._errors import InvalidArgumentError

Message: TypeAlias = Any  # The classes are generated at run time.
_Dataclass = TypeVar("_Dataclass")


def _load_message_classes() -> dict[str, Any]:
    """Redeclares each repeated numeric field as `repeated bytes`, which matches packed encoding.

    Arrays are then copied to and from messages as buffers, with no Python object per element.
    """
    descriptor_set = resources.files("somd").joinpath("api.binpb").read_bytes()
    files = descriptor_pb2.FileDescriptorSet.FromString(descriptor_set).file
    message_types = (message_type for file in files for message_type in file.message_type)
    for field in (field for message_type in message_types for field in message_type.field):
        is_numeric = field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE)
        if field.label == field.LABEL_REPEATED and is_numeric:
            field.type = field.TYPE_BYTES
    return dict(message_factory.GetMessages(files))


_MESSAGE_CLASSES = _load_message_classes()
_POOL = _MESSAGE_CLASSES["som.v1.Rows"].DESCRIPTOR.file.pool
SERVICE = _POOL.FindServiceByName("som.v1.SomService")


def get_message_class(descriptor: Any) -> Any:
    return _MESSAGE_CLASSES[descriptor.full_name]


def unpack_array(buffers: Iterable[bytes], dtype: DTypeLike = "<f8") -> NDArray[Any]:
    """Decodes a packed repeated double or bool field."""
    return np.frombuffer(bytearray().join(buffers), dtype)


def unpack_uint32_array(buffers: Iterable[bytes]) -> NDArray[np.int64]:
    """Decodes packed varints: 7 bits per byte, little-endian, top bit clear in the last byte."""
    data = unpack_array(buffers, np.uint8)
    end_indices = (data < 0x80).nonzero()[0]
    values = data.take(end_indices).astype(np.int64)
    has_more_bytes: Any = True
    for offset in range(1, 5):
        # For the first value the index wraps to the last byte, which also ends a varint.
        previous_bytes = data.take(end_indices - offset, mode="wrap")
        has_more_bytes &= previous_bytes >= 0x80
        if not has_more_bytes.any():
            break
        values = np.where(has_more_bytes, values << 7 | previous_bytes & 0x7F, values)
    return values


def pack_uint32_array(values: NDArray[np.uint32]) -> bytes:
    """The inverse of `unpack_uint32_array`."""
    bit_count = int(values.max(initial=0)).bit_length()
    if bit_count <= 7:
        return values.astype(np.uint8).tobytes()
    shifted = values[:, None] >> np.arange(0, bit_count, 7, dtype=np.uint32)
    data = shifted.astype(np.uint8)
    data[shifted >= 0x80] |= 0x80
    is_present = shifted > 0
    is_present[:, 0] = True
    return bytes(data[is_present].tobytes())


def unpack_sint32_array(buffers: Iterable[bytes]) -> NDArray[np.int64]:
    """Decodes packed ZigZag varints, whose lowest bit is the sign."""
    zigzag = unpack_uint32_array(buffers)
    return (zigzag >> 1) ^ -(zigzag & 1)


@cache
def _get_enum_names(enum: Any) -> dict[int, str]:
    """Maps enum numbers to short names ("hex" for LATTICE_HEX), omitting UNSPECIFIED."""
    prefix = enum.values_by_number[0].name.removesuffix("UNSPECIFIED")
    return {
        value.number: value.name.removeprefix(prefix).lower()
        for value in enum.values
        if value.number
    }


def _get_enum_number(short_name: object, enum: Any) -> int:
    number_by_name = {name: number for number, name in _get_enum_names(enum).items()}
    if short_name not in number_by_name:
        raise ValueError(f"expected one of {', '.join(number_by_name)}")
    return number_by_name[str(short_name)]


def _get_map_value_enum(field: Any) -> Any:
    """Returns the value type of a map of enums, or None for any other field."""
    entry = field.message_type
    is_map = entry and entry.GetOptions().map_entry
    return entry.fields_by_name["value"].enum_type if is_map else None


def _convert_enum_names(value: Any, field: Any) -> Any:
    if field.enum_type:
        return _get_enum_number(value, field.enum_type)
    if enum := _get_map_value_enum(field):
        return {key: _get_enum_number(name, enum) for key, name in dict(value).items()}
    return value


def set_field(message: Message, name: str, value: Any, display_name: str = "") -> None:
    """Sets the field `name` unless `value` is None. Errors use `display_name` if it is set."""
    if value is None:
        return
    python_value = value.item() if isinstance(value, np.generic) else value
    field = message.DESCRIPTOR.fields_by_name[name]
    try:
        message.MergeFrom(type(message)(**{name: _convert_enum_names(python_value, field)}))
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgumentError(
            f"invalid {display_name or name} {python_value!r}: {error}"
        ) from None


def make_message(type_name: str, /, **fields: Any) -> Message:
    """Creates a som.v1 message. Enums are short names, and None leaves a field unset."""
    message = _MESSAGE_CLASSES[f"som.v1.{type_name}"]()
    for name, value in fields.items():
        set_field(message, name, value)
    return message


def get_field(message: Message, name: str) -> Any:
    """Returns the field `name` in the representation that `set_field` accepts."""
    field = message.DESCRIPTOR.fields_by_name[name]
    value = getattr(message, name)
    if field.enum_type:
        return _get_enum_names(field.enum_type).get(value)
    if field.containing_oneof and not message.HasField(name):
        return None
    if isinstance(value, str | int | float):
        return value
    if enum := _get_map_value_enum(field):
        return {key: _get_enum_names(enum).get(number) for key, number in value.items()}
    return dict(value) if hasattr(value, "keys") else tuple(value)


def to_dataclass(
    dataclass_type: type[_Dataclass], message: Message, /, **overrides: Any
) -> _Dataclass:
    """Copies the same-named fields of `message` into a dataclass, except those in `overrides`."""
    names = (field.name for field in dataclasses.fields(dataclass_type))  # type: ignore[arg-type]
    return dataclass_type(
        **{name: get_field(message, name) for name in names if name not in overrides}, **overrides
    )
