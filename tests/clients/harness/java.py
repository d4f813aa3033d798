"""Command lines for the programs in Kafka's jars, and what its perf tools print."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import install
from harness.process import HarnessError, tail

# The tools live for seconds, so the optimizing compiler and a concurrent collector would only take CPU from them.
SHORT_LIVED_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m")
# For a program whose log should explain a failure.
LOGGING_JVM = (*SHORT_LIVED_JVM, "-Dlog4j2.level=INFO")


def java_command(main_class: str, jvm_options: Sequence[str] = SHORT_LIVED_JVM, project: str = "kafka") -> list[str]:
    return [str(install.java()), *jvm_options, "-cp", f"{install.jars(project)}/*", main_class]


def own_program(source: Path, jvm_options: Sequence[str] = SHORT_LIVED_JVM) -> list[str]:
    """Runs one of our Java files. A suite compiles it beforehand, with `install.classes`."""
    class_path = f"{install.classes(source)}:{install.class_path(source)}"
    return [str(install.java()), *jvm_options, "-cp", class_path, source.stem]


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
