"""One run: kafka-producer-perf-test with acks=all, and kafka-consumer-perf-test reading all that it sends."""

from dataclasses import dataclass

from harness.admin import Admin, unique_name
from harness.brokers import Broker
from harness.java import ConsumerSummary, ProducerSummary, kafka_tool
from harness.process import HarnessError, background, run, tail, wait_until
from side_by_side import machine

# Both tools share one core, where the optimizing compiler's bursts and first touches of the heap would show as latency.
LOAD_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xms256m", "-Xmx256m", "-Xmn32m", "-XX:+AlwaysPreTouch")
RUN_TIMEOUT_S = 300


@dataclass(frozen=True)
class Workload:
    partitions: int
    record_bytes: int
    records: int
    # None sends as fast as the producer can, with its default batching. A rate sends each record at once.
    records_per_s: int | None = None
    # These come first, count in `records`, and are left out of the latencies.
    warm_up_records: int = 0


@dataclass(frozen=True)
class Measurement:
    producer: ProducerSummary
    records_per_cpu_s: float
    steal_percent: float


def measure(broker: Broker, workload: Workload, load_cpu: int | None) -> Measurement:
    """Runs the workload on a new topic, and deletes that."""
    admin, group = Admin(broker.bootstrap), unique_name("group")
    topic = admin.create_topic(workload.partitions)
    launcher = [] if load_cpu is None else ["taskset", "--cpu-list", str(load_cpu)]
    consumer_log = broker.folder / "consumer.log"

    with background([*launcher, *_consumer(broker, topic, group, workload)], consumer_log) as consumer:
        wait_until("the consumer to join", lambda: consumer.poll() is not None or admin.has_assigned_member(group))
        ticks, cpu_s = machine.Ticks.now(), machine.cpu_seconds(broker.process.pid)
        produced = run([*launcher, *_producer(broker, topic, workload)], timeout_s=RUN_TIMEOUT_S)
        wait_until("the consumer to finish", lambda: consumer.poll() is not None, RUN_TIMEOUT_S)
        cpu_s = machine.cpu_seconds(broker.process.pid) - cpu_s
        steal_percent = machine.Ticks.now().steal_percent_since(ticks)

    consumed = ConsumerSummary.parse(consumer_log.read_text(errors="replace")).records
    if consumed != workload.records or cpu_s == 0:
        raise HarnessError(
            f"no measurement of {broker.name}: {consumed} of {workload.records} records came back, "
            f"for {cpu_s:.2f} s of its CPU\n{tail(produced.stdout + produced.stderr)}"
        )
    if broker.name == "kafka":
        machine.flush_and_evict(list(broker.data.glob(f"{topic}-*")))
    admin.delete_topic(topic)
    return Measurement(ProducerSummary.parse(produced.stdout), workload.records / cpu_s, steal_percent)


def _producer(broker: Broker, topic: str, workload: Workload) -> list[str]:
    return [
        *kafka_tool("ProducerPerformance", broker.bootstrap, LOAD_JVM),
        *("--topic", topic),
        *("--num-records", str(workload.records)),
        *("--warmup-records", str(workload.warm_up_records)),
        *("--record-size", str(workload.record_bytes)),
        *("--throughput", str(workload.records_per_s or -1)),
        *("--command-property", "acks=all", *(["linger.ms=0"] if workload.records_per_s else [])),
    ]


def _consumer(broker: Broker, topic: str, group: str, workload: Workload) -> list[str]:
    return [
        *kafka_tool("ConsumerPerformance", broker.bootstrap, LOAD_JVM),
        *("--topic", topic),
        *("--group", group),
        *("--num-records", str(workload.records)),
        *("--timeout", "60000"),
    ]
