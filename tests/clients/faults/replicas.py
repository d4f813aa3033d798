"""Compares replicas batch by batch: as running nodes serve them, and as stopped nodes store them."""

import struct
import zlib
from collections.abc import Iterator, Mapping

from faults import requests
from faults.requests import Partition
from faults.wire import RequestError
from harness.cluster import Node
from harness.process import HarnessError

# Base offset, length and, after the leader epoch, magic, CRC and attributes, the last offset's delta.
HEADER = struct.Struct(">qi11xi")
BYTES_OUTSIDE_LENGTH = 12

# By base offset: the offset after the batch, and a checksum of all its bytes.
Batches = dict[int, tuple[int, int]]


def served(node: int, partition: Partition, start: int) -> Batches:
    """From `start` up to what is stable now."""
    batches: Batches = {}
    records, end = requests.fetch(node, partition, start)
    while start < end:
        if not (more := dict(_split(records))):
            raise RequestError(f"node {node} serves nothing of {partition} at {start}, before {end}")
        batches |= more
        if (start := more[max(more)][0]) < end:
            records, _ = requests.fetch(node, partition, start)
    return batches


def stored(node: Node, partition: Partition) -> Batches:
    segments = node.data.glob(f"*/{partition[0]}-{partition[1]}/*.log")
    return {offset: batch for segment in segments for offset, batch in _split(segment.read_bytes())}


def expect_agreement(partition: Partition, copies: Mapping[int, Batches]) -> int:
    """Over the offsets that all of them span. Returns how many batches that is."""
    if not all(copies.values()):
        return 0
    first, last = max(map(min, copies.values())), min(map(max, copies.values()))
    offsets = sorted({offset for copy in copies.values() for offset in copy if first <= offset <= last})
    for offset in offsets:
        found = {node: copy.get(offset) for node, copy in copies.items()}
        if len(set(found.values())) > 1:
            raise HarnessError(f"replicas of {partition} differ at offset {offset}; by node, end and checksum: {found}")
    return len(offsets)


def expect_whole(partition: Partition, node: int, batches: Batches, end: int) -> None:
    reached = 0
    while reached in batches:
        reached = batches[reached][0]
    if reached < end:
        raise HarnessError(f"node {node} stores {partition} only up to offset {reached}, of {end}")


def _split(records: bytes) -> Iterator[tuple[int, tuple[int, int]]]:
    rest = memoryview(records)
    while len(rest) >= HEADER.size:
        base, length, last_delta = HEADER.unpack_from(rest)
        if not HEADER.size <= (size := length + BYTES_OUTSIDE_LENGTH) <= len(rest):
            return
        yield base, (base + last_delta + 1, zlib.crc32(rest[:size]))
        rest = rest[size:]
