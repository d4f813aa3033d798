"""The medians, as a Markdown table."""

import statistics
from collections.abc import Callable, Mapping, Sequence

from side_by_side.load import Measurement, Workload

Runs = Mapping[str, Sequence[Measurement]]

CAVEATS = """\
Each figure is a median, with the lowest and the highest run in brackets. The tool measures latency from send to
acknowledgement, in whole milliseconds. Bobbin acknowledges once a record is on the disk, Kafka once it is in the page
cache. The kernel's writeback of that cache is not in Kafka's CPU time; filling fresh pages of it is, and that is slow
on some virtual machines. Records a second at full load may be the limit of the load's core, not of the broker's.
The kernel may run Bobbin's io_uring workers on any core; their time is in its CPU time."""


def render(full_load: Runs, unpaced: Workload, fixed_rate: Runs, paced: Workload) -> str:
    at_full = f"at full load ({unpaced.record_bytes} B)"
    at_rate = f"at {paced.records_per_s:,} records/s ({paced.record_bytes} B)"
    steal = [run.steal_percent for runs in (*full_load.values(), *fixed_rate.values()) for run in runs]
    lines = [
        f"| acks=all, {paced.partitions} partitions | Bobbin | Kafka | ratio |",
        "|---|---|---|---|",
        _row(f"records per broker CPU-second {at_full}", full_load, lambda run: run.records_per_cpu_s),
        _row(f"records a second {at_full}", full_load, lambda run: run.producer.records_per_s),
        _row(f"p99 latency {at_full}, ms", full_load, lambda run: run.producer.p99_ms),
        _row(f"p99 latency {at_rate}, ms", fixed_rate, lambda run: run.producer.p99_ms),
        _row(f"mean latency {at_rate}, ms", fixed_rate, lambda run: run.producer.mean_ms, decimals=2),
        _row(f"records per broker CPU-second {at_rate}", fixed_rate, lambda run: run.records_per_cpu_s),
        "",
        f"Steal time: {statistics.median(steal):.1f}% in the median run, {max(steal):.1f}% in the worst.",
        CAVEATS,
    ]
    return "\n".join(lines)


def _row(title: str, runs: Runs, figure: Callable[[Measurement], float], decimals: int = 0) -> str:
    def cell(values: Sequence[float]) -> str:
        return "{:,.{d}f} ({:,.{d}f} to {:,.{d}f})".format(
            statistics.median(values), min(values), max(values), d=decimals
        )

    bobbin, kafka = ([figure(run) for run in runs[name]] for name in ("bobbin", "kafka"))
    ratio = f"{statistics.median(bobbin) / statistics.median(kafka):.2f}" if statistics.median(kafka) else "-"
    return f"| {title} | {cell(bobbin)} | {cell(kafka)} | {ratio} |"
