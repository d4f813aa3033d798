"""The move that docs/migrating.md describes, with the settings on that page: from a one-node Kafka, and back to it."""

import itertools
import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ConfigSource, NewTopic

from harness import brokers, install
from harness.admin import Admin
from harness.cluster import Cluster, bootstrap, install_cluster, three_nodes
from harness.java import LOGGING_JVM, SHORT_LIVED_JVM, java_command
from harness.process import PATIENCE_S, REPOSITORY, wait_until
from harness.program import Program
from suites.model import Suite, Target, expect, expect_equal
from suites.steps import Writer, committed_offsets, read_committed

GUIDE = REPOSITORY / "docs" / "migrating.md"
KAFKA = {"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1"}
TOPICS = {
    "orders": {"retention.ms": "86400000", "max.message.bytes": "2000000"},
    "customers": {"cleanup.policy": "compact", "min.compaction.lag.ms": "3600000", "compression.type": "zstd"},
}
PARTITIONS = 2
RECORDS_PER_WAVE = 100
# Two groups that read `orders`. One has read everything at the switch, and the other all but this many records.
CURRENT, BEHIND, LAG = "current", "behind", 30


@dataclass(frozen=True)
class Record:
    """All that a move must keep."""

    key: bytes | None
    value: bytes | None
    headers: object
    timestamp: tuple[int, int]


class Side:
    """One of the two clusters."""

    def __init__(self, address: str, replicas: int) -> None:
        self.bootstrap, self.replicas = address, replicas
        self.admin = Admin(address)

    def topics(self) -> set[str]:
        return {name for name in self.admin.client.list_topics(timeout=PATIENCE_S).topics if not name.startswith("__")}

    def write(self, wave: str) -> None:
        """An aborted transaction comes first, so the copies have other offsets."""
        writer = Writer(self.bootstrap, {"transactional.id": "writer"})
        writer.client.init_transactions(PATIENCE_S)
        for end, label in [(writer.client.abort_transaction, "aborted"), (writer.client.commit_transaction, wave)]:
            writer.client.begin_transaction()
            for topic, number in itertools.product(TOPICS, range(RECORDS_PER_WAVE)):
                key, value = f"{label}-{number}", f"value-{number}" if number % 10 else None
                writer.client.produce(topic, value, key, partition=number % PARTITIONS, headers={"wave": label})
            writer.flush()
            end(PATIENCE_S)
        wait_until("the markers", lambda: all(self._has_wave(topic, wave) for topic in TOPICS))

    def _has_wave(self, topic: str, wave: str) -> bool:
        partitions = read_committed(self.bootstrap, topic)
        return all(records and (records[-1].key() or b"").startswith(wave.encode()) for records in partitions)

    def records(self, topic: str, group: str | None = None) -> list[list[Record]]:
        """Those of each partition, or those that a group has yet to read."""
        starts = committed_offsets(self.bootstrap, group, topic, PARTITIONS) if group else [0] * PARTITIONS
        return [
            [
                Record(it.key(), it.value(), it.headers(), it.timestamp())
                for it in records
                if (it.offset() or 0) >= start
            ]
            for start, records in zip(starts, read_committed(self.bootstrap, topic), strict=True)
        ]

    def last_offsets(self, topic: str) -> list[int]:
        return [records[-1].offset() or 0 for records in read_committed(self.bootstrap, topic)]

    def commit(self, group: str, lag: int) -> None:
        offsets = [
            TopicPartition("orders", index, last + 1 - lag) for index, last in enumerate(self.last_offsets("orders"))
        ]
        self.admin.client.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(group, offsets)])[group].result(
            PATIENCE_S
        )

    def settings(self, topic: str) -> dict[str, str]:
        """The topic's own."""
        resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
        entries = self.admin.client.describe_configs([resource])[resource].result(PATIENCE_S).values()
        return {it.name: it.value for it in entries if ConfigSource(it.source) == ConfigSource.DYNAMIC_TOPIC_CONFIG}

    def alter(self, topic: str, key: str, value: str) -> None:
        change = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource(ConfigResource.Type.TOPIC, topic, incremental_configs=[change])
        self.admin.client.incremental_alter_configs([resource])[resource].result(PATIENCE_S)
        wait_until(f"the new {key}", lambda: self.settings(topic).get(key) == value)


class Move:
    """A running MirrorMaker."""

    def __init__(self, cluster: Cluster, name: str, old: Side, new: Side) -> None:
        self._cluster, self._old, self._new = cluster, old, new
        settings = _from_guide(r"```properties\n(.*?)```").replace("factor=3", f"factor={new.replicas}")
        properties = cluster.folder / f"{name}.properties"
        properties.write_text(settings.replace("kafka:9092", old.bootstrap).replace("bobbin:9092", new.bootstrap))
        self._program = Program(cluster.stack, cluster.folder, name)
        self._program.start(
            [*java_command("org.apache.kafka.connect.mirror.MirrorMaker", LOGGING_JVM, "connect"), properties]
        )

    def await_records(self) -> None:
        """Goes by MirrorMaker's own positions, as the guide does."""
        positions = _from_guide(r"--topic (mm2-offsets\S+)")
        ends = {(topic, index): last for topic in TOPICS for index, last in enumerate(self._old.last_offsets(topic))}

        def copied() -> dict[tuple[str, int], int]:
            records = read_committed(self._new.bootstrap, positions)[0]
            pairs = [(json.loads(it.key() or b"")[1], json.loads(it.value() or b"")) for it in records]
            return {(key["topic"], key["partition"]): value["offset"] for key, value in pairs if "cluster" in key}

        self._await("MirrorMaker's topics", lambda: {positions, *TOPICS} <= self._new.topics())
        self._await("the last records to be copied", lambda: copied() == ends)

    def finish(self) -> None:
        """Waits for the settings and the groups to follow, stops, and deletes MirrorMaker's topics."""
        old, new = self._old, self._new
        self._await("the topics' settings", lambda: all(new.settings(it) == old.settings(it) for it in TOPICS))
        self._await(f"group {CURRENT} to reach the end", lambda: not any(new.records("orders", CURRENT)))
        self._await(f"group {BEHIND}", lambda: min(committed_offsets(new.bootstrap, BEHIND, "orders", PARTITIONS)) >= 0)
        self._program.stop()
        for topic in new.topics():
            if re.fullmatch(_from_guide(r"--delete --topic '(.*?)'"), topic):
                new.admin.delete_topic(topic)
        wait_until("only the copied topics to be left", lambda: new.topics() == set(TOPICS))

    def _await(self, what: str, condition: Callable[[], bool]) -> None:
        def holds() -> bool:
            self._cluster.expect_alive()
            self._program.expect_alive()
            return condition()

        wait_until(what, holds, interval_s=0.5)


def _from_guide(pattern: str) -> str:
    found = re.findall(pattern, GUIDE.read_text(), re.DOTALL)
    expect_equal(f"matches of {pattern} in {GUIDE}", len(found), 1)
    return str(found[0])


def _move(cluster: Cluster, name: str, old: Side, new: Side, retention_ms: int) -> int:
    """Returns how many records the group that is behind would read again."""
    old.write(f"before-{name}")
    for group in (CURRENT, BEHIND):
        old.commit(group, LAG)
    move = Move(cluster, name, old, new)
    move.await_records()

    old.alter("orders", "retention.ms", str(retention_ms))
    old.write(f"during-{name}")
    old.commit(CURRENT, 0)
    old.commit(BEHIND, LAG)
    move.await_records()
    move.finish()

    expect_equal("the topics of the old cluster", old.topics(), set(TOPICS))
    for topic in TOPICS:
        for copy, original in zip(new.records(topic), old.records(topic), strict=True):
            expect_equal(f"the copy of {topic}", copy, original)
    expect(new.last_offsets("orders") != old.last_offsets("orders"), "the offsets needed no translation")
    position = committed_offsets(new.bootstrap, CURRENT, "orders", PARTITIONS)
    expect_equal(f"the position of group {CURRENT}", position, [last + 1 for last in new.last_offsets("orders")])
    unread = new.records("orders", BEHIND)
    for here, there in zip(unread, old.records("orders", BEHIND), strict=True):
        expect_equal(f"the last that group {BEHIND} has yet to read", here[-LAG:], there)
    return sum(len(records) - LAG for records in unread)


def moves_from_kafka_and_back(target: Target) -> str:
    with three_nodes(target.name) as cluster, brokers.kafka(KAFKA, SHORT_LIVED_JVM) as broker:
        kafka, ours = Side(broker.bootstrap, 1), Side(bootstrap(), 3)
        for topic, settings in TOPICS.items():
            kafka.admin.client.create_topics([NewTopic(topic, PARTITIONS, 1, config=settings)])[topic].result(
                PATIENCE_S
            )
        repeats = _move(cluster, "there", kafka, ours, retention_ms=100_000_000)

        for topic in TOPICS:
            kafka.admin.delete_topic(topic)
        repeats += _move(cluster, "back", ours, kafka, retention_ms=200_000_000)
        for topic, settings in TOPICS.items():
            changed = {"retention.ms": "200000000"} if topic == "orders" else {}
            expect_equal(f"the settings of {topic}", kafka.settings(topic), {**settings, **changed})
            expect_equal(f"the records in {topic}", sum(map(len, kafka.records(topic))), 4 * RECORDS_PER_WAVE)
        return f"a group that was behind reads {repeats} records again"


def _install() -> None:
    install_cluster()
    install.jars("connect")


SUITE = Suite(
    "mirror-maker",
    [],
    _install,
    check_timeout_s=900,
    uses_broker=False,
    full_tier_checks=[moves_from_kafka_and_back],
)
