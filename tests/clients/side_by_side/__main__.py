"""Measures Bobbin and Kafka, each on its defaults and on one core, with Kafka's perf tools on another core."""

import argparse
import os
import shutil
import sys
import time
from collections.abc import Sequence

from harness import brokers, install
from harness.brokers import Broker
from harness.java import install_kafka
from harness.process import HarnessError, run_main
from side_by_side import machine, report
from side_by_side.load import Measurement, Workload, measure

# Kafka counts as warm once a round beats the best earlier one by less than this, on every workload.
LEVEL_GAIN = 1.05
# Its compiler can pause between two steps, so one flat round early on proves nothing.
FEWEST_WARM_UP_ROUNDS = 3
# Kafka keeps a deleted topic's files for a minute, in which at most this many runs fit.
RUNS_ON_DISK = 6


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/side-by-side", description=__doc__)
    for flag, default, meaning in [
        ("--rounds", 3, "measured runs of each workload on each broker"),
        ("--partitions", 6, "partitions of the topic"),
        ("--record-bytes", 100, "size of a record at full load"),
        ("--records", 2_000_000, "records in a run at full load"),
        ("--rate", 10_000, "records a second in a run at a fixed rate"),
        ("--rate-record-bytes", 1024, "size of a record at a fixed rate"),
        ("--rate-seconds", 10, "measured length of a run at a fixed rate; half as much again warms the tools up"),
        ("--warm-up-seconds", 150, "start no further round of warming Kafka after this long"),
    ]:
        parser.add_argument(flag, type=positive, default=default, metavar="N", help=f"{meaning} (default: {default})")
    return parser.parse_args()


def workloads(arguments: argparse.Namespace) -> tuple[Workload, Workload]:
    shape = arguments.partitions, arguments.rate_record_bytes
    measured = arguments.rate * arguments.rate_seconds
    paced = Workload(*shape, measured + measured // 2, records_per_s=arguments.rate, warm_up_records=measured // 2)
    return Workload(arguments.partitions, arguments.record_bytes, arguments.records), paced


def choose_cpus() -> tuple[int, int]:
    """The broker's, and the load's.

    A disk with one queue finishes writes on one CPU. If that were the load's, each would wait behind the load.
    """
    near_disk = machine.disk_interrupt_cpus(install.CACHE)
    allowed = sorted(os.sched_getaffinity(0), key=lambda cpu: (cpu not in near_disk, cpu))
    if len(allowed) < 2:
        raise HarnessError("this needs two CPUs: one for the broker, and one for the load")
    return allowed[0], allowed[1]


def check_disk(workload: Workload) -> None:
    needed_bytes = RUNS_ON_DISK * workload.records * workload.record_bytes
    if shutil.disk_usage(install.CACHE).free < needed_bytes:
        raise HarnessError(f"{install.CACHE} needs {needed_bytes >> 20} MiB free; make room, or lower --records")


def measure_aloud(stage: str, broker: Broker, workload: Workload, load_cpu: int | None) -> Measurement:
    run = measure(broker, workload, load_cpu)
    print(
        f"{stage:<10} {broker.name:<6} {'fixed rate' if workload.records_per_s else 'full load':<10}"
        f" {run.producer.records_per_s:>10,.0f} records/s {run.records_per_cpu_s:>11,.0f} per CPU-second"
        f"  p99 {run.producer.p99_ms:>4} ms  steal {run.steal_percent:.1f}%",
        file=sys.stderr,
    )
    return run


def warm_up(kafka: Broker, every_workload: Sequence[Workload], limit_s: int) -> bool:
    """Unpinned, since the JVM's compiler threads starve on one busy core. Tells whether Kafka levelled off."""
    deadline = time.monotonic() + limit_s
    rounds: list[list[float]] = []
    while time.monotonic() < deadline:
        stage = f"warm-up {len(rounds) + 1}"
        rounds.append([measure_aloud(stage, kafka, workload, None).records_per_cpu_s for workload in every_workload])
        level = (latest < LEVEL_GAIN * max(earlier) for *earlier, latest in zip(*rounds, strict=True))
        if len(rounds) >= FEWEST_WARM_UP_ROUNDS and all(level):
            return True
    return False


def main() -> int:
    arguments = parse_arguments()
    full_load, fixed_rate = workloads(arguments)
    install_kafka()
    broker_cpu, load_cpu = choose_cpus()
    binary = install.bobbin("release")
    check_disk(full_load)

    runs: dict[Workload, dict[str, list[Measurement]]] = {full_load: {}, fixed_rate: {}}
    with brokers.bobbin(binary, {}, ["taskset", "--cpu-list", str(broker_cpu)]) as bobbin, brokers.kafka({}) as kafka:
        levelled_off = warm_up(kafka, list(runs), arguments.warm_up_seconds)
        machine.pin(kafka.process.pid, broker_cpu)
        measure_aloud("warm-up", bobbin, full_load, load_cpu)
        for number in range(1, arguments.rounds + 1):
            for workload, by_broker in runs.items():
                # Taking turns to go first cancels a drift in the machine's speed.
                for broker in (bobbin, kafka) if number % 2 else (kafka, bobbin):
                    run = measure_aloud(f"round {number}", broker, workload, load_cpu)
                    by_broker.setdefault(broker.name, []).append(run)

    print(report.render(runs[full_load], full_load, runs[fixed_rate], fixed_rate))
    if not levelled_off:
        print("Kafka had not levelled off when its warm-up ended, so this may understate it: raise --warm-up-seconds.")
    return 0


if __name__ == "__main__":
    run_main(main)
