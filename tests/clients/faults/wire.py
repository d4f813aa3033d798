"""Just enough of the flexible encoding of Kafka's protocol (KIP-482) to ask one node one thing."""

import io
import socket
import struct
from collections.abc import Callable, Iterable
from typing import TypeVar

from harness.cluster import STANDARD_PORT
from harness.network import address

Item = TypeVar("Item")

TIMEOUT_MS = 10_000
NULL = NO_TAGS = b"\0"


class RequestError(Exception):
    """The node refused or did not answer, which a node under faults may do."""


def int32(*numbers: int) -> bytes:
    return struct.pack(f">{len(numbers)}i", *numbers)


def int64(number: int) -> bytes:
    return struct.pack(">q", number)


def string(text: str) -> bytes:
    return _varint(len(text.encode()) + 1) + text.encode()


def array(items: Iterable[bytes]) -> bytes:
    listed = list(items)
    return _varint(len(listed) + 1) + b"".join(listed)


def fields(*parts: bytes) -> bytes:
    return b"".join(parts) + NO_TAGS


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


class Reply:
    def __init__(self, body: bytes) -> None:
        self._rest = io.BytesIO(body)

    def skip(self, size: int) -> None:
        self._rest.read(size)

    def integer(self, size: int) -> int:
        return int.from_bytes(self._rest.read(size), signed=True)

    def blob(self) -> bytes:
        return self._rest.read(self.length())

    def length(self) -> int:
        """Of the array or string that follows. A null one is empty."""
        return max(self._varint() - 1, 0)

    def structs(self, read: Callable[[], Item]) -> list[Item]:
        items = []
        for _ in range(self.length()):
            items.append(read())
            self.skip_tags()
        return items

    def skip_tags(self) -> None:
        for _ in range(self._varint()):
            self._varint()
            self.skip(self._varint())

    def expect_no_error(self, *, has_message: bool = False) -> None:
        code = self.integer(2)
        message = self.blob().decode(errors="replace") if has_message else ""
        if code:
            raise RequestError(f"error code {code} {message}".strip())

    def _varint(self) -> int:
        (byte,) = self._rest.read(1)
        return byte if byte < 0x80 else byte & 0x7F | self._varint() << 7


def ask(node: int, key: int, version: int, body: bytes, port: int = STANDARD_PORT) -> Reply:
    request = struct.pack(">hhih", key, version, 0, -1) + NO_TAGS + body
    try:
        with socket.create_connection((address(node), port), 1.5 * TIMEOUT_MS / 1000) as connection:
            connection.sendall(int32(len(request)) + request)
            with connection.makefile("rb") as stream:
                size = int.from_bytes(stream.read(4))
                frame = stream.read(size)
    except OSError as error:
        raise RequestError(f"node {node}: {error}") from None
    if not frame or len(frame) < size:
        raise RequestError(f"node {node} closed the connection")
    reply = Reply(frame)
    reply.skip(4)  # The correlation id.
    reply.skip_tags()
    return reply
