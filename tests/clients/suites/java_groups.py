"""kafka-consumer-groups."""

import re

from harness.admin import unique_name
from harness.java import install_kafka
from suites.model import Suite, Target, expect, expect_equal
from suites.steps import fill, tool

# 2020-01-01T00:00:00Z.
NEW_YEAR_MS = 1_577_836_800_000


def _groups(target: Target, *arguments: str) -> str:
    return tool(target, "consumer.group.ConsumerGroupCommand", *arguments)


def _reset(target: Target, group: str, topic: str, *how: str) -> list[str]:
    said = _groups(target, "--reset-offsets", "--execute", "--group", group, "--topic", topic, *how)
    return re.findall(rf"{group}\s+{topic}\s+0\s+(\d+)", said)


def _positions(target: Target, group: str) -> list[list[str]]:
    """Each row's topic, partition, committed offset, end offset and lag."""
    rows = (row.split() for row in _groups(target, "--describe", "--group", group).splitlines())
    return sorted(row[1:6] for row in rows if row[:1] == [group])


def resets_offsets(target: Target) -> None:
    topic, group = target.admin.create_topic(1, {"retention.ms": "-1"}), unique_name("group")
    fill(target, topic, [NEW_YEAR_MS + 1000 * second for second in range(10)])
    for how, expected in [
        (["--to-latest"], "10"),
        (["--to-earliest"], "0"),
        (["--to-datetime", "2020-01-01T00:00:06.500Z"], "7"),
        (["--shift-by", "-3"], "4"),
    ]:
        expect_equal(f"the offset after {how}", _reset(target, group, topic, *how), [expected])
    expect_equal("the group", _positions(target, group), [[topic, "0", "4", "10", "6"]])


def deletes_offsets_and_groups(target: Target) -> None:
    kept, dropped, group = target.admin.create_topic(1), target.admin.create_topic(1), unique_name("group")
    for topic in kept, dropped:
        _reset(target, group, topic, "--to-earliest")
    said = _groups(target, "--delete-offsets", "--group", group, "--topic", dropped)
    expect(re.search(rf"{dropped}\s+0\s+Successful", said), f"--delete-offsets said {said!r}")
    expect_equal("the group", _positions(target, group), [[kept, "0", "0", "0", "0"]])
    expect(re.search(rf"^{group}\s+Empty", _groups(target, "--list", "--state"), re.MULTILINE), "--list lacks it")

    said = _groups(target, "--delete", "--group", group)
    expect(f"('{group}') was successful" in said, f"--delete said {said!r}")
    expect(group not in _groups(target, "--list").split(), "--list still has the deleted group")


SUITE = Suite("java-groups", [resets_offsets, deletes_offsets_and_groups], install_kafka)
