"""A network of its own for one check: a namespace for each node, and the check's own, which routes between them.

Nothing in it reaches the host or its rules, and the kernel removes it all when the processes in it have ended.
"""

import contextlib
import ctypes
import os
from collections.abc import Iterable
from pathlib import Path

from harness import install
from harness.process import HarnessError, background, run, wait_until

CLONE_NEWUSER = 0x1000_0000
CLONE_NEWNET = 0x4000_0000
# Set aside for examples (RFC 5737).
SUBNET = "192.0.2"
ROUTER = f"{SUBNET}.254"


def address(node: int) -> str:
    return f"{SUBNET}.{node}"


class Network:
    """Moves this process into the network for good, so only a check's own process may make one."""

    def __init__(self, stack: contextlib.ExitStack, folder: Path) -> None:
        self._stack, self._folder = stack, folder
        self._cuts: list[str] = []
        _enter_new_namespace()
        _ip("link set lo up")
        # Each namespace has a switch of its own.
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")

    def add(self, node: int) -> list[str]:
        """Makes a node's namespace, and returns what to put before a command to run it there."""
        holder = self._stack.enter_context(
            background(["unshare", "--net", "sleep", "infinity"], self._folder / f"namespace-{node}.txt")
        )
        namespace = Path(f"/proc/{holder.pid}/ns/net")
        wait_until("a namespace", lambda: namespace.readlink() != Path("/proc/self/ns/net").readlink())
        inside = ["nsenter", f"--net={namespace}"]
        _ip(
            f"link add node{node} type veth peer name uplink netns {holder.pid}",
            f"address add {ROUTER} peer {address(node)} dev node{node}",
            f"link set node{node} up",
        )
        _ip(
            "link set lo up",
            f"address add {address(node)} peer {ROUTER} dev uplink",
            "link set uplink up",
            f"route add {SUBNET}.0/24 via {ROUTER}",
            prefix=inside,
        )
        return inside

    def cut(self, sender: int, receiver: int) -> None:
        """Drops packets without a word, one way. Clients still reach both nodes."""
        self._cuts.append(f"from {address(sender)} to {address(receiver)} blackhole")
        _ip(f"rule add {self._cuts[-1]}")

    def part(self, node: int, others: Iterable[int]) -> None:
        """Cuts both ways between the node and each of the others."""
        for other in set(others) - {node}:
            self.cut(node, other)
            self.cut(other, node)

    def heal(self) -> None:
        _ip(*(f"rule delete {cut}" for cut in self._cuts))
        self._cuts.clear()


def _ip(*commands: str, prefix: list[str] | None = None) -> None:
    run([*(prefix or []), install.ip(), "-batch", "-"], stdin="".join(f"{command}\n" for command in commands))


def _enter_new_namespace() -> None:
    """Whoever is not root becomes root of a new user namespace first."""
    user, group = os.geteuid(), os.getegid()
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET | (CLONE_NEWUSER if user else 0)) != 0:
        reason = os.strerror(ctypes.get_errno())
        raise HarnessError(f"cannot make a network namespace ({reason}); run this as root, or allow user namespaces")
    if user:
        for name, text in [("setgroups", "deny"), ("uid_map", f"0 {user} 1"), ("gid_map", f"0 {group} 1")]:
            Path("/proc/self", name).write_text(text)
