"""Runs the load, prints the gauges by the minute, and judges them at the end."""

import argparse
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from statistics import fmean

from confluent_kafka import KafkaException

import soak
from harness import brokers, install
from harness.brokers import Broker
from harness.process import HarnessError, run_main, tail
from soak.gauges import GAUGES, LATE, MIDDLE, Gauge, window_mean
from soak.load import BROKER_SETTINGS, Load

COUNTS = ("produced", "consumed", "producers", "groups", "topics")
# Fewer would leave a window with hardly any samples.
SECONDS_MIN = 10

Samples = dict[Gauge, list[float]]


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/soak",
        description=soak.__doc__,
        epilog="BOBBIN_BIN names a binary to use instead of building one.",
    )
    parser.add_argument("--minutes", type=float, default=10, help="default 10; under 5, the broker is still warming up")
    minutes = parser.parse_args().minutes
    if not SECONDS_MIN <= minutes * 60 < float("inf"):
        parser.error(f"--minutes must come to at least {SECONDS_MIN} seconds")
    with brokers.bobbin(install.bobbin("release"), BROKER_SETTINGS) as broker:
        try:
            samples = under_load(broker, round(minutes * 60))
        except (HarnessError, KafkaException, BufferError) as error:
            raise HarnessError(f"{error}\nthe broker's log ends:\n{tail(broker.log())}") from None
        broker.terminate()
    verdicts = [judge(gauge, samples[gauge]) for gauge in GAUGES]
    return 0 if all(verdicts) else 1


def under_load(broker: Broker, seconds: int) -> Samples:
    load = Load(broker.bootstrap)
    activities = load.activities()
    with ThreadPoolExecutor(len(activities)) as pool:
        running = [pool.submit(activity) for activity in activities]
        try:
            samples = watch(broker, load, running, seconds)
        finally:
            load.stopping.set()
    for activity in running:
        activity.result()
    if idle := [name for name in COUNTS if not load.counts()[name]]:
        raise HarnessError(f"the load never got to: {', '.join(idle)}")
    return samples


def watch(broker: Broker, load: Load, running: Sequence[Future[None]], seconds: int) -> Samples:
    """Takes a sample each second. A row has the minute's means, and the counts since the start."""
    samples: Samples = {gauge: [] for gauge in GAUGES}
    print_row(["minute", *(gauge.name for gauge in GAUGES), *COUNTS])
    started = time.monotonic()
    for second in range(1, seconds + 1):
        for ended in wait(running, max(0, started + second - time.monotonic()), FIRST_COMPLETED).done:
            ended.result()
        if broker.process.poll() is not None:
            raise HarnessError(f"the broker ended with status {broker.process.returncode}")
        for gauge in GAUGES:
            samples[gauge].append(gauge.read(broker))
        if second % 60 == 0 or second == seconds:
            means = (f"{fmean(samples[gauge][(second - 1) // 60 * 60 :]):.1f}" for gauge in GAUGES)
            print_row([f"{second / 60:.3g}", *means, *(str(load.counts()[name]) for name in COUNTS)])
    return samples


def print_row(cells: Sequence[str]) -> None:
    print("".join(f"{cell:>12}" for cell in cells), flush=True)


def judge(gauge: Gauge, samples: Sequence[float]) -> bool:
    middle, late = window_mean(samples, MIDDLE), window_mean(samples, LATE)
    is_level = late <= gauge.limit(middle)
    verdict = "levels off" if is_level else "STILL GROWS"
    print(f"{gauge.name}: {verdict} (middle {middle:.1f}, late {late:.1f}, limit {gauge.limit(middle):.1f})")
    return is_level


if __name__ == "__main__":
    run_main(main)
