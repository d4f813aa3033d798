"""Installs real Kafka clients, starts a broker, and checks what the clients get from it."""

import argparse
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from harness import brokers, install
from harness.brokers import Broker
from harness.java import SHORT_LIVED_JVM
from harness.process import HarnessError, run_main, tail
from suites import (
    cli,
    cluster_confluent,
    cluster_faults,
    cluster_franz_go,
    cluster_tools,
    cluster_verifiable,
    confluent,
    connect,
    console,
    coordinator_tools,
    copier,
    differential,
    franz_go,
    java_admin,
    java_compaction,
    java_console,
    java_groups,
    java_oracle,
    java_perf,
    java_topics,
    kcat,
    mirror_maker,
    sarama,
    security,
    shard_aware,
    spring,
    streams,
    wire,
)
from suites.model import Suite, Target
from suites.runner import Outcome, run_check

SUITES = {module.SUITE.name: module.SUITE for module in (
    wire, kcat, confluent, java_topics, java_console, java_perf, java_admin, java_groups, java_compaction,
    franz_go, shard_aware, java_oracle, differential, cluster_faults, cluster_verifiable, cluster_tools,
    cluster_franz_go,
    copier, streams, connect, mirror_maker, spring, cluster_confluent, sarama, coordinator_tools, security,
    cli,
    console,
)}  # fmt: skip

SHARD_COUNTS = {"quick": [2], "full": [1, 2, 4]}

# Groups form at once, and sessions expire and logs are cleaned soon. The Rust harness sets the same.
SETTINGS = {
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "100",
    "group.consumer.min.session.timeout.ms": "100",
    "group.consumer.min.heartbeat.interval.ms": "50",
    "log.retention.check.interval.ms": "200",
    "log.cleaner.backoff.ms": "200",
    "log.initial.task.delay.ms": "100",
    "log.cleaner.dedupe.buffer.size": "8388608",
}


class Table:
    """Prints each result as it comes, with the reason under a failure."""

    ROW = "{:<10} {:<13} {:<52} {:<6} {:>7}  {}"

    def __init__(self, only: str | None) -> None:
        self.only = only
        self.passed = 0
        self.failed: list[str] = []
        print(self.ROW.format("broker", "suite", "check", "result", "seconds", "note"), flush=True)

    def add(self, broker: str, suite: str, check: str, outcome: Outcome) -> None:
        result, note = ("ok", outcome.text) if outcome.passed else ("FAILED", "")
        print(self.ROW.format(broker, suite, check, result, f"{outcome.seconds:.1f}", note).rstrip(), flush=True)
        if outcome.passed:
            self.passed += 1
        else:
            self.failed.append(f"{broker} {suite} {check}")
            print(textwrap.indent(outcome.text.strip(), "    "), flush=True)

    def add_suite(self, broker: str, suite: Suite, target: Target) -> None:
        for check in [*suite.checks, *(suite.full_tier_checks if target.full_tier else [])]:
            if self.only and self.only not in check.__name__:
                continue
            self.add(broker, suite.name, check.__name__, run_check(suite, check, target))

    def close(self) -> None:
        print(*(f"failed: {name}" for name in self.failed), sep="\n")
        print(f"{self.passed} passed, {len(self.failed)} failed")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/client-suites", description=__doc__)
    parser.add_argument("--against", choices=["bobbin", "kafka"], default="bobbin", help="default: bobbin")
    parser.add_argument(
        "--tier",
        choices=list(SHARD_COUNTS),
        default="quick",
        help="quick (the default) runs Bobbin with 2 shards; full with 1, 2 and 4, with more records and more faults",
    )
    parser.add_argument("--shards", type=int, metavar="N", help="run Bobbin with this shard count only")
    parser.add_argument("--check", metavar="TEXT", help="run only the checks whose names contain this")
    parser.add_argument("suites", nargs="*", metavar="suite", help=f"{', '.join(SUITES)} (default: all)")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.suites if name not in SUITES]:
        parser.error(f"no suite is named {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if arguments.tier == "quick" and (slow := [name for name in arguments.suites if not SUITES[name].checks]):
        parser.error(f"{slow[0]} has checks only in the full tier; add --tier full")
    if arguments.shards is not None and (arguments.shards < 1 or arguments.against == "kafka"):
        parser.error("--shards takes a number above 0, and only against bobbin")
    return arguments


def brokers_for(arguments: argparse.Namespace) -> Iterator[tuple[str, AbstractContextManager[Broker]]]:
    if arguments.against == "kafka":
        yield "kafka", brokers.kafka(SETTINGS, [*SHORT_LIVED_JVM, "-Xmx1G"])
        return
    for shards in [arguments.shards] if arguments.shards else SHARD_COUNTS[arguments.tier]:
        yield f"bobbin/{shards}", brokers.bobbin(install.bobbin("dev"), {**SETTINGS, "num.shards": str(shards)})


def run_against(broker: Broker, label: str, suites: Sequence[Suite], full_tier: bool, table: Table) -> None:
    failed_before = len(table.failed)
    for suite in suites:
        table.add_suite(label, suite, Target(broker.name, broker.bootstrap, full_tier, broker.data))
        if broker.process.poll() is not None:
            raise HarnessError(f"{label} ended during {suite.name}:\n{tail(broker.log())}")
    if len(table.failed) > failed_before:
        print(f"the end of the log of {label}:\n{textwrap.indent(tail(broker.log()), '    ')}", flush=True)
    if broker.name == "bobbin":
        broker.terminate()


def main() -> int:
    arguments = parse_arguments()
    full_tier = arguments.tier == "full"
    suites = [SUITES[name] for name in arguments.suites or SUITES if full_tier or SUITES[name].checks]
    for suite in suites:
        suite.install()
    connected = [suite for suite in suites if suite.uses_broker]
    to_start = list(brokers_for(arguments)) if connected else []

    table = Table(arguments.check)
    for label, starting in to_start:
        with starting as broker:
            run_against(broker, label, connected, full_tier, table)
    for suite in suites:
        if not suite.uses_broker:
            table.add_suite("-", suite, Target(arguments.against, "", full_tier))
    table.close()
    return 1 if table.failed or not table.passed else 0


if __name__ == "__main__":
    run_main(main)
