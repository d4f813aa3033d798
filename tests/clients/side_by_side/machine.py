"""What the kernel knows about a run: CPU time, steal time, pinning and the page cache."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path


def cpu_seconds(pid: int) -> float:
    """User and system time of every thread that the process has had. io_uring workers are threads of it."""
    after_name = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = after_name[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Ticks:
    """The whole machine's time since it booted."""

    stolen: int
    total: int

    @staticmethod
    def now() -> "Ticks":
        user_to_steal = [int(ticks) for ticks in Path("/proc/stat").read_text().split()[1:9]]
        return Ticks(stolen=user_to_steal[-1], total=sum(user_to_steal))

    def steal_percent_since(self, earlier: "Ticks") -> float:
        return 100 * (self.stolen - earlier.stolen) / max(1, self.total - earlier.total)


def disk_interrupt_cpus(folder: Path) -> set[int]:
    """The CPUs that finish requests to the folder's disk. Empty if it is no plain PCI disk."""
    device = folder.stat().st_dev
    for parent in Path(f"/sys/dev/block/{os.major(device)}:{os.minor(device)}").resolve().parents:
        irqs = [Path("/proc/irq", irq.name) for irq in parent.glob("msi_irqs/*")]
        # Only these names are request queues; the device's other interrupts are for its set-up.
        queues = [irq for irq in irqs if any(irq.glob("*-req.*")) or any(irq.glob("nvme*q[1-9]*"))]
        if queues:
            cpus = ((irq / "effective_affinity_list").read_text().strip() for irq in queues)
            return {int(cpu) for cpu in cpus if cpu.isdecimal()}
    return set()


def pin(pid: int, cpu: int) -> None:
    for task in Path(f"/proc/{pid}/task").iterdir():
        # A thread may have ended, and the kernel lets nobody move an io_uring worker.
        with contextlib.suppress(OSError):
            os.sched_setaffinity(int(task.name), {cpu})


def flush_and_evict(folders: list[Path]) -> None:
    """Writes the files back and frees their pages now, so that neither happens during the other broker's run."""
    for file in (file for folder in folders for file in folder.glob("*.log")):
        with contextlib.suppress(FileNotFoundError), file.open("rb") as opened:
            os.fdatasync(opened)
            os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
