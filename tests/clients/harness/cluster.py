"""Starts a cluster of Bobbin or Kafka nodes from the same settings files, on a network of its own."""

import contextlib
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from confluent_kafka import ElectionType, KafkaException
from confluent_kafka.admin import AdminClient, NewTopic, PartitionMetadata

from harness import brokers, install
from harness.admin import Admin, unique_name
from harness.java import LOGGING_JVM, install_kafka, java_command
from harness.network import Network, address
from harness.process import PATIENCE_S, HarnessError, background, tail, wait_until

FOUNDERS = (1, 2, 3)
STANDARD_PORT, CONTROLLER_PORT, SHARD_AWARE_PORT = 9092, 9093, 19092
SHARDS = 2
SETTINGS = {
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SHARDS:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "min.insync.replicas": "2",
    "offsets.topic.num.partitions": "6",
    "transaction.state.log.num.partitions": "6",
    "group.initial.rebalance.delay.ms": "0",
    "group.consumer.min.heartbeat.interval.ms": "500",
    "group.consumer.heartbeat.interval.ms": "500",
    # Silence is noticed sooner than by default, which keeps the checks short.
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "4000",
    "replica.lag.time.max.ms": "6000",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "500",
    # The checks say when leaders move back.
    "auto.leader.rebalance.enable": "false",
}
BOBBIN_SETTINGS = {
    "cluster.id": brokers.KAFKA_CLUSTER_ID,
    "admin.listener": "",
    "num.shards": str(SHARDS),
    "memory.bytes": str(512 << 20),
}
# Kafka's founders must be told each other's folder ids, if voters are to be added later.
KAFKA_FOUNDERS = ",".join(f"{node}@{address(node)}:{CONTROLLER_PORT}:Zm9sZGVyLW9mLW5vZGU{node}AA" for node in FOUNDERS)

Partitions = dict[tuple[str, int], PartitionMetadata]


def install_cluster() -> None:
    install_kafka()
    install.ip()
    install.bobbin("dev")


class Node:
    """One node, across its restarts."""

    def __init__(self, cluster: "Cluster", node_id: int, settings: Mapping[str, str]) -> None:
        self.id = node_id
        self.folder = cluster.folder / f"node-{node_id}"
        self.data = self.folder / "data"
        self.properties = self.folder / "server.properties"
        # Goes before the node's command.
        self.prefix = cluster.network.add(node_id)
        self.settings: dict[str, str] = {}
        self._cluster = cluster
        self._process: subprocess.Popen[bytes] | None = None
        self._runs = 0
        self.folder.mkdir()
        self.configure({**settings, "node.id": str(node_id), "log.dirs": str(self.data)})

    @property
    def log(self) -> Path:
        return self.folder / f"run-{self._runs}.log"

    @property
    def is_launched(self) -> bool:
        return self._process is not None

    def configure(self, settings: Mapping[str, str]) -> None:
        """Adds to the settings of its next runs."""
        self.settings |= settings
        brokers.write_properties(self.properties, self.settings)

    def launch(self) -> None:
        """Does not wait, as a founder is not ready before the others run."""
        extras = self._cluster.extras
        if self._cluster.is_kafka:
            self._format()
            command = java_command("kafka.Kafka", [*LOGGING_JVM, *extras.java_options])
        else:
            command = [str(install.bobbin(self._cluster.profile)), "serve"]
        self._runs += 1
        running = background([*self.prefix, *command, self.properties], self.log, extras.bobbin_environment())
        self._process = self._cluster.stack.enter_context(running)

    def await_ready(self) -> None:
        assert self._process
        ready = "Kafka Server started" if self._cluster.is_kafka else rf"listening on \S+:{STANDARD_PORT}\s"
        brokers.await_line(self._process, self.log, ready)

    def start(self) -> None:
        self.launch()
        self.await_ready()

    def send(self, number: signal.Signals) -> None:
        assert self._process
        self.expect_alive()
        self._process.send_signal(number)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def stop(self) -> None:
        """A controlled shutdown. A JVM ends with the status of its signal."""
        if (status := self._end(signal.SIGTERM)) != (128 + signal.SIGTERM if self._cluster.is_kafka else 0):
            raise HarnessError(f"node {self.id} stopped with status {status}")

    def reap(self) -> int | None:
        """If it has ended by itself, returns its status, and no longer holds that against it."""
        assert self._process
        if (status := self._process.poll()) is not None:
            self._process = None
        return status

    def wipe(self) -> None:
        shutil.rmtree(self.data)

    def expect_alive(self) -> None:
        if self._process and self._process.poll() is not None:
            raise HarnessError(f"node {self.id} ended by itself, with status {self._process.returncode}")

    def _end(self, number: signal.Signals) -> int:
        self.send(number)
        process, self._process = self._process, None
        assert process
        wait_until(f"node {self.id} to end", lambda: process.poll() is not None)
        return process.returncode

    def _format(self) -> None:
        if self.data.exists():
            return
        voters = ["--initial-controllers", KAFKA_FOUNDERS] if self.id in FOUNDERS else ["-N"]
        brokers.format_storage(self.properties, self._cluster.extras, [] if self._cluster.has_fixed_voters else voters)


class Cluster:
    def __init__(self, program: str, has_fixed_voters: bool, stack: contextlib.ExitStack, folder: Path) -> None:
        self.is_kafka = program == "kafka"
        self.has_fixed_voters = has_fixed_voters
        self.stack, self.folder = stack, folder
        self.network = Network(stack, folder)
        self.nodes: dict[int, Node] = {}
        self.profile = "dev"
        self.kept_folder = install.CACHE / "failures" / folder.name
        # For the nodes that are added from now on.
        self.settings = dict(SETTINGS)
        self.extras = brokers.NO_EXTRAS

    def add(self, node_id: int, roles: str = "broker,controller") -> Node:
        """Prepares a node, which has yet to be started."""
        ports = {"PLAINTEXT": STANDARD_PORT, "SHARDS": SHARD_AWARE_PORT} if "broker" in roles else {}
        settings = {**self.settings, "process.roles": roles}
        if not self.is_kafka:
            settings |= {**BOBBIN_SETTINGS, "shard.aware.listener.names": "SHARDS" if ports else ""}
        if "controller" in roles:
            ports["CONTROLLER"] = CONTROLLER_PORT
        settings["listeners"] = ",".join(f"{name}://{address(node_id)}:{port}" for name, port in ports.items())
        if self.has_fixed_voters:
            settings["controller.quorum.voters"] = ",".join(f"{n}@{address(n)}:{CONTROLLER_PORT}" for n in FOUNDERS)
        else:
            settings["controller.quorum.bootstrap.servers"] = bootstrap(port=CONTROLLER_PORT)
        self.nodes[node_id] = Node(self, node_id, settings)
        return self.nodes[node_id]

    def create_topic(self, replicas: Sequence[Sequence[int]], configs: Mapping[str, str] | None = None) -> str:
        """Makes a topic with these replicas for its partitions, and returns its name once it has leaders."""
        name, admin = unique_name("topic"), Admin(bootstrap())
        topic = NewTopic(name, len(replicas), replica_assignment=[*map(list, replicas)], config=dict(configs or {}))
        admin.client.create_topics([topic])[name].result(PATIENCE_S)
        wait_until(f"the leaders of {name}", lambda: admin.is_led(name, len(replicas)))
        return name

    def await_partitions(
        self, what: str, condition: Callable[[Partitions], object], via: Sequence[int] = FOUNDERS
    ) -> None:
        """Waits until the metadata of each node in `via` meets the condition."""
        for node in via:
            seen: Partitions = {}

            def holds(node: int = node, seen: Partitions = seen) -> object:
                self.expect_alive()
                seen.clear()
                seen.update(partitions(node))
                return seen and condition(seen)

            try:
                wait_until(what, holds, interval_s=0.2)
            except HarnessError as error:
                rows = (f"{name}: leader {it.leader}, {it.replicas}, in sync {it.isrs}" for name, it in seen.items())
                raise HarnessError("\n".join([f"{error}; node {node} shows:", *rows])) from None

    def await_in_sync(self) -> None:
        self.await_partitions("all replicas to be in sync", are_in_sync)

    def await_absence(self, victim: int) -> None:
        """Waits until the other nodes have taken the victim's work over."""
        self.await_partitions(
            f"node {victim} to leave every in-sync set",
            lambda found: all(victim not in it.isrs and it.leader >= 0 for it in found.values()),
            via=[node for node in FOUNDERS if node != victim],
        )

    def restore_leaders(self) -> None:
        """Waits until all replicas are in sync, and has each partition led by its first."""
        self.await_in_sync()
        admin = Admin(bootstrap())

        def are_restored(found: Partitions) -> bool:
            if all(partition.leader == partition.replicas[0] for partition in found.values()):
                return True
            with contextlib.suppress(KafkaException):
                admin.client.elect_leaders(ElectionType.PREFERRED).result(PATIENCE_S)
            return False

        self.await_partitions("the preferred leaders", are_restored)

    def expect_alive(self) -> None:
        for node in self.nodes.values():
            node.expect_alive()

    def keep_logs(self) -> None:
        shutil.copytree(self.folder, self.kept_folder, ignore=shutil.ignore_patterns("data*"), dirs_exist_ok=True)


def are_in_sync(found: Partitions) -> bool:
    return all(len(it.isrs) == len(it.replicas) for it in found.values())


def bootstrap(nodes: Sequence[int] = FOUNDERS, port: int = STANDARD_PORT) -> str:
    return ",".join(f"{address(node)}:{port}" for node in nodes)


@contextlib.contextmanager
def three_nodes(
    program: str, *, has_fixed_voters: bool = True, prepare: Callable[[Cluster], None] = lambda _: None
) -> Iterator[Cluster]:
    """Each is a broker and a controller. If the block fails, the logs are kept and the error says where."""
    with brokers.scratch_folder() as folder, contextlib.ExitStack() as stack:
        cluster = Cluster(program, has_fixed_voters, stack, folder)
        try:
            prepare(cluster)
            for node in [cluster.nodes.get(node_id) or cluster.add(node_id) for node_id in FOUNDERS]:
                node.launch()
            for node in cluster.nodes.values():
                node.await_ready()
            yield cluster
            cluster.expect_alive()
        except (HarnessError, KafkaException, TimeoutError) as error:
            raise HarnessError(f"{error}\n{_report_logs(cluster)}") from None


def partitions(node: int) -> Partitions:
    """Empty if the node does not answer. A new client knows only that node, so the answer is that node's."""
    client = AdminClient({"bootstrap.servers": bootstrap([node]), "log_level": 0})
    try:
        topics = client.list_topics(timeout=3).topics
    except KafkaException:
        return {}
    return {(name, index): partition for name, topic in topics.items() for index, partition in topic.partitions.items()}


def _report_logs(cluster: Cluster) -> str:
    cluster.keep_logs()
    logs = [node for node in cluster.nodes.values() if node.log.exists()]
    ends = (f"node {node.id}:\n{tail(node.log.read_text(errors='replace'), 12)}" for node in logs)
    return "\n".join([*ends, f"all logs are in {cluster.kept_folder}"])
