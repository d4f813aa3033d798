"""kafka-console-producer and kafka-console-consumer."""

from collections.abc import Sequence

from harness.admin import unique_name
from harness.java import install_kafka, kafka_tool
from harness.process import run
from suites.model import Suite, Target, expect_equal


def _produce(target: Target, topic: str, lines: Sequence[str], *arguments: str) -> None:
    command = [*kafka_tool("ConsoleProducer", target.bootstrap), "--topic", topic, *arguments]
    run(command, stdin="".join(f"{line}\n" for line in lines))


def _consume(target: Target, topic: str, count: int, *arguments: str) -> list[str]:
    command = [*kafka_tool("consumer.ConsoleConsumer", target.bootstrap), "--topic", topic, *arguments]
    return run([*command, "--max-messages", str(count), "--timeout-ms", "60000"]).stdout.splitlines()


def group_reads_keys_and_headers_and_resumes(target: Target) -> None:
    topic, group = target.admin.create_topic(4), unique_name("group")
    parse = ["--reader-property", "parse.key=true", "--reader-property", "parse.headers=true"]
    show = ["--formatter-property", "print.key=true", "--formatter-property", "print.headers=true"]
    for visit in ("first", "second"):
        lines = [f"visit:{visit},number:{n}\tkey-{n % 17:02}\tvalue-{n}" for n in range(300)]
        _produce(target, topic, lines, *parse)
        consumed = _consume(target, topic, len(lines), "--group", group, "--from-beginning", *show)
        # The sort is stable, so this also checks the order of each key's records.
        expect_equal(f"records of the {visit} visit", sorted(consumed, key=_key), sorted(lines, key=_key))


def _key(line: str) -> list[str]:
    return line.split("\t")[1:2]


def java_codecs_into_a_topic_made_on_demand(target: Target) -> None:
    """Java frames snappy and lz4 differently from librdkafka."""
    topic = unique_name("topic")
    sent = []
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        lines = [f"{codec * 20}-{n}" for n in range(1000)]
        _produce(target, topic, lines, "--compression-codec", codec)
        sent += lines
    expect_equal("records", _consume(target, topic, len(sent) - 7, "--partition", "0", "--offset", "7"), sent[7:])


SUITE = Suite(
    "java-console", [group_reads_keys_and_headers_and_resumes, java_codecs_into_a_topic_made_on_demand], install_kafka
)
