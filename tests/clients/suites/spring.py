"""A Spring Boot application with `@KafkaListener`, `@RetryableTopic` and a dead-letter topic."""

import re
from collections import defaultdict

from harness import install
from harness.admin import Admin
from harness.cluster import Cluster, bootstrap, install_cluster, three_nodes
from harness.java import own_program
from harness.process import wait_until
from harness.program import Program
from suites.model import Suite, Target, expect, expect_equal
from suites.steps import Writer, committed_offsets, read_committed

SOURCE = install.CLIENTS / "spring" / "Orders.java"
# An order goes on to the next of these with each failure.
ROUTE = ["orders", "orders-retry-100", "orders-retry-200", "orders-dlt"]
PARTITIONS = 3
# Every length of the route, in every partition.
ORDERS_PER_ROUND = 2 * len(ROUTE) * PARTITIONS


def _failures(number: int) -> int:
    return number % len(ROUTE)


def _order(number: int) -> str:
    return f"{number} {_failures(number)}"


class Shop:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._application = Program(cluster.stack, cluster.folder, "spring")
        self._writer = Writer(bootstrap())
        self.placed = 0
        settings = [
            f"--spring.kafka.bootstrap-servers={bootstrap()}",
            "--spring.kafka.consumer.auto-offset-reset=earliest",
        ]
        self._application.start([*own_program(SOURCE), *settings])
        admin = Admin(bootstrap())

        def has_topics() -> bool:
            self._application.expect_alive()
            return all(admin.is_led(topic, PARTITIONS) for topic in ROUTE)

        wait_until("the application's topics", has_topics)

    def place_orders(self) -> None:
        for number in range(self.placed, self.placed + ORDERS_PER_ROUND):
            self._writer.client.produce(ROUTE[0], _order(number), partition=number % PARTITIONS)
        self._writer.flush()
        self.placed += ORDERS_PER_ROUND

    def await_deliveries(self) -> list[list[str]]:
        """The topics from which each order was delivered, once all have been as far as they should."""
        deliveries = defaultdict[int, list[str]](list)

        def have_arrived() -> bool:
            self._cluster.expect_alive()
            self._application.expect_alive()
            deliveries.clear()
            for topic, number in re.findall(r"^delivered (\S+) (\d+) ", self._application.output(), re.MULTILINE):
                deliveries[int(number)].append(topic)
            return all(ROUTE[_failures(number)] in deliveries[number] for number in range(self.placed))

        wait_until("each order to reach the end of its route", have_arrived)
        return [deliveries[number] for number in range(self.placed)]

    def routes(self) -> list[list[str]]:
        return [ROUTE[: _failures(number) + 1] for number in range(self.placed)]


def _verify_dead_letters(placed: int) -> int:
    letters = [letter for partition in read_committed(bootstrap(), ROUTE[-1]) for letter in partition]
    hopeless = {_order(number).encode() for number in range(placed) if _failures(number) == len(ROUTE) - 1}
    expect_equal("the dead letters", {letter.value() for letter in letters}, hopeless)
    for letter in letters:
        headers = dict(letter.headers() or [])
        expect_equal("a dead letter's origin", headers["kafka_original-topic"], ROUTE[0].encode())
        reason = headers["kafka_exception-message"]
        expect(isinstance(reason, bytes) and b"refused " in reason, f"a dead letter's reason is {reason!r}")
    return len(hopeless)


def retries_and_buries_across_a_broker_kill(target: Target) -> str:
    with three_nodes(target.name) as cluster:
        shop = Shop(cluster)
        shop.place_orders()
        expect_equal("the deliveries", shop.await_deliveries(), shop.routes())

        # The kill comes while these are under way. A listener gets again what its group could not commit.
        shop.place_orders()
        cluster.nodes[1].kill()
        shop.place_orders()
        first_deliveries = [[*dict.fromkeys(topics)] for topics in shop.await_deliveries()]
        expect_equal("the deliveries, without repeats", first_deliveries, shop.routes())
        ends = [shop.placed // PARTITIONS] * PARTITIONS
        wait_until("the group to commit", lambda: committed_offsets(bootstrap(), "shop", ROUTE[0], PARTITIONS) == ends)
        return f"{shop.placed} orders, {_verify_dead_letters(shop.placed)} dead letters"


def _install() -> None:
    install_cluster()
    install.classes(SOURCE)


SUITE = Suite(
    "spring",
    [],
    _install,
    check_timeout_s=600,
    uses_broker=False,
    full_tier_checks=[retries_and_buries_across_a_broker_kill],
)
