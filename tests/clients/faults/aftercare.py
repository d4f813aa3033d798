"""Brings a damaged node's harm to light, and does what docs/operations.md tells an operator to do about it."""

import functools
import subprocess

from confluent_kafka.admin import PartitionMetadata

from faults import moves, replicas, requests
from faults.requests import Partition
from faults.stage import Stage
from faults.wire import RequestError
from harness import install
from harness.cluster import Cluster, Node, are_in_sync
from harness.process import HarnessError, run, tail

REFUSED_TO_START, FOUND_DAMAGE = 1, 1


def cure(stage: Stage, node: Node) -> None:
    """For a node that has just been launched. After this, no damage lies hidden on it."""
    if not _has_started(node):
        _replace_disk(stage, node, "it refused to start")
        return
    expose(stage, node)
    if has_offline_folder(node):
        node.kill()
        _replace_disk(stage, node, "a data folder was offline")
        return
    stage.note(f"stop node {node.id}, and verify it")
    node.stop()
    verdict = verify(stage.cluster, node)
    if verdict.returncode == FOUND_DAMAGE:
        stage.note(tail(verdict.stdout, 4))
        _replace_disk(stage, node, "verify found damage")
    else:
        stage.operator_steps["none: the node mended itself"] += 1
        node.launch()


def expose(stage: Stage, node: Node) -> None:
    """The node leads all that it has, and serves every batch of it, which must be the same as another replica's."""

    def await_in_sync() -> None:
        stage.cluster.await_partitions(
            f"node {node.id} to mend its replicas", lambda found: are_in_sync(found) or has_offline_folder(node)
        )

    await_in_sync()
    stage.look()
    orders = {name: it.replicas for name, it in stage.partitions.items() if node.id in it.replicas}
    stage.note(f"have node {node.id} lead, and read everything from it")
    moves.reassign(stage, {name: sorted(order, key=lambda it: it != node.id) for name, order in orders.items()})
    moves.elect(stage)
    stage.look()
    for name in orders:
        stage.insist_on(f"node {node.id} to serve {name}", name, functools.partial(_compare, node, name))
    await_in_sync()
    if not has_offline_folder(node):
        moves.reassign(stage, orders)


def has_offline_folder(node: Node) -> bool:
    try:
        return any(folder.is_offline for folder in requests.describe_folders(node.id))
    except RequestError:
        return False


def verify(cluster: Cluster, node: Node) -> subprocess.CompletedProcess[str]:
    done = run([install.bobbin(cluster.profile), "log", "verify", node.properties], check=False)
    if done.returncode not in (0, FOUND_DAMAGE):
        raise HarnessError(f"verify ended with status {done.returncode} on node {node.id}:\n{tail(done.stderr)}")
    return done


def _compare(node: Node, name: Partition, state: PartitionMetadata) -> None:
    node.expect_alive()
    if node.id not in state.replicas or has_offline_folder(node):
        return
    if state.leader < 0:
        raise RequestError("it has no leader")
    start = requests.log_start(state.leader, name)
    copies = {node.id: replicas.served(node.id, name, start)}
    # Each replica of the coordinators' topics is compacted in its own time.
    if not name[0].startswith("__"):
        other = next(it for it in state.replicas if it != node.id)
        replicas.expect_agreement(name, copies | {other: replicas.served(other, name, start)})


def _has_started(node: Node) -> bool:
    try:
        node.await_ready()
    except HarnessError:
        if node.reap() != REFUSED_TO_START:
            raise
        return False
    return True


def _replace_disk(stage: Stage, node: Node, why: str) -> None:
    stage.note(f"wipe node {node.id}, as {why}")
    stage.operator_steps[f"wiped: {why}"] += 1
    node.wipe()
    node.launch()
