"""Faults of processes, and of the links between them. They destroy nothing, so any of them may overlap."""

import signal
from collections.abc import Iterator, Sequence

from faults.stage import Stage
from harness.cluster import FOUNDERS, Node

# Around the session timeout of 4 s, to which an election may add 2 s.
SHORT_S, LONG_S = (0.2, 3.0), (5.0, 9.0)
MOST_SHARDS = 4


def kill(stage: Stage) -> Iterator[None]:
    yield from _killed(stage, [stage.victim()])


def kill_controller(stage: Stage) -> Iterator[None]:
    running = stage.running()
    yield from _killed(stage, [node for node in running if node.id == stage.controller] or running[:1])


def kill_two(stage: Stage) -> Iterator[None]:
    yield from _killed(stage, stage.dice.sample(stage.running(), 2))


def kill_all(stage: Stage) -> Iterator[None]:
    yield from _killed(stage, stage.running())


def kill_in_recovery(stage: Stage) -> Iterator[None]:
    nodes = stage.dice.choice([[stage.victim()], stage.running()])
    for _ in range(stage.dice.randint(2, 4)):
        _kill_at_once(stage, nodes)
        launch(stage, nodes)
        stage.hold(0.01, stage.dice.choice([0.1, 0.5, 2]))
    yield from _killed(stage, nodes)


def restart(stage: Stage) -> Iterator[None]:
    yield from _stopped(stage, [stage.victim()])


def restart_all(stage: Stage) -> Iterator[None]:
    yield from _stopped(stage, stage.running())


def reshard(stage: Stage) -> Iterator[None]:
    """After a kill, the new shards must share out the journals of the old."""
    node = stage.victim()
    shards = stage.dice.choice([n for n in range(1, MOST_SHARDS + 1) if n != int(node.settings["num.shards"])])
    stage.note(f"node {node.id} will have {shards} shards")
    node.configure({"num.shards": str(shards)})
    yield from stage.dice.choice([_killed, _stopped])(stage, [node])


def short_pause(stage: Stage) -> Iterator[None]:
    yield from _paused(stage, SHORT_S)


def long_pause(stage: Stage) -> Iterator[None]:
    yield from _paused(stage, LONG_S)


def isolate(stage: Stage) -> Iterator[None]:
    """Clients still reach the node, which goes on believing that it leads."""
    node = stage.dice.choice(FOUNDERS)
    stage.note(f"cut node {node} off from its peers")
    stage.cluster.network.part(node, FOUNDERS)
    yield from _until_healed(stage)


def bridge(stage: Stage) -> Iterator[None]:
    one, other = stage.dice.sample(FOUNDERS, 2)
    stage.note(f"cut the link between nodes {one} and {other}")
    stage.cluster.network.part(one, [other])
    yield from _until_healed(stage)


def one_way(stage: Stage) -> Iterator[None]:
    """One link, all that a node sends, or all that it should get."""
    a, b, c = stage.dice.sample(FOUNDERS, 3)
    for sender, receiver in stage.dice.choice([[(a, b)], [(a, b), (a, c)], [(b, a), (c, a)]]):
        stage.note(f"drop what node {sender} sends to node {receiver}")
        stage.cluster.network.cut(sender, receiver)
    yield from _until_healed(stage)


def launch(stage: Stage, nodes: Sequence[Node]) -> None:
    stage.note(f"start {named(nodes)}")
    for node in nodes:
        node.launch()


def named(nodes: Sequence[Node]) -> str:
    return f"node{'s' * (len(nodes) > 1)} {', '.join(str(node.id) for node in nodes)}"


def freeze(nodes: Sequence[Node]) -> None:
    """So that none of them sees another end first."""
    for node in nodes:
        node.send(signal.SIGSTOP)


def _kill_at_once(stage: Stage, nodes: Sequence[Node]) -> None:
    stage.note(f"kill -9 {named(nodes)}")
    freeze(nodes)
    for node in nodes:
        node.kill()


def _killed(stage: Stage, nodes: Sequence[Node]) -> Iterator[None]:
    _kill_at_once(stage, nodes)
    yield from _until_launched(stage, nodes)


def _stopped(stage: Stage, nodes: Sequence[Node]) -> Iterator[None]:
    stage.note(f"stop {named(nodes)}")
    for node in nodes:
        node.stop()
    yield from _until_launched(stage, nodes)


def _until_launched(stage: Stage, nodes: Sequence[Node]) -> Iterator[None]:
    stage.hold(0, stage.dice.choice([0, 1, 4]))
    yield
    launch(stage, nodes)


def _paused(stage: Stage, seconds: tuple[float, float]) -> Iterator[None]:
    node = stage.victim()
    stage.note(f"pause node {node.id}")
    freeze([node])
    stage.paused.add(node.id)
    stage.hold(*seconds)
    yield
    stage.note(f"resume node {node.id}")
    stage.paused.remove(node.id)
    node.send(signal.SIGCONT)


def _until_healed(stage: Stage) -> Iterator[None]:
    stage.hold(*LONG_S)
    yield
    # What an overlapping fault has just started meets the cut too.
    stage.hold(0, 2)
    stage.note("heal the network")
    stage.cluster.network.heal()
