"""What the broker takes from its machine, and whether that still grows."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from harness.brokers import Broker

MIB = 1 << 20
# As shares of the run. Before the first, caches, journals and retention periods fill.
MIDDLE = (0.4, 0.7)
LATE = (0.7, 1.0)


def resident_mib(broker: Broker) -> float:
    status = Path(f"/proc/{broker.process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


def open_files(broker: Broker) -> float:
    return sum(1 for _ in Path(f"/proc/{broker.process.pid}/fd").iterdir())


def disk_mib(broker: Broker) -> float:
    return _allocated_bytes(broker.data) / MIB


def _allocated_bytes(path: Path) -> int:
    """Counts reserved space too. Files come and go while it looks."""
    with contextlib.suppress(FileNotFoundError):
        return path.stat().st_blocks * 512 + (sum(map(_allocated_bytes, path.iterdir())) if path.is_dir() else 0)
    return 0


@dataclass(frozen=True)
class Gauge:
    name: str
    read: Callable[[Broker], float]
    # The late mean may exceed the middle one by this share and this amount, since each gauge rises and falls in turn.
    slack_share: float
    slack: float

    def limit(self, middle: float) -> float:
        return middle * (1 + self.slack_share) + self.slack


GAUGES = (
    Gauge("memory MiB", resident_mib, 0.05, 4),
    Gauge("open files", open_files, 0.10, 5),
    Gauge("disk MiB", disk_mib, 0.05, 12),
)


def window_mean(samples: Sequence[float], window: tuple[float, float]) -> float:
    first, end = (round(share * len(samples)) for share in window)
    return fmean(samples[first:end])
