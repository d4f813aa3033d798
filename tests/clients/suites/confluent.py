"""confluent-kafka for Python, on a current librdkafka."""

import time
from collections.abc import Callable, Sequence

from confluent_kafka import OFFSET_INVALID, Consumer, KafkaError, Message, Producer, TopicPartition

from harness.admin import unique_name
from harness.process import PATIENCE_S, wait_until
from suites.model import Suite, Target, expect, expect_equal

Settings = dict[str, str | int | bool]


class Sender:
    """A producer that keeps its delivery reports."""

    def __init__(self, target: Target, settings: Settings | None = None) -> None:
        self.producer = Producer({"bootstrap.servers": target.bootstrap, **(settings or {})})
        self.reports: list[Message] = []

    def on_delivery(self, _error: KafkaError | None, message: Message) -> None:
        self.reports.append(message)

    def send(self, topic: str, partitions: int, values: Sequence[bytes]) -> None:
        """Deals the values to the partitions in turn, and waits until all are acknowledged."""
        for number, value in enumerate(values):
            self.producer.produce(topic, value, partition=number % partitions, on_delivery=self.on_delivery)
        expect_equal("delivery errors", self.flush(), [])

    def flush(self) -> list[int]:
        expect_equal("records without an answer", self.producer.flush(PATIENCE_S), 0)
        return [error.code() for report in self.reports if (error := report.error())]


class Member:
    """A consumer that keeps what it read, and what was taken from it."""

    def __init__(self, target: Target, group: str, settings: Settings | None = None) -> None:
        defaults: Settings = {
            "bootstrap.servers": target.bootstrap,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "fetch.wait.max.ms": 50,
            "check.crcs": True,
        }
        # With KIP-848, the broker decides this.
        if "group.protocol" not in (settings or {}):
            defaults["heartbeat.interval.ms"] = 100
        self.consumer = Consumer({**defaults, **(settings or {})})
        self.messages: list[Message] = []
        self.revoked: list[int] = []

    def subscribe(self, topic: str) -> "Member":
        self.consumer.subscribe([topic], on_revoke=lambda _, taken: self.revoked.extend(p.partition for p in taken))
        return self

    def poll(self) -> None:
        for message in self.consumer.consume(10_000, 0.02):
            expect_equal("a consumer's error", message.error(), None)
            self.messages.append(message)

    def read(self, count: int) -> list[Message]:
        poll_until(f"{count} records", [self], lambda: len(self.messages) >= count)
        messages, self.messages = self.messages, []
        return messages

    def owned(self) -> set[int]:
        return {assigned.partition for assigned in self.consumer.assignment()}


def poll_until(what: str, members: Sequence[Member], condition: Callable[[], bool]) -> None:
    def poll_all() -> bool:
        for member in members:
            member.poll()
        return condition()

    wait_until(what, poll_all)


def share_evenly(members: Sequence[Member], partitions: int) -> None:
    each = partitions // len(members)
    poll_until(f"{each} partitions a member", members, lambda: all(len(m.owned()) == each for m in members))
    expect_equal("owned partitions", {p for member in members for p in member.owned()}, set(range(partitions)))


def numbered(prefix: str, count: int) -> list[bytes]:
    return [f"{prefix}-{number:06}".encode() for number in range(count)]


def values_of(messages: Sequence[Message]) -> list[bytes]:
    return [message.value() or b"" for message in messages]


def idempotent_producer_keeps_order(target: Target) -> None:
    topic, values = target.admin.create_topic(4), numbered("value", 20_000)
    sender = Sender(target, {"enable.idempotence": True, "batch.num.messages": 25, "linger.ms": 0})
    sender.send(topic, 4, values)
    consumed = Member(target, unique_name("group")).subscribe(topic).read(len(values))
    for partition in range(4):
        for what, messages in [("acknowledged", sender.reports), ("consumed", consumed)]:
            got = [(message.offset(), message.value()) for message in messages if message.partition() == partition]
            expect_equal(f"records {what} in partition {partition}", got, list(enumerate(values[partition::4])))


def records_keep_every_field(target: Target) -> None:
    # These timestamps are long past the default retention.
    topic, sender = target.admin.create_topic(1, {"retention.ms": "-1"}), Sender(target)
    headers: list[tuple[str, str | bytes | None]] = [("twice", b"1"), ("twice", b"\x00\xff"), ("null", None)]
    sent = [(b"key", bytes(range(256)) * 3500, 1_700_000_000_002), (None, b"", 1_700_000_000_001), (b"", None, 5)]
    for key, value, timestamp_ms in sent:
        sender.producer.produce(topic, value, key, timestamp=timestamp_ms, headers=headers)
    sender.flush()
    consumed = Member(target, unique_name("group")).subscribe(topic).read(len(sent))
    expect_equal("records", [(m.key(), m.value(), m.timestamp()[1]) for m in consumed], sent)
    expect_equal("headers", [m.headers() for m in consumed], [headers] * len(sent))


def oversized_record_is_refused(target: Target) -> None:
    topic, sender = target.admin.create_topic(1, {"max.message.bytes": "2000"}), Sender(target)
    sender.producer.produce(topic, bytes(3000), on_delivery=sender.on_delivery)
    expect_equal("delivery errors", sender.flush(), [KafkaError.MSG_SIZE_TOO_LARGE])
    expect_equal("end offsets", target.admin.end_offsets(topic, 1), [0])


def producer_creates_its_topic(target: Target) -> None:
    topic, values = unique_name("topic"), numbered("value", 10)
    Sender(target).send(topic, 1, values)
    expect_equal("records", values_of(Member(target, unique_name("group")).subscribe(topic).read(10)), values)


def consumer_assigns_its_own_partitions(target: Target) -> None:
    topic, values = target.admin.create_topic(2), numbered("value", 100)
    Sender(target).send(topic, 2, values)
    member = Member(target, unique_name("group"), {"enable.auto.commit": False})
    member.consumer.assign([TopicPartition(topic, 1, 20)])
    expect_equal("records from offset 20", values_of(member.read(30)), values[1::2][20:])
    expect_equal("watermarks", member.consumer.get_watermark_offsets(TopicPartition(topic, 1), PATIENCE_S), (0, 50))
    member.consumer.seek(TopicPartition(topic, 1, 1000))
    expect_equal("records after an offset out of range", values_of(member.read(50)), values[1::2])
    member.consumer.commit(asynchronous=False)
    committed = member.consumer.committed([TopicPartition(topic, 0), TopicPartition(topic, 1)], PATIENCE_S)
    expect_equal("committed offsets", [partition.offset for partition in committed], [OFFSET_INVALID, 50])


def next_member_starts_at_the_commit(target: Target) -> None:
    topic, group, values = target.admin.create_topic(1), unique_name("group"), numbered("value", 100)
    Sender(target).send(topic, 1, values)
    first = Member(target, group, {"enable.auto.commit": False}).subscribe(topic)
    first.read(100)
    first.consumer.commit(offsets=[TopicPartition(topic, 0, 60, "a note")], asynchronous=False)
    first.consumer.close()
    second = Member(target, group, {"enable.auto.commit": False}).subscribe(topic)
    expect_equal("records", values_of(second.read(40)), values[60:])
    (committed,) = second.consumer.committed([TopicPartition(topic, 0)], PATIENCE_S)
    expect_equal("the commit", (committed.offset, committed.metadata), (60, "a note"))


def cooperative_rebalance_moves_only_what_it_must(target: Target) -> None:
    topic, group, values = target.admin.create_topic(6), unique_name("group"), numbered("value", 600)
    cooperative: Settings = {"partition.assignment.strategy": "cooperative-sticky"}
    first = Member(target, group, cooperative).subscribe(topic)
    share_evenly([first], 6)
    second = Member(target, group, cooperative).subscribe(topic)
    share_evenly([first, second], 6)
    moved = sorted(second.owned())
    expect_equal("partitions taken from the first member", sorted(first.revoked), moved)

    Sender(target).send(topic, 6, values)
    poll_until("all records", [first, second], lambda: len(first.messages) + len(second.messages) >= len(values))
    expect_equal("records", sorted(values_of(first.messages + second.messages)), values)
    second.consumer.close()
    share_evenly([first], 6)
    expect_equal("partitions taken from the first member in all", sorted(first.revoked), moved)


def static_member_returns_without_a_rebalance(target: Target) -> None:
    topic, group = target.admin.create_topic(4), unique_name("group")

    def join(instance: str) -> Member:
        return Member(target, group, {"group.instance.id": instance, "session.timeout.ms": 120_000}).subscribe(topic)

    staying = join("staying")
    share_evenly([staying], 4)
    leaving = join("restarting")
    share_evenly([staying, leaving], 4)
    owned = leaving.owned()
    staying.revoked.clear()
    leaving.consumer.close()
    returned = join("restarting")
    share_evenly([staying, returned], 4)
    # Ten heartbeats, any of which would bring news of a rebalance.
    quiet_until = time.monotonic() + 1
    poll_until("a quiet second", [staying, returned], lambda: time.monotonic() > quiet_until)
    expect_equal("the partitions of the member that returned", returned.owned(), owned)
    expect_equal("partitions taken from the other member", staying.revoked, [])


def silent_member_loses_its_partitions(target: Target) -> None:
    topic, group = target.admin.create_topic(4), unique_name("group")
    staying = Member(target, group).subscribe(topic)
    # A static member closes without a word to the broker, as a crashed one would.
    silent = Member(target, group, {"group.instance.id": "silent", "session.timeout.ms": 3000}).subscribe(topic)
    share_evenly([staying, silent], 4)
    silent.consumer.close()
    share_evenly([staying], 4)


def admin_describes_the_cluster_and_its_groups(target: Target) -> None:
    topic, group, admin = target.admin.create_topic(2), unique_name("group"), target.admin.client
    member = Member(target, group, {"client.id": "the-member"}).subscribe(topic)
    share_evenly([member], 2)
    nodes = admin.describe_cluster().result(PATIENCE_S).nodes
    expect_equal("nodes", [f"{node.host}:{node.port}" for node in nodes], [target.bootstrap])
    listed = admin.list_consumer_groups().result(PATIENCE_S).valid
    expect(group in [listing.group_id for listing in listed], "the list of groups lacks this one")
    (described,) = admin.describe_consumer_groups([group])[group].result(PATIENCE_S).members
    assigned = sorted((p.topic, p.partition) for p in described.assignment.topic_partitions)
    expect_equal("the member", (described.client_id, assigned), ("the-member", [(topic, 0), (topic, 1)]))


SUITE = Suite(
    "confluent",
    [
        idempotent_producer_keeps_order,
        records_keep_every_field,
        oversized_record_is_refused,
        producer_creates_its_topic,
        consumer_assigns_its_own_partitions,
        next_member_starts_at_the_commit,
        cooperative_rebalance_moves_only_what_it_must,
        static_member_returns_without_a_rebalance,
        silent_member_loses_its_partitions,
        admin_describes_the_cluster_and_its_groups,
    ],
)
