"""What a fault acts on: the cluster, the dice and the timeline."""

import random
import time
from collections import Counter
from collections.abc import Callable
from typing import TypeVar

from confluent_kafka.admin import PartitionMetadata

from faults import requests
from faults.machine import Machine
from faults.requests import Partition
from faults.wire import RequestError
from harness.cluster import FOUNDERS, Cluster, Node, Partitions, partitions
from harness.process import PATIENCE_S, HarnessError, tail, wait_until

Answer = TypeVar("Answer")


class Stage:
    def __init__(self, cluster: Cluster, machines: dict[int, Machine]) -> None:
        self.cluster, self.machines = cluster, machines
        self.dice = random.Random()
        self.paused: set[int] = set()
        # As of the start of the round, when all was well.
        self.controller = FOUNDERS[0]
        self.partitions: Partitions = {}
        # What a fault leaves to do once every fault of its round has ended.
        self.aftercare: list[Callable[[], None]] = []
        self.operator_steps = Counter[str]()
        self._started = time.monotonic()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    def note(self, event: str) -> None:
        """Has the history's seconds, and the time of day of the nodes' logs."""
        line = f"{self.seconds:7.1f} {time.strftime('%H:%M:%S', time.gmtime())} {event}"
        print(line, flush=True)
        with (self.cluster.folder / "timeline.txt").open("a") as timeline:
            print(line, file=timeline)

    def begin_round(self, seed: str) -> None:
        """Each round has its own dice, so that a choice that depends on timing shifts no later round."""
        self.dice.seed(seed)
        self.controller = self.insist("the active controller", requests.describe_quorum).leader
        self.look()

    def look(self) -> None:
        def has_answer() -> bool:
            self.partitions = dict(sorted(partitions(self.controller).items()))
            return bool(self.partitions)

        wait_until("metadata", has_answer)

    def running(self) -> list[Node]:
        return [node for node in self.cluster.nodes.values() if node.is_launched and node.id not in self.paused]

    def victim(self) -> Node:
        return self.dice.choice(self.running())

    def hold(self, least_s: float, most_s: float) -> None:
        time.sleep(self.dice.uniform(least_s, most_s))

    def insist(self, what: str, request: Callable[[int], Answer]) -> Answer:
        """Asks one node after the other, until one does it."""
        deadline = time.monotonic() + PATIENCE_S
        while True:
            for node in FOUNDERS:
                try:
                    return request(node)
                except RequestError as error:
                    if time.monotonic() > deadline:
                        raise HarnessError(f"waited {PATIENCE_S} s for {what}: {error}") from None
                    time.sleep(0.1)

    def insist_on(self, what: str, name: Partition, request: Callable[[PartitionMetadata], None]) -> None:
        """After each refusal, looks again where the partition is."""

        def attempt(_: int) -> None:
            try:
                request(self.partitions[name])
            except RequestError:
                self.look()
                raise

        self.insist(what, attempt)

    def await_health(self) -> None:
        """After this, the cluster can bear the loss of any one node's disk."""
        for node in self.cluster.nodes.values():
            node.await_ready()
        self.cluster.await_in_sync()
        self.insist("every node to be a voter with the whole log", _expect_whole_quorum)
        self.insist("every data folder to be online, with no move under way", lambda _: _expect_quiet_folders())
        self.expect_no_panic()

    def expect_no_panic(self) -> None:
        """A panic need not end the process, and a kill may come before it does."""
        for log in sorted(self.cluster.folder.glob("node-*/run-*.log")):
            if (at := (text := log.read_bytes()).find(b"panicked")) >= 0:
                said = tail(text[max(at - 500, 0) : at + 1000].decode(errors="replace"))
                raise HarnessError(f"{log.parent.name} panicked, in {log.name}:\n{said}")


def _expect_whole_quorum(node: int) -> None:
    quorum = requests.describe_quorum(node)
    if quorum.voters_log_ends != dict.fromkeys(FOUNDERS, quorum.high_watermark):
        raise RequestError(str(quorum))


def _expect_quiet_folders() -> None:
    for node in FOUNDERS:
        folders = requests.describe_folders(node)
        if any(folder.is_offline or folder.is_taking_a_move for folder in folders):
            raise RequestError(f"node {node} has {folders}")
