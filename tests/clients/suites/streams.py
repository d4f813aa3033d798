"""A Kafka Streams application with `exactly_once_v2`: two repartitions, a join and a windowed aggregate."""

import contextlib
import functools
import itertools
import re
import shutil
import time
from collections import defaultdict

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.admin import OffsetSpec

from harness import install
from harness.admin import Admin
from harness.cluster import FOUNDERS, Cluster, bootstrap, install_cluster, three_nodes
from harness.java import LOGGING_JVM, own_program
from harness.process import PATIENCE_S, wait_until
from harness.program import Program
from suites.model import Suite, Target, expect, expect_equal
from suites.steps import Writer, read_committed

SOURCE = install.CLIENTS / "streams" / "Revenue.java"
APPLICATION = "revenue"
SETTINGS = {
    "application.id": APPLICATION,
    "processing.guarantee": "exactly_once_v2",
    "replication.factor": "3",
    # Each order then gives one total, so that any order that is lost or counted twice shows.
    "statestore.cache.max.bytes": "0",
    "repartition.purge.interval.ms": "1000",
    "consumer.session.timeout.ms": "6000",
    "consumer.heartbeat.interval.ms": "1000",
}
# Of each of the three topics.
REPLICAS = [[1, 2, 3], [2, 3, 1], [3, 1, 2]]
CUSTOMERS, REGIONS = 20, 4
# Orders go to these windows in turn, so each total goes on from state that was there before a fault.
WINDOWS, WINDOW_MS = 3, 60_000
ORDERS_PER_STEP = 5


class Shop:
    """Writes orders, and follows the committed totals while the faults last."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._topics = customers, self._orders, totals = [cluster.create_topic(REPLICAS) for _ in range(3)]
        self.application = Program(cluster.stack, cluster.folder, "streams")
        self.state = cluster.folder / "data"
        self._first_window_ms = (int(time.time() * 1000) // WINDOW_MS - WINDOWS) * WINDOW_MS
        self._placed = 0
        self._expected = defaultdict[str, list[int]](list)
        self._sums = defaultdict[str, list[int]](list)
        # A join needs both sides in the partition that Java would choose.
        self._writer = Writer(bootstrap(), {"partitioner": "murmur2"})
        for customer in range(CUSTOMERS):
            region = f"region-{customer % REGIONS}"
            self._writer.client.produce(customers, region, f"customer-{customer}", timestamp=self._first_window_ms - 1)
        self._writer.flush()
        reading = {"group.id": "none", "enable.auto.commit": False, "isolation.level": "read_committed", "log_level": 2}
        reader = Consumer({"bootstrap.servers": bootstrap(), **reading})
        self._reader = cluster.stack.enter_context(contextlib.closing(reader))
        self._reader.assign([TopicPartition(totals, partition, OFFSET_BEGINNING) for partition in range(len(REPLICAS))])
        self._totals = totals

    def launch(self) -> None:
        """Without any state on its disk."""
        shutil.rmtree(self.state, ignore_errors=True)
        self.state.mkdir()
        settings = {**SETTINGS, "bootstrap.servers": bootstrap(), "state.dir": str(self.state)}
        # RocksDB unpacks its library into the temporary folder, where a kill would leave it.
        command = own_program(SOURCE, [*LOGGING_JVM, f"-Djava.io.tmpdir={self.state}"])
        self.application.start([*command, *self._topics, *(f"{key}={value}" for key, value in settings.items())])

    def await_progress(self) -> None:
        """Keeps ordering until a new order is in each total. So some are always under way when a fault comes."""
        self._order(CUSTOMERS * WINDOWS)
        goal = {key: len(amounts) for key, amounts in self._expected.items()}

        def is_reached() -> bool:
            self._order(ORDERS_PER_STEP)
            return self._has_counted(goal)

        wait_until("new orders to be in the totals", is_reached)

    def verify(self) -> str:
        self._writer.flush()
        goal = {key: len(amounts) for key, amounts in self._expected.items()}
        wait_until("all orders to be in the totals", lambda: self._has_counted(goal))
        self.application.stop()
        stored = sum(map(len, read_committed(bootstrap(), self._totals)))
        expect_equal("committed totals", stored, self._placed)
        for key, amounts in self._expected.items():
            added = sorted(later - earlier for earlier, later in itertools.pairwise([0, *self._sums[key]]))
            expect_equal(f"the amounts in the total of {key}", added, amounts)
        return f"{self._placed} orders"

    def _order(self, count: int) -> None:
        """No two have the same amount."""
        for amount in range(self._placed, self._placed + count):
            customer, window_ms = amount % CUSTOMERS, self._first_window_ms + amount % WINDOWS * WINDOW_MS
            self._writer.client.produce(self._orders, f"customer-{customer} {amount}", str(amount), timestamp=window_ms)
            self._expected[f"region-{customer % REGIONS} {window_ms}"].append(amount)
        self._placed += count

    def _has_counted(self, goal: dict[str, int]) -> bool:
        self._cluster.expect_alive()
        self.application.expect_alive()
        for message in self._reader.consume(10_000, 0):
            expect_equal("the error in the totals", message.error(), None)
            key, (count, total) = (message.key() or b"").decode(), map(int, (message.value() or b"").split())
            self._sums[key].append(total)
            expect_equal(f"the next count of {key}", count, len(self._sums[key]))
        return all(len(self._sums[key]) >= count for key, count in goal.items())


def _restored(application: Program, store: str) -> int:
    return sum(map(int, re.findall(rf"^restored {store} (\d+)$", application.output(), re.MULTILINE)))


def _is_purged(admin: Admin) -> bool:
    partition = TopicPartition(f"{APPLICATION}-by-customer-repartition", 0)
    return bool(admin.client.list_offsets({partition: OffsetSpec.earliest()})[partition].result(PATIENCE_S).offset > 0)


def totals_are_exact_across_kills_and_a_restore(target: Target) -> str:
    with three_nodes(target.name) as cluster:
        shop = Shop(cluster)
        shop.launch()
        shop.await_progress()
        for victim in FOUNDERS:
            cluster.nodes[victim].kill()
            shop.await_progress()
            cluster.nodes[victim].start()
            cluster.restore_leaders()
            shop.await_progress()

        shop.application.kill()
        shop.launch()
        shop.await_progress()
        regions, totals = _restored(shop.application, "regions"), _restored(shop.application, "totals")
        expect(regions >= CUSTOMERS and totals > 0, f"restored only {regions} regions and {totals} totals")
        wait_until("Streams to delete what it has repartitioned", functools.partial(_is_purged, Admin(bootstrap())))
        return f"{shop.verify()}; {regions + totals} records restored"


def _install() -> None:
    install_cluster()
    install.classes(SOURCE)


SUITE = Suite(
    "streams",
    [],
    _install,
    check_timeout_s=900,
    uses_broker=False,
    full_tier_checks=[totals_are_exact_across_kills_and_a_restore],
)
