"""A machine whose power can be cut: a disk and a boot id, which only this process and its children can see."""

import ctypes
import fcntl
import os
import struct
import uuid
from pathlib import Path

from harness import install
from harness.cluster import Node
from harness.process import HarnessError, run, wait_until

CLONE_NEWNS = 0x0002_0000
EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH = 0x8004_587D, 2
# Sparse. It bounds what a node can take of the host's disk.
DISK_BYTES = 4 << 30
BOOT = 'mount --bind "$0" /proc/sys/kernel/random/boot_id && exec "$@"'


def can_make_machines() -> bool:
    return os.geteuid() == 0 and os.access("/dev/loop-control", os.W_OK)


def enter_mount_namespace() -> None:
    """For good. However the run ends, the kernel then unmounts the disks and frees their loop devices."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS) != 0:
        raise HarnessError(f"cannot make a mount namespace: {os.strerror(ctypes.get_errno())}")
    # Cut off from the host first. Then shared, so that an unmount here reaches the nodes' own namespaces.
    run(["mount", "--make-rprivate", "/"])
    run(["mount", "--make-rshared", "/"])


class Machine:
    """Moves a node that has not run yet onto an ext4 image."""

    def __init__(self, node: Node) -> None:
        self._image, self._mount_point = node.folder / "data.img", node.folder / "data.disk"
        self._boot_id = node.folder / "boot-id"
        with self._image.open("xb") as image:
            image.truncate(DISK_BYTES)
        lazily = "lazy_itable_init=1,lazy_journal_init=1"
        run([install.system_program("mkfs.ext4", "e2fsprogs"), "-q", "-b", "4096", "-E", lazily, self._image])
        self._mount_point.mkdir()
        self._boot()
        node.data = self._mount_point / "data"
        node.prefix += ["unshare", "--mount", "--propagation", "slave", "sh", "-c", BOOT, str(self._boot_id)]

    def cut_power(self) -> None:
        """The file system drops its dirty pages and what its journal has not committed, and takes no more."""
        descriptor = os.open(self._mount_point, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            self._expect_on_image(descriptor)
            fcntl.ioctl(descriptor, EXT4_IOC_SHUTDOWN, struct.pack("I", EXT4_GOING_FLAGS_NOLOGFLUSH))
        finally:
            os.close(descriptor)

    def reboot(self) -> None:
        """The node's process must be gone. Its ring may hold files for a moment longer."""
        wait_until("a disk to be idle", lambda: run(["umount", self._mount_point], check=False).returncode == 0)
        self._boot()

    def close(self) -> None:
        run(["umount", "--lazy", self._mount_point], check=False)

    def _boot(self) -> None:
        run(["mount", "-t", "ext4", "-o", "loop,noinit_itable", self._image, self._mount_point])
        self._boot_id.write_text(f"{uuid.uuid4()}\n")

    def _expect_on_image(self, descriptor: int) -> None:
        """On any other descriptor, the shutdown would take down a file system of the host."""
        device = os.fstat(descriptor).st_dev
        backing = Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}/loop/backing_file")
        is_on_image = backing.exists() and Path(backing.read_text().removesuffix("\n")) == self._image.resolve()
        if not is_on_image or device == self._image.stat().st_dev:
            raise HarnessError(f"{self._mount_point} is not a mount of {self._image}, so its power stays on")
