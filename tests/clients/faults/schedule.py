"""The table of faults, and which of them may strike together."""

import contextlib
import enum
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from faults import disks, moves, processes
from faults.stage import Stage

# How often a round takes a further fault from each outer layer.
OVERLAP_CHANCE = 0.3


class Layer(enum.IntEnum):
    """A round has one fault of a layer at most. They begin in this order, and end in the reverse."""

    MOVE = enum.auto()
    LINK = enum.auto()
    # These leave two nodes running.
    ONE_NODE = enum.auto()
    # All that destroy anything are here, so no two of those meet.
    INNERMOST = enum.auto()


@dataclass(frozen=True)
class Fault:
    # Strikes, yields while further faults do, and ends. It does not wait for the cluster to recover.
    act: Callable[[Stage], Iterator[None]]
    layer: Layer = Layer.INNERMOST
    suits_kafka: bool = False
    may_overlap: bool = True

    @property
    def name(self) -> str:
        return self.act.__name__.replace("_", "-")


FAULTS = {
    fault.name: fault
    for fault in (
        Fault(processes.kill, Layer.ONE_NODE, suits_kafka=True),
        Fault(processes.kill_controller, Layer.ONE_NODE, suits_kafka=True),
        Fault(processes.kill_two, suits_kafka=True),
        Fault(processes.kill_all, suits_kafka=True),
        Fault(processes.kill_in_recovery, suits_kafka=True),
        # Kafka takes minutes to stop without a controller.
        Fault(processes.restart, Layer.ONE_NODE),
        Fault(processes.restart_all),
        Fault(processes.reshard),
        Fault(processes.short_pause, Layer.ONE_NODE, suits_kafka=True),
        Fault(processes.long_pause, Layer.ONE_NODE, suits_kafka=True),
        Fault(processes.isolate, Layer.LINK, suits_kafka=True),
        Fault(processes.bridge, Layer.LINK, suits_kafka=True),
        Fault(processes.one_way, Layer.LINK, suits_kafka=True),
        Fault(moves.reorder, Layer.MOVE, suits_kafka=True),
        Fault(moves.resize, Layer.MOVE, suits_kafka=True),
        Fault(moves.move_folders, Layer.MOVE),
        Fault(moves.move_shards, Layer.MOVE),
        Fault(disks.power_loss),
        Fault(disks.wipe),
        Fault(disks.lose_partition),
        Fault(disks.damage_segment),
        Fault(disks.damage_index),
        Fault(disks.damage_checkpoint),
        Fault(disks.damage_journal, may_overlap=False),
        Fault(disks.damage_metadata),
    )
}


def endless_rounds(faults: Sequence[Fault], seed: int) -> Iterator[list[Fault]]:
    """Each fault has a round of its own before any has its next."""
    dice = random.Random(seed)
    while True:
        for main in dice.sample(faults, len(faults)):
            together = [main]
            for layer in (Layer.MOVE, Layer.LINK, Layer.ONE_NODE):
                others = [fault for fault in faults if fault.layer == layer != main.layer]
                if others and main.may_overlap and dice.random() < OVERLAP_CHANCE:
                    together.append(dice.choice(others))
            yield sorted(together, key=lambda fault: fault.layer)


def play(stage: Stage, together: Sequence[Fault]) -> None:
    with contextlib.ExitStack() as ends:
        for fault in together:
            ends.enter_context(contextlib.contextmanager(fault.act)(stage))
    while stage.aftercare:
        stage.aftercare.pop(0)()
    stage.await_health()
