"""kafka-transactions, kafka-groups, and Java's consumer with KIP-848, on three nodes."""

import re

from harness.admin import unique_name
from harness.cluster import Cluster, bootstrap, install_cluster, three_nodes
from harness.java import kafka_tool
from harness.process import PATIENCE_S, wait_until
from harness.program import Program
from suites.cluster_confluent import transactional_producer
from suites.confluent import Sender, numbered, values_of
from suites.model import Suite, Target, expect, expect_equal
from suites.steps import read_committed, tool


def _expect_row(target: Target, pattern: str, name: str, *arguments: str) -> None:
    said = tool(target, name, *arguments)
    expect(re.search(pattern, said, re.MULTILINE), f"{name} {arguments} did not say {pattern!r}, but:\n{said}")


def _an_open_transaction_is_shown_and_aborted(cluster: Cluster, target: Target) -> None:
    topic, name = cluster.create_topic([[1, 2, 3]]), unique_name("transaction")
    partition = ("--topic", topic, "--partition", "0")
    producer = transactional_producer(name)
    producer.begin_transaction()
    producer.produce(topic, b"never committed")
    producer.flush(PATIENCE_S)
    Sender(target).send(topic, 1, [b"held up"])
    expect_equal("records behind the open transaction", read_committed(bootstrap(), topic), [[]])

    _expect_row(target, rf"^{name}\s+\d\s+\d+\s+Ongoing", "TransactionsCommand", "list")
    described = rf"{name}\s+\d+\s+0\s+Ongoing\s+600000\s.*{topic}-0"
    _expect_row(target, described, "TransactionsCommand", "describe", "--transactional-id", name)
    _expect_row(target, r"^\d+\s+0\s+-1\s+0\s+\d+\s+0\s*$", "TransactionsCommand", "describe-producers", *partition)
    hanging = tool(target, "TransactionsCommand", "find-hanging", *partition, "--max-transaction-timeout", "0")
    expect(topic not in hanging, f"a transaction that its coordinator knows is said to hang:\n{hanging}")

    tool(target, "TransactionsCommand", "abort", *partition, "--start-offset", "0")
    expect_equal("records after the abort", values_of(read_committed(bootstrap(), topic)[0]), [b"held up"])
    tool(target, "TransactionsCommand", "forceTerminateTransaction", "--transactionalId", name)
    _expect_row(target, rf"^{name}\s+\d\s+\d+\s+Empty", "TransactionsCommand", "list")


def _a_new_group_is_shown(cluster: Cluster, target: Target) -> None:
    topic, group, values = cluster.create_topic([[1, 2, 3], [2, 3, 1]]), unique_name("group"), numbered("value", 10)
    Sender(target).send(topic, 2, values)
    setting, entity = "consumer.session.timeout.ms=50000", ("--entity-type", "groups", "--entity-name", group)
    tool(target, "ConfigCommand", "--alter", *entity, "--add-config", setting)
    _expect_row(target, setting, "ConfigCommand", "--describe", *entity)

    consumer = Program(cluster.stack, cluster.folder, "consumer")
    options = ["--group", group, "--include", f"{topic[:-1]}.", "--from-beginning"]
    properties = ["--command-property", "group.protocol=consumer", "--command-property", "group.remote.assignor=range"]
    consumer.start([*kafka_tool("consumer.ConsoleConsumer", bootstrap()), *options, *properties])
    wait_until("the records", lambda: consumer.output().count("value-") == len(values))
    _expect_row(target, rf"^{group}\s+Consumer\s+consumer", "GroupsCommand", "--list", "--group-type", "consumer")
    describe = ("consumer.group.ConsumerGroupCommand", "--describe", "--group", group)
    _expect_row(target, rf"^{group}\s.*\srange\s+Stable\s+1", *describe, "--state")
    _expect_row(
        target, rf"^{group}\s.*\s2\s+\d+\s+{topic}:0,1\s+\d+\s+{topic}:0,1", *describe, "--members", "--verbose"
    )
    consumer.stop()
    _expect_row(target, rf"^{group}\s+{topic}\s+1\s+5\s+5\s+0", *describe)


def show_and_change_transactions_and_groups(target: Target) -> None:
    with three_nodes(target.name) as cluster:
        target = Target(target.name, bootstrap(), target.full_tier)
        _an_open_transaction_is_shown_and_aborted(cluster, target)
        _a_new_group_is_shown(cluster, target)


SUITE = Suite(
    "coordinators",
    [],
    install_cluster,
    check_timeout_s=900,
    uses_broker=False,
    full_tier_checks=[show_and_change_transactions_and_groups],
)
