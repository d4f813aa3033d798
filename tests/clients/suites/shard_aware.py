"""Real clients on a shard-aware listener. Each check starts its own Bobbin, from the configuration that we ship."""

import contextlib
import http.client
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from harness import brokers, install
from harness.admin import unique_name
from harness.java import install_kafka, kafka_tool
from harness.process import PATIENCE_S, REPOSITORY, run, wait_until
from suites import franz_go
from suites.model import Suite, Target, expect, expect_equal
from suites.steps import tool

CONFIG = REPOSITORY / "config" / "shard-aware.properties"
BROKER_IDS = [1, 1_000_001, 2_000_001]
PARTITIONS = 2 * len(BROKER_IDS)
SETTINGS = {
    "listeners": "PLAINTEXT://127.0.0.1:0,SHARDS://127.0.0.1:0",
    "admin.listener": "127.0.0.1:0",
    "num.shards": str(len(BROKER_IDS)),
    "group.initial.rebalance.delay.ms": "0",
}
# With so many keys, every partition gets some.
LINES = [f"key-{number:04}\tvalue-{number}" for number in range(600)]
INPUT = "".join(f"{line}\n" for line in LINES)


@dataclass(frozen=True)
class Node:
    """One broker, by each of its listeners."""

    standard: Target
    aware: Target
    admin: str

    def crossed_bytes(self) -> int:
        with contextlib.closing(http.client.HTTPConnection(self.admin, timeout=PATIENCE_S)) as connection:
            connection.request("GET", "/metrics")
            page = connection.getresponse().read().decode()
        samples = re.findall(r"^bobbin_cross_core_record_bytes_total\S* (\d+)$", page, re.MULTILINE)
        expect(samples, "/metrics has no count of cross-core record bytes")
        return sum(map(int, samples))


@contextlib.contextmanager
def _node() -> Iterator[Node]:
    with brokers.bobbin(install.bobbin("dev"), SETTINGS, file=CONFIG) as broker:

        def logged(pattern: str) -> str:
            wait_until(f"a line like {pattern!r}", lambda: re.search(pattern, broker.log()))
            return str(re.findall(pattern, broker.log())[0])

        aware, admin = logged(r"on (\S+) for shard 0 of SHARDS"), logged(r"admin listening on http://(\S+)\n")
        yield Node(Target("bobbin", broker.bootstrap, False), Target("bobbin", aware, False), admin)
        broker.terminate()


def _compare_listeners(traffic: Callable[[Target], object]) -> str:
    with _node() as node:
        traffic(node.aware)
        expect_equal("bytes across cores on the shard-aware listener", node.crossed_bytes(), 0)
        traffic(node.standard)
        crossed = node.crossed_bytes()
        expect(crossed > 0, "no bytes crossed cores on the standard listener either, so the zero shows nothing")
        return f"0 bytes crossed cores; {crossed} on the standard listener"


def _expect_round_trip(target: Target, topic: str, consumed: str) -> None:
    expect_equal("records", sorted(consumed.splitlines()), LINES)
    expect(all(target.admin.end_offsets(topic, PARTITIONS)), "a partition got no record")


def _java_traffic(target: Target) -> None:
    topic = target.admin.create_topic(PARTITIONS)
    producer = [*kafka_tool("ConsoleProducer", target.bootstrap), "--reader-property", "parse.key=true"]
    run([*producer, "--topic", topic], stdin=INPUT)
    group = ["--topic", topic, "--group", unique_name("group"), "--from-beginning"]
    output = ["--formatter-property", "print.key=true", "--max-messages", str(len(LINES)), "--timeout-ms", "60000"]
    _expect_round_trip(target, topic, tool(target, "consumer.ConsoleConsumer", *group, *output))


def _kcat_traffic(target: Target) -> tuple[str, str]:
    """Returns the topic and the group."""
    topic, group = target.admin.create_topic(PARTITIONS), unique_name("group")
    kcat = [str(install.kcat()), "-b", target.bootstrap, "-K", r"\t"]
    run([*kcat, "-P", "-t", topic], stdin=INPUT)
    _expect_round_trip(target, topic, run([*kcat, "-G", group, "-X", "auto.offset.reset=earliest", "-e", topic]).stdout)
    return topic, group


def _franz_go_traffic(target: Target) -> None:
    passed, _ = franz_go.run_group_etl(target, "^TestGroupETL$/^range$", records=2000)
    expect("range" in passed, "franz-go skipped its test")


def java_group_keeps_records_on_their_core(_: Target) -> str:
    return _compare_listeners(_java_traffic)


def kcat_group_keeps_records_on_their_core(_: Target) -> str:
    return _compare_listeners(_kcat_traffic)


def franz_go_group_keeps_records_on_their_core(_: Target) -> str:
    return _compare_listeners(_franz_go_traffic)


def tools_place_partitions_and_change_settings(_: Target) -> None:
    with _node() as node:
        ids = [str(BROKER_IDS[shard]) for shard in (2, 2, 0, 1)]
        tool(node.aware, "TopicCommand", "--create", "--topic", "placed", "--replica-assignment", ",".join(ids))
        said = tool(node.aware, "TopicCommand", "--describe", "--topic", "placed")
        rows = re.findall(r"Leader: (\d+)\s+Replicas: (\d+)\s+Isr: (\d+)", said)
        expect_equal("leaders, replicas and in-sync sets", rows, [(broker,) * 3 for broker in ids])

        tool(node.aware, "ConfigCommand", "--alter", "--broker", ids[0], "--add-config", "log.retention.ms=123456")
        said = tool(node.aware, "ConfigCommand", "--describe", "--entity-type", "brokers")
        shown = re.findall(r"for broker (\d+) are:\s+log.retention.ms=123456", said)
        expect_equal("brokers with the node's setting", sorted(map(int, shown)), BROKER_IDS)


def tools_see_each_group_and_partition_once(_: Target) -> None:
    with _node() as node:
        topic, group = _kcat_traffic(node.aware)
        groups = "consumer.group.ConsumerGroupCommand"
        expect_equal("groups", tool(node.aware, groups, "--list").split(), [group])
        rows = [row.split() for row in tool(node.aware, groups, "--describe", "--group", group).splitlines()]
        expect_equal("lags", [row[5] for row in rows if row[:2] == [group, topic]], ["0"] * PARTITIONS)

        said = tool(node.aware, "LogDirsCommand", "--describe", "--topic-list", topic)
        held = [
            (partition["partition"], broker["broker"])
            for broker in json.loads(said.splitlines()[-1])["brokers"]
            for partition in broker["logDirs"][0]["partitions"]
        ]
        partitions = node.aware.admin.client.list_topics(topic, PATIENCE_S).topics[topic].partitions
        leaders = [(f"{topic}-{index}", partition.leader) for index, partition in partitions.items()]
        expect_equal("partitions and their brokers", sorted(held), sorted(leaders))


def _install() -> None:
    install_kafka()
    install.kcat()
    install.franz_go_tests()
    install.bobbin("dev")


SUITE = Suite(
    "shard-aware",
    [
        java_group_keeps_records_on_their_core,
        kcat_group_keeps_records_on_their_core,
        franz_go_group_keeps_records_on_their_core,
        tools_place_partitions_and_change_settings,
        tools_see_each_group_and_partition_once,
    ],
    _install,
    uses_broker=False,
)
