"""The clients. Each activity runs in a thread of its own until told to stop, and raises if the broker fails it."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Sequence

from confluent_kafka import Consumer, KafkaError, Message, Producer

from harness.admin import Admin, unique_name
from harness.process import PATIENCE_S, HarnessError

# Everything expires within about a minute, so that ten minutes hold many rounds of it.
BROKER_SETTINGS = {
    "auto.create.topics.enable": "false",
    "group.initial.rebalance.delay.ms": "0",
    "log.initial.task.delay.ms": "1000",
    "log.retention.check.interval.ms": "1000",
    "log.segment.delete.delay.ms": "2000",
    "log.cleaner.backoff.ms": "1000",
    "log.cleaner.delete.retention.ms": "10000",
    "offsets.retention.minutes": "1",
    "offsets.retention.check.interval.ms": "5000",
    "offsets.topic.num.partitions": "4",
    "offsets.topic.segment.bytes": str(1 << 20),
    "producer.id.expiration.ms": "30000",
    "producer.id.expiration.check.interval.ms": "5000",
}
PARTITIONS = 4
SEGMENTS = {"segment.bytes": str(2 << 20), "segment.ms": "10000"}

# Each tick sends about 3 MB/s in all, mostly in large records, which cost Python little.
TICK_S = 0.05
LARGE_VALUE_BYTES = 8000
LARGE_RECORDS_PER_TICK = 8
KEYED_VALUE_BYTES = 400
KEYED_RECORDS_PER_TICK = 60
# The keys in use slide along, one for every second record, and each gets a tombstone as it leaves. So the topic stays
# small only if compaction removes both old values and tombstones.
LIVE_KEYS = 20_000


class Sender:
    """An idempotent producer for which a record that is not acknowledged is an error."""

    def __init__(self, bootstrap: str) -> None:
        # The callback must not hold `self`: in a cycle, the producer would keep its connections after its round.
        errors: list[KafkaError] = []
        self.errors = errors
        self.producer = Producer(
            {
                "bootstrap.servers": bootstrap,
                "enable.idempotence": True,
                "linger.ms": 20,
                "message.timeout.ms": PATIENCE_S * 1000,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _message: errors.append(error),
            }
        )

    def check(self) -> None:
        self.producer.poll(0)
        if self.errors:
            raise HarnessError(f"a produce failed: {self.errors[0]}")

    def finish(self) -> None:
        if unanswered := self.producer.flush(PATIENCE_S):
            raise HarnessError(f"{unanswered} records got no answer")
        self.check()


class Load:
    def __init__(self, bootstrap: str) -> None:
        self.bootstrap = bootstrap
        self.admin = Admin(bootstrap)
        self.stopping = threading.Event()
        self._counts: Counter[str] = Counter()
        self._counting = threading.Lock()
        self.by_time = self.admin.create_topic(PARTITIONS, {**SEGMENTS, "retention.ms": "20000"})
        self.by_size = self.admin.create_topic(PARTITIONS, {**SEGMENTS, "retention.bytes": str(6 << 20)})
        self.compacted = self.admin.create_topic(PARTITIONS, {**SEGMENTS, "cleanup.policy": "compact"})
        self.lasting_group = unique_name("group")

    def activities(self) -> list[Callable[[], None]]:
        rounds = [self.lasting_member, self.lasting_member, self.passing_group, self.passing_producer, self.churn]
        return [self.stream, *map(self._repeated, rounds)]

    def counts(self) -> Counter[str]:
        with self._counting:
            return self._counts.copy()

    def stream(self) -> None:
        sender, large, small = Sender(self.bootstrap), random.randbytes(LARGE_VALUE_BYTES), bytes(KEYED_VALUE_BYTES)
        send, oldest_key, due = sender.producer.produce, 0, time.monotonic()
        while not self.stopping.wait(max(0, due - time.monotonic())):
            due += TICK_S
            for number in range(LARGE_RECORDS_PER_TICK):
                send(self.by_time, large, partition=number % PARTITIONS)
                send(self.by_size, large, partition=number % PARTITIONS)
            for _ in range(KEYED_RECORDS_PER_TICK // 2):
                send(self.compacted, small, key=f"key-{oldest_key + random.randint(1, LIVE_KEYS):012}")
                send(self.compacted, None, key=f"key-{oldest_key:012}")
                oldest_key += 1
            sender.check()
            self._count("produced", 2 * LARGE_RECORDS_PER_TICK + KEYED_RECORDS_PER_TICK)
        sender.finish()

    def lasting_member(self) -> None:
        """Joins the group that lives throughout, and leaves it again."""
        self._consume(self.lasting_group, [self.by_time, self.by_size], for_s=random.uniform(10, 30))

    def passing_group(self) -> None:
        """Reads the compacted topic from its start, and leaves offsets to expire."""
        self._consume(unique_name("group"), [self.compacted], at_least=3000)
        self._count("groups")

    def passing_producer(self) -> None:
        self._produce_briefly(self.by_time, PARTITIONS, 2 * PARTITIONS)
        self._count("producers")

    def churn(self) -> None:
        partitions, records = random.randint(1, 8), 200
        topic = self.admin.create_topic(partitions)
        self._produce_briefly(topic, partitions, records)
        self._consume(unique_name("group"), [topic], at_least=records)
        self.admin.delete_topic(topic)
        self._count("topics")

    def _repeated(self, one_round: Callable[[], None]) -> Callable[[], None]:
        def repeat() -> None:
            while not self.stopping.wait(random.uniform(0.5, 1.5)):
                one_round()

        return repeat

    def _count(self, what: str, amount: int = 1) -> None:
        with self._counting:
            self._counts[what] += amount

    def _produce_briefly(self, topic: str, partitions: int, records: int) -> None:
        sender = Sender(self.bootstrap)
        for number in range(records):
            sender.producer.produce(topic, bytes(LARGE_VALUE_BYTES), partition=number % partitions)
        sender.finish()
        self._count("produced", records)

    def _consume(self, group: str, topics: Sequence[str], *, at_least: int = 1, for_s: float = 0) -> None:
        """Reads and commits until it has both `at_least` records and `for_s` seconds behind it."""
        consumer = Consumer(
            {
                "bootstrap.servers": self.bootstrap,
                "group.id": group,
                "auto.offset.reset": "earliest",
                "auto.commit.interval.ms": 100,
                "heartbeat.interval.ms": 500,
                "fetch.wait.max.ms": 100,
                "queued.max.messages.kbytes": 2048,
                "check.crcs": True,
            }
        )
        positions: dict[tuple[str | None, int | None], int] = {}
        started, read = time.monotonic(), 0
        try:
            consumer.subscribe(list(topics), on_assign=lambda _consumer, _partitions: positions.clear())
            while (read < at_least or time.monotonic() < started + for_s) and not self.stopping.is_set():
                if time.monotonic() > started + for_s + PATIENCE_S:
                    raise HarnessError(f"a consumer of {topics} read {read} records of {at_least}")
                messages = consumer.consume(1000, 0.2)
                for message in messages:
                    _check_next(message, positions)
                read += len(messages)
                self._count("consumed", len(messages))
        finally:
            consumer.close()


def _check_next(message: Message, positions: dict[tuple[str | None, int | None], int]) -> None:
    """Retention and compaction leave gaps, but offsets never go back."""
    if error := message.error():
        raise HarnessError(f"a consume failed: {error}")
    partition, offset = (message.topic(), message.partition()), message.offset()
    if offset is None or offset <= positions.get(partition, -1):
        raise HarnessError(f"{partition} gave offset {offset} after {positions.get(partition)}")
    positions[partition] = offset
