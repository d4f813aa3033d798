"""kafka-producer-perf-test and kafka-consumer-perf-test, as a test of volume and not of speed."""

from harness.java import ConsumerSummary, ProducerSummary, install_kafka, kafka_tool
from harness.process import run
from suites.model import Suite, Target, expect_equal

PARTITIONS = 8
RECORD_BYTES = 1024
# Small, so that the run rolls segments and reads across them.
SEGMENT_BYTES = 4 << 20


def consumer_reads_all_that_the_producer_sent(target: Target) -> str:
    records = (256 if target.full_tier else 64) * 1024
    topic = target.admin.create_topic(PARTITIONS, {"segment.bytes": str(SEGMENT_BYTES)})
    common = ["--topic", topic, "--num-records", str(records)]

    producer = [*kafka_tool("ProducerPerformance", target.bootstrap), *common, "--record-size", str(RECORD_BYTES)]
    produced = ProducerSummary.parse(run([*producer, "--throughput", "-1", "--command-property", "acks=all"]).stdout)
    expect_equal("records sent", produced.records, records)
    expect_equal("records in the log", sum(target.admin.end_offsets(topic, PARTITIONS)), records)

    consumer = [*kafka_tool("ConsumerPerformance", target.bootstrap), *common, "--timeout", "60000"]
    consumed = ConsumerSummary.parse(run(consumer).stdout)
    expect_equal("what was read", consumed, ConsumerSummary(records, records * RECORD_BYTES / 2**20))
    target.admin.delete_topic(topic)
    return f"{consumed.mebibytes:.0f} MiB"


SUITE = Suite("java-perf", [consumer_reads_all_that_the_producer_sent], install_kafka)
