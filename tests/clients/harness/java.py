"""Command lines for the programs in Kafka's jars, and what its perf tools print."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from harness import install
from harness.process import HarnessError, tail

# The tools live for seconds, so the optimizing compiler and a concurrent collector would only take CPU from them.
SHORT_LIVED_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m")


def java_command(main_class: str, jvm_options: Sequence[str] = SHORT_LIVED_JVM) -> list[str]:
    return [str(install.java()), *jvm_options, "-cp", f"{install.kafka_libs()}/*", main_class]


def kafka_tool(name: str, bootstrap: str, jvm_options: Sequence[str] = SHORT_LIVED_JVM) -> list[str]:
    return [*java_command(f"org.apache.kafka.tools.{name}", jvm_options), "--bootstrap-server", bootstrap]


def install_kafka() -> None:
    install.java()
    install.kafka_libs()


@dataclass(frozen=True)
class ProducerSummary:
    """The last line of kafka-producer-perf-test."""

    records: int

    @staticmethod
    def parse(output: str) -> "ProducerSummary":
        summaries = re.findall(r"(\d+) records sent, .* ms 99th", output)
        if not summaries:
            raise HarnessError(f"no summary from kafka-producer-perf-test:\n{tail(output)}")
        return ProducerSummary(int(summaries[-1]))


@dataclass(frozen=True)
class ConsumerSummary:
    """The one row of kafka-consumer-perf-test."""

    records: int
    mebibytes: float

    @staticmethod
    def parse(output: str) -> "ConsumerSummary":
        row = re.search(r"^\d{4}-[^,]+, [^,]+, ([\d.]+), [^,]+, (\d+), ", output, re.MULTILINE)
        if not row:
            raise HarnessError(f"no summary from kafka-consumer-perf-test:\n{tail(output)}")
        return ConsumerSummary(records=int(row[2]), mebibytes=float(row[1]))
