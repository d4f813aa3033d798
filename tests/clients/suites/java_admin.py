"""Kafka's tools for operators: settings, offsets, data folders, features, the cluster and segment files."""

import json
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from harness.java import install_kafka, java_command, kafka_tool
from harness.process import PATIENCE_S, run, wait_until
from suites.model import Suite, Target, expect, expect_equal
from suites.steps import MEBIBYTE, fill, tool


def _settings(target: Target, *entity: str) -> dict[str, str]:
    """Each setting that kafka-configs shows, with the rest of its line."""
    return dict(re.findall(r"^  ([\w.:]+)=(.*)$", tool(target, "ConfigCommand", "--describe", *entity), re.MULTILINE))


def _alter(target: Target, entity: Sequence[str], *change: str) -> None:
    said = tool(target, "ConfigCommand", "--alter", *entity, *change)
    expect(said.startswith("Completed updating"), f"kafka-configs said {said!r}")


def changes_topic_settings(target: Target) -> None:
    entity = ["--topic", target.admin.create_topic(1, {"segment.ms": "60000"})]
    _alter(target, entity, "--add-config", "max.message.bytes=2000", "--delete-config", "segment.ms")
    synonyms = "{DYNAMIC_TOPIC_CONFIG:max.message.bytes=2000, DEFAULT_CONFIG:message.max.bytes=1048588}"
    expected = {"max.message.bytes": f"2000 sensitive=false synonyms={synonyms}"}
    expect_equal("the topic's settings", _settings(target, *entity), expected)

    command = [*kafka_tool("ConfigCommand", target.bootstrap), "--alter", *entity, "--add-config", "retention.ms=soon"]
    done = run(command, check=False)
    expect(done.returncode != 0 and "Invalid value soon" in done.stdout + done.stderr, f"a bad value gave {done}")


def changes_broker_settings(target: Target) -> None:
    key = "log.segment.delete.delay.ms"
    everyone, one = ["--broker-defaults"], ["--broker", "1"]
    _alter(target, everyone, "--add-config", f"{key}=61000")
    _alter(target, one, "--add-config", f"{key}=62000")
    sources = (
        f"DYNAMIC_BROKER_CONFIG:{key}=62000, DYNAMIC_DEFAULT_BROKER_CONFIG:{key}=61000, DEFAULT_CONFIG:{key}=60000"
    )
    expected = f"62000 sensitive=false synonyms={{{sources}}}"
    expect_equal("the broker's setting", _settings(target, *one).get(key), expected)
    inherited = _settings(target, "--topic", target.admin.create_topic(1), "--all").get("file.delete.delay.ms")
    expect_equal("a topic's inherited setting", inherited, expected)
    for entity in one, everyone:
        _alter(target, entity, "--delete-config", key)
    expect_equal("the cluster's defaults", list(_settings(target, *everyone)), ["min.insync.replicas"])


def changes_log_levels(target: Target) -> None:
    entity = ["--broker-logger", "1"]
    logger, before = next(item for item in _settings(target, *entity).items() if item[0] != "root")
    _alter(target, entity, "--add-config", f"{logger}=ERROR")
    expect_equal(f"the level of {logger}", _settings(target, *entity)[logger].split()[0], "ERROR")
    _alter(target, entity, "--add-config", f"{logger}={before.split()[0]}")


def finds_offsets_and_deletes_records(target: Target) -> None:
    topic = target.admin.create_topic(2, {"retention.ms": "-1"})
    fill(target, topic, [1000, 2000, 5000, 3000, 4000])

    def offsets(time: str) -> list[str]:
        return tool(target, "GetOffsetShell", "--topic", topic, "--time", time).split()

    expect_equal("the latest offsets", offsets("latest"), [f"{topic}:0:5", f"{topic}:1:0"])
    expect_equal("the offset at a time", offsets("1500"), [f"{topic}:0:1"])
    expect_equal("the offset of the largest time", offsets("max-timestamp"), [f"{topic}:0:2"])
    with tempfile.TemporaryDirectory() as folder:
        plan = Path(folder, "plan.json")
        partitions = [{"topic": topic, "partition": 0, "offset": 3}, {"topic": topic, "partition": 1, "offset": 9}]
        plan.write_text(json.dumps({"version": 1, "partitions": partitions}))
        said = tool(target, "DeleteRecordsCommand", "--offset-json-file", str(plan))
    expect(f"partition: {topic}-0\tlow_watermark: 3" in said, f"kafka-delete-records said {said!r}")
    expect(re.search(rf"{topic}-1\terror: .*OffsetOutOfRange", said), f"kafka-delete-records said {said!r}")
    expect_equal("the earliest offsets", offsets("earliest"), [f"{topic}:0:3", f"{topic}:1:0"])


def adds_partitions_and_shows_their_sizes(target: Target) -> None:
    topic = target.admin.create_topic(1)
    fill(target, topic, [0], b"x" * 5000)
    tool(target, "TopicCommand", "--alter", "--topic", topic, "--partitions", "2")
    said = tool(target, "LogDirsCommand", "--describe", "--topic-list", topic)
    ((folder,),) = (broker["logDirs"] for broker in json.loads(said.splitlines()[-1])["brokers"])
    expect_equal("the data folder", (folder["logDir"], folder["error"]), (str(target.data), None))
    # One batch: its 61-byte header, and a record of 14 bytes around the value.
    sizes = [(f"{topic}-0", 5075), (f"{topic}-1", 0)]
    expected = [{"partition": name, "size": size, "offsetLag": 0, "isFuture": False} for name, size in sizes]
    expect_equal("the partitions", sorted(folder["partitions"], key=lambda row: row["partition"]), expected)


def describes_the_cluster(target: Target) -> None:
    features = tool(target, "FeatureCommand", "describe")
    expect(re.search(r"Feature: metadata.version\s.*FinalizedVersionLevel: 4.4-IV2", features), f"features: {features}")

    def cluster(command: str) -> str:
        return run([*java_command("org.apache.kafka.tools.ClusterTool"), command, "-b", target.bootstrap]).stdout

    cluster_id = target.admin.client.list_topics(timeout=PATIENCE_S).cluster_id
    expect_equal("the cluster's id", cluster("cluster-id").strip(), f"Cluster ID: {cluster_id}")
    endpoint = ["1", *target.bootstrap.split(":"), "null", "unfenced", "broker"]
    expect_equal("the endpoints", [row.split() for row in cluster("list-endpoints").splitlines()[1:]], [endpoint])

    versions = tool(target, "BrokerApiVersionsCommand")
    for line in f"{target.bootstrap} (id: 1 ", "Fetch(1): 4 to 18 [usable: 18]", "DeleteRecords(21): 0 to 2":
        expect(line in versions, f"kafka-broker-api-versions lacks {line!r}:\n{versions}")


def dumps_a_closed_segment(target: Target) -> None:
    topic = target.admin.create_topic(1, {"segment.bytes": str(MEBIBYTE)})
    fill(target, topic, [0] * 3500, b"x" * 1000)
    folder = target.data / f"{topic}-0"
    wait_until("three segments", lambda: len(list(folder.glob("*.log"))) >= 3)
    first, second, *_ = sorted(folder.glob("*.log"))
    done = run([*java_command("org.apache.kafka.tools.DumpLogSegments"), "--deep-iteration", "--files", first])
    offsets = [int(offset) for offset in re.findall(r"^\| offset: (\d+) .*valueSize: 1000 ", done.stdout, re.MULTILINE)]
    expect_equal("the segment's offsets", offsets, list(range(int(second.stem))))
    expect_equal("the batches' checks", set(re.findall(r"isvalid: (\w+)", done.stdout)), {"true"})
    expect(not re.search("invalid bytes|Non-consecutive", done.stdout + done.stderr), "kafka-dump-log found a fault")


SUITE = Suite(
    "java-admin",
    [
        changes_topic_settings,
        changes_broker_settings,
        changes_log_levels,
        finds_offsets_and_deletes_records,
        adds_partitions_and_shows_their_sizes,
        describes_the_cluster,
        dumps_a_closed_segment,
    ],
    install_kafka,
)
