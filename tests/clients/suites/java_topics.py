"""kafka-topics."""

import re

from harness.admin import unique_name
from harness.java import install_kafka, kafka_tool
from harness.process import run, wait_until
from suites.model import Suite, Target, expect, expect_equal


def _topics(target: Target, *arguments: str) -> str:
    return run([*kafka_tool("TopicCommand", target.bootstrap), *arguments]).stdout


def creates_describes_lists_and_deletes(target: Target) -> None:
    topic = unique_name("topic")
    created = _topics(target, "--create", "--topic", topic, "--partitions", "3", "--config", "retention.ms=7200000")
    expect_equal("the answer to --create", created.strip(), f"Created topic {topic}.")

    heading, *rows = _topics(target, "--describe", "--topic", topic).splitlines()
    shape = rf"Topic: {topic}\s+TopicId: [\w-]{{22}}\s+PartitionCount: 3\s+ReplicationFactor: 1\s+Configs: (\S*)"
    described = re.match(shape, heading)
    expect(described and "retention.ms=7200000" in described[1].split(","), f"--describe printed {heading!r}")
    led_by_only_replica = r"Partition: (\d+)\s+Leader: (\d+)\s+Replicas: \2\s+Isr: \2\s"
    expect_equal("partitions", [row[0] for row in re.findall(led_by_only_replica, "\n".join(rows))], ["0", "1", "2"])

    expect(topic in _topics(target, "--list").split(), "--list lacks the new topic")
    _topics(target, "--delete", "--topic", topic)
    wait_until("--list to lack the deleted topic", lambda: topic not in _topics(target, "--list").split())


def explains_refusals(target: Target) -> None:
    existing = target.admin.create_topic(1)
    for arguments, exception in [
        (["--topic", existing], "TopicExistsException"),
        (["--topic", unique_name("topic"), "--replication-factor", "3"], "InvalidReplicationFactorException"),
        (["--topic", unique_name("topic"), "--config", "no.such.key=1"], "InvalidConfigurationException"),
    ]:
        done = run([*kafka_tool("TopicCommand", target.bootstrap), "--create", *arguments], check=False)
        said = done.stdout + done.stderr
        expect(done.returncode != 0 and exception in said, f"{arguments} did not end in {exception}:\n{said}")


SUITE = Suite("java-topics", [creates_describes_lists_and_deletes, explains_refusals], install_kafka)
