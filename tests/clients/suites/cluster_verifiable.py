"""Kafka's verifiable clients on three nodes that fail: replication 3, `min.insync.replicas=2`, `acks=all`."""

import contextlib
import itertools
import signal
from collections import defaultdict
from collections.abc import Callable, Iterator

from confluent_kafka.admin import PartitionMetadata

from harness import verifiable
from harness.cluster import FOUNDERS, Cluster, bootstrap, install_cluster, three_nodes
from harness.process import wait_until
from suites.cluster_tools import Member, quorum_members
from suites.model import Suite, Target, expect, expect_equal
from suites.steps import read_values

# Each node leads two partitions, with each of the others next in line.
REPLICAS = list(itertools.permutations(FOUNDERS))
# With fixed voters, Kafka tracks no folder ids.
NO_FOLDER_ID = "A" * 22


class Traffic:
    """A producer and a consumer that run from before the first fault until after the last."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        self.topic = cluster.create_topic(REPLICAS, {"min.insync.replicas": "2"})
        self.producer = verifiable.producer(cluster.stack, bootstrap(), self.topic, cluster.folder)
        self.consumer = verifiable.consumer(cluster.stack, bootstrap(), self.topic, cluster.folder)

    def await_progress(self) -> None:
        """Waits until each partition has acknowledged a new record, and the consumer has read those."""
        since, ends = len(self.producer.events()), dict[int, int]()

        def is_acknowledged() -> bool:
            self.cluster.expect_alive()
            ends.update((it["partition"], it["offset"]) for it in self.producer.named("producer_send_success", since))
            return len(ends) == len(REPLICAS)

        wait_until("each partition to acknowledge a record", is_acknowledged)
        self._await_consumer(ends)

    def _await_consumer(self, offsets: dict[int, int]) -> None:
        def has_read_them() -> bool:
            polls = (part for poll in self.consumer.named("records_consumed") for part in poll["partitions"])
            reached = {part["partition"]: part["maxOffset"] for part in polls}
            return all(reached.get(partition, -1) >= offset for partition, offset in offsets.items())

        wait_until(f"the consumer to read up to {offsets}", has_read_them)

    def await_absence(self, victim: int) -> None:
        self.cluster.await_absence(victim)
        self.await_progress()

    def await_recovery(self) -> None:
        """The node that was away leads again after this, so the final reading is partly of what it caught up on."""
        self.cluster.restore_leaders()
        self.await_progress()

    def verify(self) -> str:
        self.producer.stop()
        acknowledged = list(self.producer.named("producer_send_success"))
        expect_equal("failed sends", list(self.producer.named("producer_send_error")), [])
        expect_equal("records sent", [it["sent"] for it in self.producer.named("tool_data")], [len(acknowledged)])
        self._await_consumer({it["partition"]: it["offset"] for it in acknowledged})
        self.consumer.stop()

        logs = [read_values(bootstrap(), self.topic, partition) for partition in range(len(REPLICAS))]
        for partition, log in enumerate(logs):
            own = [it for it in acknowledged if it["partition"] == partition]
            in_order_sent = sorted((int(it["value"]), it["offset"]) for it in own)
            stored = [(int(value), offset) for offset, value in enumerate(log)]
            expect_equal(f"values and offsets in partition {partition}", stored, in_order_sent)
        repeats = self._verify_consumer(logs)
        return f"{len(acknowledged)} records; longest wait {_longest_wait_s(acknowledged):.1f} s; {repeats} read again"

    def _verify_consumer(self, logs: list[list[bytes]]) -> int:
        """A group may read again what it has not committed, and nothing else. Returns how many records that was."""
        unread, committed, repeats = defaultdict[int, int](int), defaultdict[int, int](int), 0
        for event in self.consumer.events():
            if event["name"] == "offsets_committed" and event["success"]:
                committed.update((it["partition"], it["offset"]) for it in event["offsets"])
            elif event["name"] == "record_data":
                partition, offset = event["partition"], event["offset"]
                expect(committed[partition] <= offset, f"the consumer went back behind its commit: {event}")
                expect(offset <= unread[partition], f"the consumer skipped from {unread[partition]}: {event}")
                expect_equal(f"the log where {event}", logs[partition][offset : offset + 1], [event["value"].encode()])
                repeats += offset < unread[partition]
                unread[partition] = max(unread[partition], offset + 1)
        expect_equal("records consumed", [unread[partition] for partition in range(len(logs))], [*map(len, logs)])
        return repeats


def _longest_wait_s(acknowledged: list[verifiable.Event]) -> float:
    """The longest time between two acknowledgements of one partition."""
    times = defaultdict[int, list[int]](list)
    for event in acknowledged:
        times[event["partition"]].append(event["timestamp"])
    return max(later - earlier for own in times.values() for earlier, later in itertools.pairwise(own)) / 1000


def _kill(traffic: Traffic, victim: int) -> None:
    traffic.cluster.nodes[victim].kill()
    traffic.await_absence(victim)
    traffic.cluster.nodes[victim].start()


def _pause(traffic: Traffic, victim: int) -> None:
    traffic.cluster.nodes[victim].send(signal.SIGSTOP)
    traffic.await_absence(victim)
    traffic.cluster.nodes[victim].send(signal.SIGCONT)


def _isolate(traffic: Traffic, victim: int) -> None:
    """Clients still reach the victim, which goes on believing that it leads."""
    traffic.cluster.network.part(victim, FOUNDERS)
    traffic.await_absence(victim)
    traffic.cluster.network.heal()


def _cut_one_link(traffic: Traffic, victim: int) -> None:
    """The victim's packets to the next node are lost. The third node hears both. Idle partitions notice nothing."""
    deaf, third = victim % 3 + 1, (victim + 1) % 3 + 1

    def is_parted(partition: PartitionMetadata) -> bool:
        return partition.leader == third or not {victim, deaf} <= set(partition.isrs)

    traffic.cluster.network.cut(victim, deaf)
    traffic.cluster.await_partitions(
        f"nodes {victim} and {deaf} to stop waiting for each other",
        lambda found: all(is_parted(found[traffic.topic, index]) for index in range(len(REPLICAS))),
        via=[third],
    )
    traffic.await_progress()
    traffic.cluster.network.heal()


def _wipe(traffic: Traffic, victim: int) -> None:
    node, old_folders = traffic.cluster.nodes[victim], {member.folder_id for member in quorum_members()}
    node.kill()
    node.wipe()
    traffic.await_absence(victim)
    node.start()

    def votes_again() -> bool:
        return any(it.node == victim and it.is_voter and it.log_end > 0 for it in quorum_members() if is_new(it))

    def is_new(member: Member) -> bool:
        return member.folder_id == NO_FOLDER_ID or member.folder_id not in old_folders

    wait_until(f"node {victim} to be a voter again", votes_again)


def _restart(traffic: Traffic, victim: int) -> None:
    traffic.cluster.nodes[victim].stop()
    traffic.cluster.nodes[victim].start()


def _kill_all(traffic: Traffic, _: int) -> None:
    nodes = traffic.cluster.nodes.values()
    for node in nodes:
        node.kill()
    for node in nodes:
        node.launch()
    for node in nodes:
        node.await_ready()


Fault = Callable[[Traffic, int], None]


@contextlib.contextmanager
def _traffic(target: Target) -> Iterator[Traffic]:
    with three_nodes(target.name) as cluster:
        traffic = Traffic(cluster)
        traffic.await_progress()
        yield traffic


def _survive(target: Target, faults: list[tuple[Fault, int]]) -> str:
    with _traffic(target) as traffic:
        for fault, victim in faults:
            print(f"{fault.__name__.lstrip('_')}: node {victim}", flush=True)
            fault(traffic, victim)
            traffic.await_recovery()
        return traffic.verify()


def _on_each_node(fault: Fault) -> list[tuple[Fault, int]]:
    """One of them is the active controller when its turn comes."""
    return [(fault, node) for node in FOUNDERS]


def a_kill_and_a_restart_fail_no_send(target: Target) -> str:
    return _survive(target, [(_kill, 1), (_restart, 2)])


def kills_lose_nothing(target: Target) -> str:
    return _survive(target, _on_each_node(_kill))


def a_kill_of_all_nodes_loses_nothing(target: Target) -> str:
    return _survive(target, [(_kill_all, 0)])


def pauses_lose_nothing(target: Target) -> str:
    return _survive(target, _on_each_node(_pause))


def network_partitions_lose_nothing(target: Target) -> str:
    return _survive(target, _on_each_node(_isolate) + _on_each_node(_cut_one_link))


def wiping_each_node_in_turn_loses_nothing(target: Target) -> str:
    return _survive(target, _on_each_node(_wipe))


def rolling_restarts_fail_no_send(target: Target) -> str:
    return _survive(target, 2 * _on_each_node(_restart))


SUITE = Suite(
    "verifiable",
    [a_kill_and_a_restart_fail_no_send],
    install_cluster,
    check_timeout_s=900,
    uses_broker=False,
    full_tier_checks=[
        kills_lose_nothing,
        a_kill_of_all_nodes_loses_nothing,
        pauses_lose_nothing,
        network_partitions_lose_nothing,
        wiping_each_node_in_turn_loses_nothing,
        rolling_restarts_fail_no_send,
    ],
)
