"""Steps that several suites share."""

import contextlib
from collections.abc import Mapping, Sequence

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, Producer, TopicPartition

from harness.java import kafka_tool
from harness.process import PATIENCE_S, HarnessError, run
from suites.model import Target, expect_equal

MEBIBYTE = 1 << 20


def tool(target: Target, name: str, *arguments: str) -> str:
    return run([*kafka_tool(name, target.bootstrap), *arguments]).stdout


def fill(target: Target, topic: str, timestamps_ms: Sequence[int], value: bytes = b"value") -> None:
    """Writes one record for each timestamp to partition 0. Zero stands for now."""
    failures: list[KafkaError | None] = []
    producer = Producer({"bootstrap.servers": target.bootstrap, "enable.idempotence": True, "batch.size": 65536})
    for number, timestamp_ms in enumerate(timestamps_ms):
        producer.produce(
            topic,
            value,
            f"key-{number}".encode(),
            partition=0,
            timestamp=timestamp_ms,
            on_delivery=lambda error, _: failures.append(error),
        )
    expect_equal("unsent records", producer.flush(PATIENCE_S), 0)
    expect_equal("failed sends", [error for error in failures if error], [])


def read_values(bootstrap: str, topic: str, partition: int) -> list[bytes]:
    """All of a partition, whose offsets must count up from 0."""
    settings = {"bootstrap.servers": bootstrap, "group.id": "none", "enable.auto.commit": False}
    values: list[bytes] = []
    with contextlib.closing(Consumer({**settings, "enable.partition.eof": True, "fetch.wait.max.ms": 10})) as consumer:
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING)])
        while (message := consumer.poll(PATIENCE_S)) is not None:
            if (error := message.error()) and error.code() == KafkaError._PARTITION_EOF:
                return values
            expect_equal(f"the next in {topic}-{partition}", (error, message.offset()), (None, len(values)))
            values.append(message.value() or b"")
    raise HarnessError(f"no end of {topic}-{partition} after {len(values)} records")


def read_committed(bootstrap: str, topic: str) -> list[list[Message]]:
    """Each partition's committed records, up to its first open transaction."""
    settings = {"bootstrap.servers": bootstrap, "group.id": "none", "enable.auto.commit": False, "log_level": 2}
    reading = {"isolation.level": "read_committed", "enable.partition.eof": True, "fetch.wait.max.ms": 10}
    with contextlib.closing(Consumer({**settings, **reading})) as consumer:
        unfinished = set(consumer.list_topics(topic, PATIENCE_S).topics[topic].partitions)
        partitions: list[list[Message]] = [[] for _ in unfinished]
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unfinished])
        while unfinished:
            if (message := consumer.poll(PATIENCE_S)) is None:
                raise HarnessError(f"no end of partitions {unfinished} of {topic}")
            if (error := message.error()) and error.code() == KafkaError._PARTITION_EOF:
                unfinished.discard(message.partition() or 0)
            else:
                expect_equal(f"the error in {topic}", error, None)
                partitions[message.partition() or 0].append(message)
    return partitions


def committed_offsets(bootstrap: str, group: str, topic: str, partitions: int) -> list[int]:
    """Negative where the group has none. It waits for the transactions that hold one."""
    with contextlib.closing(Consumer({"bootstrap.servers": bootstrap, "group.id": group, "log_level": 2})) as consumer:
        wanted = [TopicPartition(topic, partition) for partition in range(partitions)]
        return [found.offset for found in consumer.committed(wanted, PATIENCE_S)]


class Writer:
    """An idempotent producer, none of whose sends may fail."""

    def __init__(self, bootstrap: str, settings: Mapping[str, str] | None = None) -> None:
        own = {"bootstrap.servers": bootstrap, "enable.idempotence": True, "delivery.report.only.error": True}
        self._failures: list[KafkaError] = []
        reports = {"on_delivery": lambda error, _: self._failures.append(error), "log_level": 2}
        self.client = Producer({**own, **reports, **(settings or {})})

    def flush(self) -> None:
        expect_equal("unsent records", self.client.flush(PATIENCE_S), 0)
        expect_equal("failed sends", self._failures, [])
