"""confluent-kafka on three nodes: order, both group protocols, and transactions."""

import contextlib

from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition

from harness.admin import unique_name
from harness.cluster import Cluster, bootstrap, install_cluster, three_nodes
from harness.process import PATIENCE_S, HarnessError
from suites.confluent import Member, Sender, Settings, numbered, poll_until, share_evenly, values_of
from suites.model import Suite, Target, expect_equal
from suites.steps import committed_offsets, read_committed

REPLICAS = [[1, 2, 3], [2, 3, 1], [3, 1, 2]] * 2
PARTITIONS = len(REPLICAS)
NEW_PROTOCOL: Settings = {"group.protocol": "consumer"}
COOPERATIVE: Settings = {"partition.assignment.strategy": "cooperative-sticky"}


def _committed_values(topic: str) -> list[list[bytes]]:
    return [values_of(messages) for messages in read_committed(bootstrap(), topic)]


def _dealt(values: list[bytes]) -> list[list[bytes]]:
    return [values[partition::PARTITIONS] for partition in range(PARTITIONS)]


def _order_holds(cluster: Cluster, target: Target) -> None:
    topic, values = cluster.create_topic(REPLICAS), numbered("value", 12_000)
    Sender(target, {"enable.idempotence": True, "batch.num.messages": 25, "linger.ms": 0}).send(
        topic, PARTITIONS, values
    )
    expect_equal("records", _committed_values(topic), _dealt(values))


def _a_live_group_changes_its_protocol(cluster: Cluster, target: Target) -> None:
    """From the classic protocol to KIP-848 and back, with a record read once from each partition at each stage."""
    topic, group, sender = cluster.create_topic(REPLICAS), unique_name("group"), Sender(target)

    def expect_stage(name: str, members: list[Member], protocol: str) -> None:
        share_evenly(members, PARTITIONS)
        values = numbered(name, PARTITIONS)
        sender.send(topic, PARTITIONS, values)
        poll_until("a record of each partition", members, lambda: sum(len(it.messages) for it in members) >= PARTITIONS)
        expect_equal(name, sorted(value for member in members for value in values_of(member.read(0))), values)
        for member in members:
            member.consumer.commit(asynchronous=False)
        described = target.admin.client.describe_consumer_groups([group])[group].result(PATIENCE_S)
        expect_equal(f"the group's type when {name}", described.type.name, protocol)

    classic = Member(target, group, COOPERATIVE).subscribe(topic)
    expect_stage("classic", [classic], "CLASSIC")
    new = Member(target, group, NEW_PROTOCOL).subscribe(f"^{topic[:-1]}.")
    expect_stage("mixed", [classic, new], "CONSUMER")
    classic.consumer.close()
    expect_stage("new", [new], "CONSUMER")
    classic = Member(target, group, COOPERATIVE).subscribe(topic)
    expect_stage("mixed-again", [classic, new], "CONSUMER")
    new.consumer.close()
    expect_stage("classic-again", [classic], "CLASSIC")
    classic.consumer.close()


def _bystander(target: Target, group: str) -> int:
    """Not the group's coordinator. Once Metadata drops that, librdkafka can hang: see docs/compatibility.md."""
    coordinator = target.admin.client.describe_consumer_groups([group])[group].result(PATIENCE_S).coordinator
    return 2 if coordinator.id == 1 else 1


def _transactions_copy_once(cluster: Cluster, target: Target) -> None:
    """Each piece is copied twice, and the first copy aborted. A broker dies in the middle of a transaction."""
    source, sink, group = cluster.create_topic(REPLICAS), cluster.create_topic(REPLICAS), unique_name("group")
    values = numbered("value", 600)
    Sender(target).send(source, PARTITIONS, values)
    with contextlib.closing((member := Member(target, group, {**NEW_PROTOCOL, "enable.auto.commit": False})).consumer):
        messages, producer = member.subscribe(source).read(len(values)), transactional_producer(sink)
        for start in range(0, len(messages), 100):
            piece = messages[start : start + 100]
            ends = {message.partition() or 0: (message.offset() or 0) + 1 for message in piece}
            for end_transaction in producer.abort_transaction, producer.commit_transaction:
                producer.begin_transaction()
                for message in piece:
                    producer.produce(sink, message.value(), partition=message.partition() or 0)
                expect_equal("unsent records", producer.flush(PATIENCE_S), 0)
                offsets = [TopicPartition(source, partition, end) for partition, end in ends.items()]
                producer.send_offsets_to_transaction(offsets, member.consumer.consumer_group_metadata(), PATIENCE_S)
                if start == 300 and end_transaction == producer.commit_transaction:
                    cluster.nodes[_bystander(target, group)].kill()
                end_transaction(PATIENCE_S)
    expect_equal("offsets", committed_offsets(bootstrap(), group, source, PARTITIONS), [100] * PARTITIONS)
    # It is answered only once the markers are written.
    transactional_producer(sink)
    expect_equal("records", _committed_values(sink), _dealt(values))


def _a_successor_fences(cluster: Cluster) -> None:
    topic = cluster.create_topic(REPLICAS[:1])
    old = transactional_producer(topic)
    old.begin_transaction()
    old.produce(topic, b"from the old producer")
    old.flush(PATIENCE_S)
    transactional_producer(topic)
    try:
        old.commit_transaction(PATIENCE_S)
    except KafkaException as error:
        expect_equal("the old producer's error", error.args[0].code(), KafkaError._FENCED)
    else:
        raise HarnessError("a fenced producer committed")
    expect_equal("records", _committed_values(topic), [[]])


def transactional_producer(transactional_id: str) -> Producer:
    settings: Settings = {"transactional.id": transactional_id, "transaction.timeout.ms": 600_000, "log_level": 0}
    producer = Producer({"bootstrap.servers": bootstrap(), **settings})
    producer.init_transactions(PATIENCE_S)
    return producer


def keeps_order_groups_and_transactions(target: Target) -> None:
    with three_nodes(target.name) as cluster:
        target = Target(target.name, bootstrap(), target.full_tier)
        _order_holds(cluster, target)
        _a_live_group_changes_its_protocol(cluster, target)
        _a_successor_fences(cluster)
        _transactions_copy_once(cluster, target)


SUITE = Suite(
    "confluent-3", [keeps_order_groups_and_transactions], install_cluster, check_timeout_s=600, uses_broker=False
)
