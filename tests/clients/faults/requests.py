"""The requests that librdkafka lacks or cannot aim at one node, and for which Kafka's tools would need a JVM."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from faults.wire import NULL, TIMEOUT_MS, Reply, array, ask, fields, int32, int64, string
from harness.cluster import STANDARD_PORT

Partition = tuple[str, int]

FETCH, LIST_OFFSETS, ALTER_REPLICA_LOG_DIRS, DESCRIBE_LOG_DIRS = 1, 2, 34, 35
ELECT_LEADERS, ALTER_PARTITION_REASSIGNMENTS, DESCRIBE_QUORUM = 43, 45, 55
CONSUMER, ANY_EPOCH, EARLIEST = -1, -1, -2
PREFERRED, READ_COMMITTED = b"\0", b"\1"
FETCH_BYTES = 4 << 20
THROTTLE_TIME_BYTES = 4


@dataclass(frozen=True)
class Quorum:
    leader: int
    high_watermark: int
    voters_log_ends: dict[int, int]


@dataclass(frozen=True)
class Folder:
    is_offline: bool
    is_taking_a_move: bool


def describe_quorum(node: int) -> Quorum:
    reply = ask(node, DESCRIBE_QUORUM, 0, fields(_only(("__cluster_metadata", 0))))
    reply.expect_no_error()
    _enter_only(reply)
    leader, _epoch, high_watermark = reply.integer(4), reply.integer(4), reply.integer(8)
    return Quorum(leader, high_watermark, dict(reply.structs(lambda: (reply.integer(4), reply.integer(8)))))


def reassign(node: int, targets: Mapping[Partition, Sequence[int]], port: int = STANDARD_PORT) -> None:
    def topic(name: str) -> bytes:
        own = ((index, replicas) for (other, index), replicas in targets.items() if other == name)
        return fields(string(name), array(fields(int32(index), array(map(int32, to))) for index, to in own))

    body = fields(int32(TIMEOUT_MS), array(map(topic, sorted({name for name, _ in targets}))))
    reply = ask(node, ALTER_PARTITION_REASSIGNMENTS, 0, body, port)
    reply.skip(THROTTLE_TIME_BYTES)
    reply.expect_no_error(has_message=True)

    def partition() -> None:
        reply.skip(4)
        reply.expect_no_error(has_message=True)

    _each_partition(reply, partition)


def elect_preferred(node: int) -> None:
    """Wherever the preferred replica can lead."""
    reply = ask(node, ELECT_LEADERS, 2, fields(PREFERRED, NULL, int32(TIMEOUT_MS)))
    reply.skip(THROTTLE_TIME_BYTES)
    reply.expect_no_error()


def move_to_folder(node: int, partition: Partition, folder: str) -> None:
    topic = fields(string(partition[0]), array([int32(partition[1])]))
    reply = ask(node, ALTER_REPLICA_LOG_DIRS, 2, fields(array([fields(string(folder), array([topic]))])))
    reply.skip(THROTTLE_TIME_BYTES)
    _enter_only(reply)


def describe_folders(node: int) -> list[Folder]:
    reply = ask(node, DESCRIBE_LOG_DIRS, 2, fields(NULL))
    reply.skip(THROTTLE_TIME_BYTES)

    def is_future() -> bool:
        reply.skip(4 + 8 + 8)  # Index, size and lag.
        return bool(reply.integer(1))

    def folder() -> Folder:
        error, _path = reply.integer(2), reply.blob()
        return Folder(bool(error), any(_each_partition(reply, is_future)))

    return reply.structs(folder)


def log_start(leader: int, partition: Partition) -> int:
    wanted = _only(partition, int32(ANY_EPOCH), int64(EARLIEST))
    reply = ask(leader, LIST_OFFSETS, 6, fields(int32(CONSUMER), READ_COMMITTED, wanted))
    reply.skip(THROTTLE_TIME_BYTES)
    _enter_only(reply)
    reply.skip(8)  # The timestamp.
    return reply.integer(8)


def fetch(node: int, partition: Partition, offset: int) -> tuple[bytes, int]:
    """Batches from a leader or a follower, and its last stable offset."""
    wanted = _only(partition, int32(ANY_EPOCH), int64(offset), int32(ANY_EPOCH), int64(-1), int32(FETCH_BYTES))
    no_wait, no_session = int32(0, 0), int32(0, -1)
    body = fields(
        int32(CONSUMER), no_wait, int32(FETCH_BYTES), READ_COMMITTED, no_session, wanted, array([]), string("")
    )
    reply = ask(node, FETCH, 12, body)
    reply.skip(THROTTLE_TIME_BYTES)
    reply.expect_no_error()
    reply.skip(4)  # The session.
    _enter_only(reply)
    _high_watermark, stable, _start = reply.integer(8), reply.integer(8), reply.integer(8)
    reply.structs(lambda: reply.skip(8 + 8))  # Aborted transactions.
    reply.skip(4)  # The preferred replica.
    return reply.blob(), stable


def _only(partition: Partition, *rest: bytes) -> bytes:
    """A list of topics that names one partition."""
    return array([fields(string(partition[0]), array([fields(int32(partition[1]), *rest)]))])


def _enter_only(reply: Reply) -> None:
    """Reads a list of topics up to and including the error code of its one partition."""
    _topics, _name, _partitions, _index = reply.length(), reply.blob(), reply.length(), reply.integer(4)
    reply.expect_no_error()


def _each_partition(reply: Reply, read: Callable[[], object]) -> list[object]:
    topics = reply.structs(lambda: (reply.blob(), reply.structs(read)))
    return [item for _name, items in topics for item in items]
