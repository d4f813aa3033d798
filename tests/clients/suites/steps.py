"""Steps that the suites of Kafka's admin tools share."""

from collections.abc import Sequence

from confluent_kafka import Producer

from harness.java import kafka_tool
from harness.process import PATIENCE_S, run
from suites.model import Target, expect_equal

MEBIBYTE = 1 << 20


def tool(target: Target, name: str, *arguments: str) -> str:
    return run([*kafka_tool(name, target.bootstrap), *arguments]).stdout


def fill(target: Target, topic: str, timestamps_ms: Sequence[int], value: bytes = b"value") -> None:
    """Writes one record for each timestamp to partition 0. Zero stands for now."""
    producer = Producer({"bootstrap.servers": target.bootstrap, "enable.idempotence": True, "batch.size": 65536})
    for number, timestamp_ms in enumerate(timestamps_ms):
        producer.produce(topic, value, f"key-{number}".encode(), partition=0, timestamp=timestamp_ms)
    expect_equal("unsent records", producer.flush(PATIENCE_S), 0)
