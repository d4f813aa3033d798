"""Kafka's TransactionalMessageCopier, aborting at random, while brokers and copiers are killed."""

import contextlib
import ctypes
import functools
import json
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any

from harness.admin import Admin
from harness.cluster import FOUNDERS, Cluster, bootstrap, install_cluster, three_nodes
from harness.java import LOGGING_JVM, java_command
from harness.process import PATIENCE_S, wait_until
from harness.program import Program
from suites.model import Suite, Target, expect_equal
from suites.steps import Writer, committed_offsets, read_committed

GROUP = "copiers"
# The input has a partition for each copier, and the output has the same.
COPIERS = 2
# Enough for a thousand small transactions. A copier that runs out gets as much again.
RECORDS_PER_FEED = 10_000
# Records in a transaction: few while the faults last, and then many, to be done with the input.
SMALL, LARGE = 10, 2000
# A copier asks for its offsets before it fences its last run, so it may have to wait this long for them.
TRANSACTION_TIMEOUT = timedelta(seconds=10)


class Copier(Program):
    """Its name is its transactional id. It ends by itself once it has copied what was there when it began."""

    def __init__(self, cluster: Cluster, partition: int, options: list[str]) -> None:
        super().__init__(cluster.stack, cluster.folder, f"copier-{partition}")
        self._options = [
            *options,
            *("--broker-list", bootstrap(), "--consumer-group", GROUP, "--enable-random-aborts"),
            *("--transactional-id", self.name, "--input-partition", str(partition)),
            *("--transaction-timeout", str(TRANSACTION_TIMEOUT // timedelta(milliseconds=1))),
        ]

    def launch(self, transaction_size: int) -> None:
        command = java_command("org.apache.kafka.tools.TransactionalMessageCopier", LOGGING_JVM)
        self.start([*command, *self._options, "--transaction-size", str(transaction_size)])

    def copied(self) -> int:
        """The records that this run has committed."""
        return max((report["totalProcessed"] for report in self._last_reports()), default=0)

    def has_timed_out(self) -> bool:
        """Whether its last transaction took so long that the coordinator was right to fence it."""
        times = [datetime.strptime(report["time"], "%Y/%m/%d %H:%M:%S:%f") for report in self._last_reports()]
        return len(times) == 2 and times[1] - times[0] >= TRANSACTION_TIMEOUT

    def _last_reports(self) -> list[dict[str, Any]]:
        """It reports before each transaction, and as it ends."""
        return [*map(json.loads, [line for line in self.output().splitlines() if line.startswith("{")][-2:])]


class Copying:
    def __init__(self, cluster: Cluster, *, in_group_mode: bool) -> None:
        self.cluster = cluster
        self._input = cluster.create_topic([[1, 2, 3], [2, 3, 1]])
        self._output = cluster.create_topic([[3, 1, 2], [1, 3, 2]])
        self._writer = Writer(bootstrap())
        self._fed = self._timeouts = 0
        self._feed()
        options = ["--input-topic", self._input, "--output-topic", self._output]
        options += ["--group-mode", "--use-group-metadata"] if in_group_mode else []
        self.copiers = [Copier(cluster, partition, options) for partition in range(COPIERS)]
        for copier in self.copiers:
            copier.launch(SMALL)

    def await_progress(self) -> None:
        """Waits until each copier has committed several more transactions."""
        for copier in self.copiers:
            self._await_progress_of(copier)

    def kill_broker(self, victim: int) -> None:
        self.cluster.nodes[victim].kill()
        self.await_progress()
        self.cluster.nodes[victim].start()
        self.cluster.restore_leaders()

    def kill_copier(self, copier: Copier) -> None:
        self._restart(copier, SMALL)
        self.await_progress()

    def finish(self) -> None:
        """Kills each copier once more, and has them copy the rest."""
        for copier in self.copiers:
            self._restart(copier, LARGE)
        for copier in self.copiers:
            wait_until(f"{copier.name} to finish", functools.partial(self._is_finished, copier))

    def verify(self) -> str:
        expected = [str(number).encode() for number in range(self._fed)]
        for partition, records in enumerate(read_committed(bootstrap(), self._output)):
            expect_equal(f"partition {partition} of the output", [record.value() for record in records], expected)
        offsets = committed_offsets(bootstrap(), GROUP, self._input, COPIERS)
        expect_equal("the group's offsets", offsets, [self._fed] * COPIERS)
        others = sum(Admin(bootstrap()).end_offsets(self._output, COPIERS)) - COPIERS * self._fed
        return f"{COPIERS * self._fed} records among {others} aborted ones and markers; {self._timeouts} timeouts"

    def _restart(self, copier: Copier, transaction_size: int) -> None:
        if not self._has_ended(copier):
            copier.kill()
        copier.launch(transaction_size)

    def _feed(self) -> None:
        for number in range(self._fed, self._fed + RECORDS_PER_FEED):
            for partition in range(COPIERS):
                self._writer.client.produce(self._input, str(number).encode(), partition=partition)
        self._writer.flush()
        self._fed += RECORDS_PER_FEED

    def _await_progress_of(self, copier: Copier) -> None:
        start = copier.copied()

        def has_progressed() -> bool:
            nonlocal start
            if self._has_ended(copier):
                self._feed()
                copier.launch(SMALL)
                start = 0
            return copier.copied() >= start + 5 * SMALL

        wait_until(f"{copier.name} to commit", has_progressed)

    def _is_finished(self, copier: Copier) -> bool:
        if self._has_ended(copier) and copier.status != 0:
            copier.launch(LARGE)
        return copier.status == 0

    def _has_ended(self, copier: Copier) -> bool:
        """Raises if it has ended for another reason than the end of its input or a timeout."""
        self.cluster.expect_alive()
        if (status := copier.status) not in (None, 0):
            if not copier.has_timed_out():
                copier.expect_alive()
            self._timeouts += 1
        return status is not None


def _coordinator_of(transactional_id: str) -> int:
    """The leader of the partition that Java's hash of the id picks."""
    log = Admin(bootstrap()).client.list_topics(timeout=PATIENCE_S).topics["__transaction_state"].partitions
    hashed = ctypes.c_int32(functools.reduce(lambda so_far, byte: 31 * so_far + byte, transactional_id.encode(), 0))
    return int(log[abs(hashed.value) % len(log)].leader)


@contextlib.contextmanager
def _copying(target: Target, *, in_group_mode: bool = False) -> Iterator[Copying]:
    with three_nodes(target.name) as cluster:
        copying = Copying(cluster, in_group_mode=in_group_mode)
        copying.await_progress()
        yield copying


def _survive_all_kills(target: Target, *, in_group_mode: bool) -> str:
    with _copying(target, in_group_mode=in_group_mode) as copying:
        for victim in FOUNDERS:
            copying.kill_broker(victim)
        copying.kill_copier(copying.copiers[0])
        copying.finish()
        return copying.verify()


def copies_once_when_a_coordinator_is_killed(target: Target) -> str:
    with _copying(target) as copying:
        copying.cluster.nodes[_coordinator_of(copying.copiers[0].name)].kill()
        copying.await_progress()
        copying.finish()
        return copying.verify()


def copies_once_when_each_broker_is_killed(target: Target) -> str:
    return _survive_all_kills(target, in_group_mode=False)


def copies_once_in_group_mode(target: Target) -> str:
    return _survive_all_kills(target, in_group_mode=True)


SUITE = Suite(
    "copier",
    [copies_once_when_a_coordinator_is_killed],
    install_cluster,
    check_timeout_s=900,
    uses_broker=False,
    full_tier_checks=[copies_once_when_each_broker_is_killed, copies_once_in_group_mode],
)
