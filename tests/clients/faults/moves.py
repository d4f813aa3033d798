"""What an operator may do to a healthy cluster. Each only starts its moves, so other faults can strike them."""

import functools
from collections.abc import Iterator, Mapping, Sequence

from confluent_kafka.admin import PartitionMetadata

from faults import requests
from faults.requests import Partition
from faults.stage import Stage
from harness.cluster import FOUNDERS, SHARD_AWARE_PORT, STANDARD_PORT

# On a shard-aware listener, a broker id is this times the shard, plus the node.
SHARD_STRIDE = 1_000_000


def reorder(stage: Stage) -> Iterator[None]:
    orders = {name: stage.dice.sample(it.replicas, len(it.replicas)) for name, it in stage.partitions.items()}
    stage.note("shuffle the replicas of every partition, and elect the first")
    reassign(stage, orders)
    elect(stage)
    yield


def resize(stage: Stage) -> Iterator[None]:
    """Two replicas are the fewest that take writes. Some partitions stay at two, on other nodes."""
    chosen = _some_partitions(stage)
    _reassign_noted(stage, {name: stage.dice.sample(FOUNDERS, 2) for name in chosen})
    stage.hold(0, 2)
    _reassign_noted(stage, {name: stage.dice.sample(FOUNDERS, stage.dice.choice([2, 3, 3, 3])) for name in chosen})
    yield


def move_shards(stage: Stage) -> Iterator[None]:
    def any_shard(node: int) -> int:
        return stage.dice.randrange(int(stage.cluster.nodes[node].settings["num.shards"])) * SHARD_STRIDE + node

    targets = {name: [*map(any_shard, stage.partitions[name].replicas)] for name in _some_partitions(stage)}
    _reassign_noted(stage, targets, SHARD_AWARE_PORT)
    yield


def move_folders(stage: Stage) -> Iterator[None]:
    def move(name: Partition, state: PartitionMetadata) -> None:
        node = stage.dice.choice(state.replicas)
        folder = stage.dice.choice(stage.cluster.nodes[node].settings["log.dirs"].split(","))
        requests.move_to_folder(node, name, folder)
        stage.note(f"move {name[0]}-{name[1]} on node {node} to folder {folder.rpartition('/')[2]}")

    for name in _some_partitions(stage):
        stage.insist_on("a move between folders", name, functools.partial(move, name))
    yield


def reassign(stage: Stage, targets: Mapping[Partition, Sequence[int]], port: int = STANDARD_PORT) -> None:
    stage.insist("a reassignment", lambda node: requests.reassign(node, targets, port))


def elect(stage: Stage) -> None:
    stage.insist("a preferred election", requests.elect_preferred)


def _reassign_noted(stage: Stage, targets: Mapping[Partition, Sequence[int]], port: int = STANDARD_PORT) -> None:
    stage.note("reassign " + ", ".join(f"{topic}-{index} to {to}" for (topic, index), to in targets.items()))
    reassign(stage, targets, port)


def _some_partitions(stage: Stage) -> list[Partition]:
    """The coordinators' own are among them."""
    return stage.dice.sample(list(stage.partitions), len(stage.partitions) // 3)
