"""Kafka Connect in distributed mode: two workers copy a file to a topic, exactly once, and from there to a file."""

import contextlib
import http.client
import json
from typing import Any

from harness import install
from harness.cluster import Cluster, bootstrap, install_cluster, three_nodes
from harness.java import LOGGING_JVM, java_command
from harness.process import PATIENCE_S, wait_until
from harness.program import Program
from suites.model import Suite, Target, expect, expect_equal
from suites.steps import read_committed

WORKER = {
    "group.id": "workers",
    "exactly.once.source.support": "enabled",
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    "config.storage.topic": "connect-configs",
    "offset.storage.topic": "connect-offsets",
    "offset.storage.partitions": "2",
    "status.storage.topic": "connect-status",
    "status.storage.partitions": "2",
    # The default scans every jar.
    "plugin.discovery": "service_load",
    # The tasks of a worker that is gone move soon.
    "scheduled.rebalance.max.delay.ms": "0",
    "session.timeout.ms": "6000",
    "heartbeat.interval.ms": "1000",
    "consumer.session.timeout.ms": "6000",
    "consumer.heartbeat.interval.ms": "1000",
    "consumer.isolation.level": "read_committed",
    "offset.flush.interval.ms": "500",
}
# The check has a network of its own, so these are free.
PORTS = (8083, 8084)
LINES_PER_STEP = 5


class Worker(Program):
    def __init__(self, cluster: Cluster, port: int) -> None:
        super().__init__(cluster.stack, cluster.folder, f"worker-{port}")
        self.id = f"127.0.0.1:{port}"
        self._properties = cluster.folder / f"{self.name}.properties"
        settings = {**WORKER, "bootstrap.servers": bootstrap(), "listeners": f"http://{self.id}"}
        self._properties.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))

    def launch(self) -> None:
        command = java_command("org.apache.kafka.connect.cli.ConnectDistributed", LOGGING_JVM, "connect")
        self.start([*command, self._properties])

    def await_ready(self) -> None:
        wait_until(f"{self.name} to join", lambda: self._ask("GET", "/health") is not None)

    def create(self, connector: str, settings: dict[str, str]) -> None:
        """A worker refuses while its group rebalances."""
        wait_until(
            f"{self.name} to take {connector}", lambda: self._ask("PUT", f"/connectors/{connector}/config", settings)
        )

    def runner_of(self, connector: str) -> str | None:
        """The id of the worker that runs the connector's one task."""
        tasks = (self._ask("GET", f"/connectors/{connector}/status") or {}).get("tasks", [])
        return next((task["worker_id"] for task in tasks if task["state"] == "RUNNING"), None)

    def expect_no_failure(self) -> None:
        for connector in (self._ask("GET", "/connectors?expand=status") or {}).values():
            parts = [connector["status"]["connector"], *connector["status"]["tasks"]]
            expect(all(part["state"] != "FAILED" for part in parts), f"a connector has failed: {connector}")

    def _ask(self, method: str, path: str, body: object = None) -> dict[str, Any] | None:
        self.expect_alive()
        with contextlib.closing(http.client.HTTPConnection(self.id, timeout=PATIENCE_S)) as connection:
            try:
                connection.request(
                    method, path, json.dumps(body) if body else None, {"Content-Type": "application/json"}
                )
            except ConnectionRefusedError:
                return None
            response = connection.getresponse()
            text = response.read().decode()
        expect(response.status != http.HTTPStatus.BAD_REQUEST, f"{method} {path}: {text}")
        return json.loads(text) if response.status < http.HTTPStatus.MULTIPLE_CHOICES else None


class Pipeline:
    """The lines of its input file count up from 0."""

    def __init__(self, cluster: Cluster, worker: Worker) -> None:
        self._cluster = cluster
        self._input, self._output = cluster.folder / "input.txt", cluster.folder / "output.txt"
        self._input.touch()
        self._output.touch()
        self._lines = 0
        self._topic = cluster.create_topic([[1, 2, 3]])
        source = {"connector.class": "FileStreamSource", "exactly.once.support": "required"}
        worker.create("source", {**source, "file": str(self._input), "topic": self._topic})
        worker.create("sink", {"connector.class": "FileStreamSink", "file": str(self._output), "topics": self._topic})

    def await_progress(self, worker: Worker) -> None:
        """Keeps writing until a new line has come out. So some are always under way when a fault comes."""
        goal = self._lines

        def is_reached() -> bool:
            with self._input.open("a") as file:
                file.writelines(f"{line}\n" for line in range(self._lines, self._lines + LINES_PER_STEP))
            self._lines += LINES_PER_STEP
            return self._has_copied(goal, worker)

        wait_until(f"line {goal} to come out", is_reached)

    def verify(self, worker: Worker) -> str:
        wait_until("the last line to come out", lambda: self._has_copied(self._lines - 1, worker))
        worker.stop()
        expected = [*range(self._lines)]
        stored = [int(record.value() or b"") for record in read_committed(bootstrap(), self._topic)[0]]
        expect_equal("the committed records", stored, expected)
        # A sink writes again what it had not committed.
        written = [*map(int, self._output.read_text().split())]
        expect_equal("the lines of the output, without repeats", [*dict.fromkeys(written)], expected)
        return f"{self._lines} lines; the sink wrote {len(written) - self._lines} again"

    def _has_copied(self, line: int, worker: Worker) -> bool:
        self._cluster.expect_alive()
        worker.expect_no_failure()
        return f"\n{line}\n" in f"\n{self._output.read_text()}"


def copies_a_file_across_restarts_of_workers(target: Target) -> str:
    with three_nodes(target.name) as cluster:
        first, second = workers = [Worker(cluster, port) for port in PORTS]
        for worker in workers:
            worker.launch()
        for worker in workers:
            worker.await_ready()
        pipeline = Pipeline(cluster, first)
        pipeline.await_progress(first)

        wait_until("the source's status", lambda: first.runner_of("source"))
        victim, survivor = (first, second) if first.runner_of("source") == first.id else (second, first)
        victim.kill()
        pipeline.await_progress(survivor)
        # It leads the topic.
        cluster.nodes[1].kill()
        victim.launch()
        pipeline.await_progress(survivor)
        victim.await_ready()
        # The restarted worker knows the connectors and their positions only from the cluster.
        survivor.stop()
        pipeline.await_progress(victim)
        return pipeline.verify(victim)


def _install() -> None:
    install_cluster()
    install.jars("connect")


SUITE = Suite(
    "connect",
    [],
    _install,
    check_timeout_s=900,
    uses_broker=False,
    full_tier_checks=[copies_a_file_across_restarts_of_workers],
)
