"""Faults that destroy what one node has stored. A round has one at most, and ends only when its harm is undone."""

import contextlib
import os
import random
import shutil
from collections.abc import Iterator
from pathlib import Path

from faults import aftercare
from faults.processes import freeze, launch, named
from faults.stage import Stage
from harness.cluster import Node

BLOCK_BYTES = 4096


def wipe(stage: Stage) -> Iterator[None]:
    node = stage.victim()
    stage.note(f"kill -9 node {node.id}, and wipe its disk")
    node.kill()
    node.wipe()
    stage.hold(0, 2)
    yield
    launch(stage, [node])


def power_loss(stage: Stage) -> Iterator[None]:
    """Without `fsync` it destroys records, so then it strikes one node."""
    node = stage.victim()
    strikes_all = node.settings["log.durability"] == "fsync" and stage.dice.random() < 0.7
    nodes = stage.running() if strikes_all else [node]
    stage.note(f"cut the power of {named(nodes)}")
    freeze(nodes)
    for node in nodes:
        stage.machines[node.id].cut_power()
    # A dead machine closes no connection.
    stage.hold(0, 1 if strikes_all else 6)
    for node in nodes:
        node.kill()
        stage.machines[node.id].reboot()
    yield
    launch(stage, nodes)


def damage_segment(stage: Stage) -> Iterator[None]:
    yield from _damage(stage, ["*/*-*/*.log"])


def damage_index(stage: Stage) -> Iterator[None]:
    yield from _damage(stage, ["*/*-*/*.seek", "*/*-*/*.aborts"])


def damage_checkpoint(stage: Stage) -> Iterator[None]:
    yield from _damage(stage, ["*/*-*/*.checkpoint"])


def damage_journal(stage: Stage) -> Iterator[None]:
    """Damage to its last write passes for a torn one, so others must have taken over before the node is back."""
    yield from _damage(stage, ["*/journal/*.journal", "*/journal.*.control"], is_journal=True)


def damage_metadata(stage: Stage) -> Iterator[None]:
    """A metadata log that is cut short is one restored from a backup, which the manual forbids."""
    yield from _damage(stage, ["*/metadata.log"], may_cut=False)


def lose_partition(stage: Stage) -> Iterator[None]:
    node = stage.victim()
    _end(stage, node, must_kill=False)
    if folders := sorted({file.parent for file in node.data.glob("*/*-*/*.checkpoint")}):
        folder = stage.dice.choice(folders)
        stage.note(f"node {node.id}: delete {folder.relative_to(node.data)}")
        shutil.rmtree(folder)
    yield
    launch(stage, [node])
    stage.aftercare.append(lambda: aftercare.cure(stage, node))


def _damage(stage: Stage, patterns: list[str], *, may_cut: bool = True, is_journal: bool = False) -> Iterator[None]:
    node, is_running = stage.victim(), stage.dice.random() < 0.4

    def end() -> None:
        # A clean stop leaves no journal that counts.
        _end(stage, node, must_kill=is_journal)
        if is_journal:
            stage.cluster.await_absence(node.id)

    def restart() -> None:
        """The cache hides much of the damage from a node that has gone on running."""
        aftercare.expose(stage, node)
        end()
        launch(stage, [node])

    if not is_running:
        end()
    if not _spoil_files(stage, node, patterns, may_cut):
        stage.operator_steps["none: no file of that kind to damage yet"] += 1
    yield
    if is_running:
        stage.aftercare.append(restart)
    else:
        launch(stage, [node])
    stage.aftercare.append(lambda: aftercare.cure(stage, node))


def _end(stage: Stage, node: Node, *, must_kill: bool) -> None:
    is_killed = stage.dice.random() < 0.5 or must_kill or aftercare.has_offline_folder(node)
    stage.note(f"{'kill -9' if is_killed else 'stop'} node {node.id}")
    (node.kill if is_killed else node.stop)()


def _spoil_files(stage: Stage, node: Node, patterns: list[str], may_cut: bool) -> int:
    """Returns how many. A running node may remove a file first."""
    files: list[Path] = []
    for pattern in patterns:
        with contextlib.suppress(FileNotFoundError):
            files += node.data.glob(pattern)
    stage.dice.shuffle(files := sorted(files))
    wanted, spoiled = stage.dice.randint(1, 3), 0
    for file in files:
        with contextlib.suppress(FileNotFoundError):
            if spoiled < wanted and file.stat().st_size:
                stage.note(f"node {node.id}: {_spoil(file, stage.dice, may_cut)} {file.relative_to(node.data)}")
                spoiled += 1
    return spoiled


def _spoil(file: Path, dice: random.Random, may_cut: bool) -> str:
    how = dice.choice(["flip", "flip", "delete", *["cut"] * may_cut])
    if how == "delete":
        file.unlink()
        return "delete"
    with file.open("r+b", buffering=0) as opened:
        content = opened.readall()
        # Zeros are mostly padding, or room that is not used yet.
        blocks = [at for at in range(0, len(content), BLOCK_BYTES) if any(content[at : at + 64])] or [0]
        block = dice.choice(blocks)
        at = block + dice.randrange(len(content[block : block + BLOCK_BYTES].rstrip(b"\0")) or 1)
        if how == "cut":
            opened.truncate(at)
        else:
            os.pwrite(opened.fileno(), bytes([content[at] ^ 1 << dice.randrange(8)]), at)
        os.fsync(opened.fileno())
    return f"{how} at byte {at} of"
