"""kcat, which most distributions build on an older librdkafka, so it speaks older versions than the other clients."""

import json
import time
from collections.abc import Sequence
from typing import Any

from harness import install
from harness.admin import unique_name
from harness.process import run, wait_until
from suites.model import Suite, Target, expect, expect_equal


def _kcat(target: Target, *arguments: str, lines: Sequence[str] = ()) -> list[str]:
    stdin = "".join(f"{line}\n" for line in lines)
    return run([install.kcat(), "-b", target.bootstrap, *arguments], stdin=stdin).stdout.splitlines()


def _consume(target: Target, topic: str, *arguments: str) -> list[str]:
    return _kcat(target, "-C", "-t", topic, "-e", "-X", "check.crcs=true", "-X", "fetch.wait.max.ms=50", *arguments)


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}-{number:05}" for number in range(count)]


def _await_end_offset(target: Target, topic: str, offset: int) -> None:
    wait_until(f"{topic} to end at offset {offset}", lambda: target.admin.end_offsets(topic, 1) == [offset])


def lists_metadata(target: Target) -> None:
    topic = target.admin.create_topic(3)
    metadata: dict[str, Any] = json.loads("".join(_kcat(target, "-L", "-J", "-t", topic)))
    expect_equal("brokers", [broker["name"] for broker in metadata["brokers"]], [target.bootstrap])
    node = metadata["brokers"][0]["id"]
    expected = [{"partition": p, "leader": node, "replicas": [{"id": node}], "isrs": [{"id": node}]} for p in range(3)]
    expect_equal("partitions", sorted(metadata["topics"][0]["partitions"], key=lambda p: p["partition"]), expected)


def keys_headers_and_nulls(target: Target) -> None:
    topic = target.admin.create_topic(1)
    _kcat(target, "-P", "-t", topic, "-K:", "-Z", "-H", "colour=grün", "-H", "bare", lines=["k:糸巻き", "gone:", ":v"])
    expect_equal(
        "records",
        _consume(target, topic, "-Z", "-f", r"%o %k %s %h\n"),
        [f"{record} colour=grün,bare=NULL" for record in ("0 k 糸巻き", "1 gone NULL", "2 NULL v")],
    )


def every_codec(target: Target) -> None:
    for codec in ("gzip", "snappy", "lz4", "zstd"):
        topic = target.admin.create_topic(1)
        lines = _numbered(codec * 20, 3000)
        command = [str(install.kcat()), "-b", target.bootstrap, "-P", "-t", topic, "-z", codec, "-d", "msg"]
        debug = run([*command, "-X", "linger.ms=200"], stdin="\n".join(lines) + "\n").stderr
        # librdkafka quietly sends plain batches to a broker whose ApiVersions lack what it looks for.
        expect(f", {codec})" in debug, f"librdkafka did not compress with {codec}:\n{debug[-2000:]}")
        expect_equal(f"{codec} records", _consume(target, topic), lines)
        expect_equal(f"{codec} records from inside a batch", _consume(target, topic, "-o", "1234"), lines[1234:])


def every_acks_setting(target: Target) -> None:
    topic = target.admin.create_topic(1)
    sent: list[str] = []
    for acks in ("0", "1", "all"):
        lines = _numbered(f"acks-{acks}", 500)
        _kcat(target, "-P", "-t", topic, "-X", f"acks={acks}", "-X", "batch.num.messages=20", lines=lines)
        sent += lines
        _await_end_offset(target, topic, len(sent))
    expect_equal("records", _consume(target, topic), sent)


def looks_offsets_up_by_time(target: Target) -> None:
    topic = target.admin.create_topic(1)
    _kcat(target, "-P", "-t", topic, lines=_numbered("early", 10))
    time.sleep(0.01)
    between_ms = time.time_ns() // 1_000_000
    _kcat(target, "-P", "-t", topic, lines=_numbered("late", 5))
    for timestamp_ms, offset in [(1, 0), (between_ms, 10), (between_ms + 3_600_000, -1)]:
        answer = _kcat(target, "-Q", "-t", f"{topic}:0:{timestamp_ms}")
        expect_equal(f"the offset at {timestamp_ms}", answer, [f"{topic} [0] offset {offset}"])
    expect_equal("records from a time", _consume(target, topic, "-o", f"s@{between_ms}"), _numbered("late", 5))
    expect_equal("the last two records", _consume(target, topic, "-o", "-2"), _numbered("late", 5)[3:])


def group_resumes_where_it_stopped(target: Target) -> None:
    topic, group = target.admin.create_topic(4), unique_name("group")
    for visit in ("first", "second"):
        lines = [f"{key}:{key}" for key in _numbered(visit, 200)]
        _kcat(target, "-P", "-t", topic, "-K:", lines=lines)
        consumed = _kcat(target, "-G", group, "-X", "auto.offset.reset=earliest", "-e", "-K:", topic)
        expect_equal(f"records of the {visit} visit", sorted(consumed), lines)


SUITE = Suite(
    "kcat",
    [
        lists_metadata,
        keys_headers_and_nulls,
        every_codec,
        every_acks_setting,
        looks_offsets_up_by_time,
        group_resumes_where_it_stopped,
    ],
    install.kcat,
)
