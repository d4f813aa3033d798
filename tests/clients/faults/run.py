"""One run: starts the cluster and its clients, plays rounds of faults, and judges what is left."""

import contextlib
import itertools
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from faults import aftercare, moves, replicas, requests
from faults.machine import Machine, can_make_machines, enter_mount_namespace
from faults.requests import Partition
from faults.schedule import FAULTS, Fault, endless_rounds, play
from faults.stage import Stage
from faults.workload import RETENTION_S, Workload
from harness import install
from harness.cluster import FOUNDERS, Cluster, three_nodes
from harness.java import install_kafka
from harness.process import PATIENCE_S, HarnessError, tail

SETTINGS = {
    # Segments roll, expire and are compacted all through a short run.
    "log.segment.bytes": str(1 << 20),
    "log.roll.ms": "20000",
    "log.initial.task.delay.ms": "500",
    "log.retention.check.interval.ms": "1000",
    "log.segment.delete.delay.ms": "1000",
    "log.cleaner.backoff.ms": "2000",
    "log.cleaner.dedupe.buffer.size": str(8 << 20),
    "group.consumer.min.session.timeout.ms": "6000",
    "group.consumer.session.timeout.ms": "6000",
    # A node may start while it is cut off, on a machine that is slow as well.
    "initial.broker.registration.timeout.ms": "600000",
}
# The clients stop by themselves this long after the run should have.
OVERTIME_S = 3600


@dataclass(frozen=True)
class Options:
    against: str
    durability: str
    seed: int
    # With 0, each fault strikes once, alone.
    minutes: float
    # Empty for all that can run.
    faults: Sequence[str] = ()
    out: Path | None = None
    profile: str = "release"


def install_faults(against: str, profile: str) -> None:
    install.ip()
    install.history()
    if against == "kafka":
        install_kafka()
    else:
        install.bobbin(profile)


def run_faults(options: Options) -> str:
    """Prints the timeline and the tables, and returns a summary. Moves this process into namespaces for good."""
    faults = _chosen_faults(options)
    install_faults(options.against, options.profile)
    subject = "kafka" if options.against == "kafka" else f"bobbin with log.durability={options.durability}"
    print(f"{subject}, seed {options.seed}", flush=True)
    machines: dict[int, Machine] = {}

    def prepare(cluster: Cluster) -> None:
        _add_nodes(cluster, options, machines if FAULTS["power-loss"] in faults else None)

    with three_nodes(options.against, prepare=prepare) as cluster:
        workload = Workload(cluster, options.seed, options.minutes * 60 + OVERTIME_S)
        stage = Stage(cluster, machines)
        try:
            injected = _inject(stage, workload, faults, options)
            operations, batches = _judge(stage, workload)
        except HarnessError as error:
            if options.out:
                _keep_data(cluster)
            raise HarnessError(f"seed {options.seed}, at {stage.seconds:.0f} s: {error}") from None
        if options.out:
            cluster.keep_logs()
    _print_table("fault", injected)
    _print_table("operator's step after damage", stage.operator_steps)
    _print_table("operations", operations)
    summary = f"{injected.total()} faults; no anomaly; replicas agree on {batches} batches"
    print(f"\n{subject}, seed {options.seed}, {stage.seconds:.0f} s: {summary}")
    return summary


def _chosen_faults(options: Options) -> list[Fault]:
    def obstacle(name: str) -> str | None:
        if options.against == "kafka" and not FAULTS[name].suits_kafka:
            return "runs only against Bobbin"
        return "needs root and loop devices" if name == "power-loss" and not can_make_machines() else None

    for name in options.faults:
        if why := obstacle(name):
            raise HarnessError(f"the fault {name} {why}; leave it out of --faults")
    if left_out := [name for name in FAULTS if obstacle(name) and not options.faults]:
        print(f"left out, as they cannot run here: {', '.join(left_out)}")
    return [FAULTS[name] for name in options.faults or FAULTS if not obstacle(name)]


def _add_nodes(cluster: Cluster, options: Options, machines: dict[int, Machine] | None) -> None:
    cluster.profile, cluster.kept_folder = options.profile, options.out or cluster.kept_folder
    cluster.settings |= SETTINGS | ({} if cluster.is_kafka else {"log.durability": options.durability})
    if machines is not None:
        enter_mount_namespace()
    for node in map(cluster.add, FOUNDERS):
        if machines is not None:
            machines[node.id] = Machine(node)
            cluster.stack.callback(machines[node.id].close)
        node.configure({"log.dirs": f"{node.data / 'a'},{node.data / 'b'}"})


def _inject(stage: Stage, workload: Workload, faults: Sequence[Fault], options: Options) -> Counter[str]:
    injected = Counter(dict.fromkeys((fault.name for fault in faults), 0))
    rounds = itertools.takewhile(lambda _: stage.seconds < options.minutes * 60, endless_rounds(faults, options.seed))
    workload.await_progress()
    for number, together in enumerate(rounds if options.minutes else ([fault] for fault in faults), 1):
        stage.begin_round(f"{options.seed}/{number}")
        names = [fault.name for fault in together]
        stage.note(f"== round {number}: {' + '.join(names)} (node {stage.controller} is the active controller)")
        play(stage, together)
        injected.update(names)
        stage.note("all replicas are in sync")
        # Whoever was away leads again, and so must serve what it caught up on.
        moves.elect(stage)
        workload.await_progress()
    return injected


def _judge(stage: Stage, workload: Workload) -> tuple[dict[str, int], int]:
    """Returns the counts of operations, and how many batches were compared."""
    stage.note("== the final read")
    workload.finish()
    stage.await_health()
    stage.look()
    ends = {name: _stable_end(stage, name) for name in stage.partitions if name[0] in workload.kept}
    for node in stage.cluster.nodes.values():
        # Kafka takes minutes to stop without a controller, and its files are as good after a kill.
        (node.kill if stage.cluster.is_kafka else node.stop)()
    stage.expect_no_panic()
    operations = workload.check()
    for node in [] if stage.cluster.is_kafka else stage.cluster.nodes.values():
        if (verdict := aftercare.verify(stage.cluster, node)).returncode:
            raise HarnessError(f"node {node.id} is damaged:\n{tail(verdict.stdout)}")
    names = [name for name in stage.partitions if name in ends or name[0] == workload.expiring]
    return operations, sum(_compare_stored(stage, name, ends.get(name)) for name in names)


def _stable_end(stage: Stage, name: Partition) -> int:
    return stage.insist(f"the end of {name}", lambda node: requests.fetch(node, name, 0)[1])


def _compare_stored(stage: Stage, name: Partition, kept_up_to: int | None) -> int:
    """Without `kept_up_to`, the partition expires."""
    copies = {node: replicas.stored(stage.cluster.nodes[node], name) for node in stage.partitions[name].replicas}
    for node, batches in copies.items():
        if kept_up_to is not None:
            replicas.expect_whole(name, node, batches, kept_up_to)
        elif 0 in batches and stage.seconds > RETENTION_S + PATIENCE_S:
            raise HarnessError(f"node {node} still stores the first batch of {name}, which expired long ago")
    return replicas.expect_agreement(name, copies)


def _keep_data(cluster: Cluster) -> None:
    for node in cluster.nodes.values():
        if node.is_launched:
            with contextlib.suppress(HarnessError):
                node.kill()
        with contextlib.suppress(OSError):
            shutil.copytree(node.data, cluster.kept_folder / node.folder.name / "data")


def _print_table(title: str, counts: Mapping[str, int]) -> None:
    if counts:
        print(f"\n{title:<48}{'count':>10}", *(f"{name:<48}{count:>10}" for name, count in counts.items()), sep="\n")
