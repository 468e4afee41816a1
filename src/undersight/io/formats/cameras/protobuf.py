"""Decoding of Protocol Buffers messages without a schema."""

import struct
from collections import defaultdict

_VARINT, _FIXED64, _LENGTH_DELIMITED, _FIXED32 = 0, 1, 2, 5
_MAX_VARINT_BYTES = 10


class ProtobufMessage:
    """The fields of one message, by number. Fixed-width fields are taken as floats.

    Parsing stops at zero padding. A malformed message raises `ValueError`.
    """

    def __init__(self, data: bytes) -> None:
        self._fields: dict[int, list[int | float | bytes]] = defaultdict(list)
        position = 0
        while position < len(data) and data[position]:
            key, position = _read_varint(data, position)
            wire_type = key & 7
            value: int | float | bytes
            if wire_type == _VARINT:
                value, position = _read_varint(data, position)
            else:
                if wire_type == _LENGTH_DELIMITED:
                    length, position = _read_varint(data, position)
                elif wire_type in (_FIXED32, _FIXED64):
                    length = 4 if wire_type == _FIXED32 else 8
                else:
                    raise ValueError(f"unknown protobuf wire type {wire_type}")
                value, position = data[position : position + length], position + length
                if position > len(data):
                    raise ValueError("a protobuf field extends past its message")
                if wire_type != _LENGTH_DELIMITED:
                    value = struct.unpack("<f" if length == 4 else "<d", value)[0]
            self._fields[key >> 3].append(value)

    def get_messages(self, number: int) -> list["ProtobufMessage"]:
        """Return a repeated message field."""
        return [ProtobufMessage(item) for item in self._fields[number] if isinstance(item, bytes)]

    def get_message(self, number: int) -> "ProtobufMessage":
        """Return a message field, or an empty message."""
        return next(iter(self.get_messages(number)), None) or ProtobufMessage(b"")

    def get_text(self, number: int) -> str:
        """Return a string field, or ""."""
        values = (item for item in self._fields[number] if isinstance(item, bytes))
        return next(values, b"").decode(errors="replace")

    def get_float(self, number: int, default: float = float("nan")) -> float:
        """Return a float or double field."""
        return next((item for item in self._fields[number] if isinstance(item, float)), default)

    def get_unsigned(self, number: int, default: int = 0) -> int:
        """Return a plain varint field."""
        return next((item for item in self._fields[number] if isinstance(item, int)), default)

    def get_signed(self, number: int) -> int:
        """Return a zigzag-encoded varint field, or 0."""
        value = self.get_unsigned(number)
        return (value >> 1) ^ -(value & 1)


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    """Return the value and the position after it."""
    value = 0
    for index, byte in enumerate(data[position : position + _MAX_VARINT_BYTES]):
        value |= (byte & 0x7F) << 7 * index
        if not byte & 0x80:
            return value, position + index + 1
    raise ValueError("a protobuf varint is unterminated")
