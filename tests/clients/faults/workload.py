"""The topics, and the Go program in tests/clients/history that uses them, records what it saw, and judges that."""

import itertools
import json
from typing import Any

from harness import install
from harness.cluster import FOUNDERS, Cluster, bootstrap
from harness.process import PATIENCE_S, HarnessError, run, tail, wait_until
from harness.program import Program

RECORDS_PER_S = 200
RETENTION_S = 20
FINAL_READ_S, CHECK_S = 300, 900
# Each node leads two partitions, with each of the others next in line.
EVERY_ORDER = list(itertools.permutations(FOUNDERS))
ROTATIONS = [FOUNDERS[first:] + FOUNDERS[:first] for first in range(len(FOUNDERS))]


class Workload:
    def __init__(self, cluster: Cluster, seed: int, limit_s: float) -> None:
        self._cluster = cluster
        self._file = cluster.folder / "history.jsonl"
        self.kept = [cluster.create_topic(replicas, {"retention.ms": "-1"}) for replicas in (EVERY_ORDER, ROTATIONS)]
        short = {"retention.ms": str(RETENTION_S * 1000), "segment.ms": "3000"}
        self.expiring = cluster.create_topic(ROTATIONS, short)
        options = {
            "bootstrap": bootstrap(),
            "out": self._file,
            "seed": seed,
            "kept": ",".join(self.kept),
            "expiring": self.expiring,
            "retention": f"{RETENTION_S}s",
            "rate": RECORDS_PER_S,
            "limit": f"{limit_s:.0f}s",
            "settle": f"{FINAL_READ_S}s",
        }
        self._program = Program(cluster.stack, cluster.folder, "history")
        self._program.start([install.history(), "run", *(f"--{name}={value}" for name, value in options.items())])

    def await_progress(self) -> None:
        """Waits until each partition has taken and served new records, and each kind of client has got on."""
        stale = self._counters()
        wait_until("a report from the clients", lambda: self._counters() != stale, interval_s=0.2)
        before = self._counters()

        def stuck() -> list[str]:
            self._cluster.expect_alive()
            return [name for name, count in self._counters().items() if count <= before[name]]

        try:
            wait_until("progress", lambda: not stuck(), interval_s=0.2)
        except HarnessError:
            raise HarnessError(f"no progress for {PATIENCE_S} s in: {', '.join(stuck())}") from None

    def finish(self) -> None:
        """The clients end their transactions, and read everything once more."""
        self._program.expect_alive()
        if status := self._program.stop(FINAL_READ_S + PATIENCE_S):
            raise HarnessError(f"the final read ended with status {status}:\n{tail(self._program.output())}")

    def check(self) -> dict[str, int]:
        """Returns the counts of operations, if the history has no anomaly."""
        done = run([install.history(), "check", "--json", self._file], timeout_s=CHECK_S, check=False)
        if done.returncode not in (0, 1):
            raise HarnessError(f"the history could not be checked:\n{tail(done.stderr)}")
        verdict = json.loads(done.stdout)
        if not verdict["valid"]:
            raise HarnessError(f"the history has anomalies:\n{json.dumps(verdict['anomalies'], indent=2)}")
        return dict(verdict["counts"])

    def _counters(self) -> dict[str, int]:
        """From the latest of the reports that come each second."""
        self._program.expect_alive()
        _, found, rest = self._program.output().rpartition('{"seconds"')
        report: dict[str, Any] = json.loads(found + rest.partition("\n")[0]) if found else {}
        counters: dict[str, int] = {}
        for name, value in report.items():
            parts = value if isinstance(value, dict) else {"": value}
            counters |= {f"{name} {part}".strip(): count for part, count in parts.items()}
        return counters
