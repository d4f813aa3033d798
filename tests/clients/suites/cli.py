"""The `bobbin` command line. What it writes, other clients read; what they do, it reports as Kafka's tools do."""

import contextlib
import json
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer

from harness import install
from harness.admin import unique_name
from harness.process import PATIENCE_S, run, wait_until
from suites.model import Suite, Target, expect, expect_equal
from suites.security import clients
from suites.security.clients import Login
from suites.security.site import MECHANISMS, expect_no_secrets, secured_node
from suites.steps import Writer, fill, read_committed, tool

REFUSED, UNREACHABLE = 1, 3


class Cli:
    """Arguments are one string, split at spaces."""

    def __init__(self, *connection: str | Path) -> None:
        self._connection = connection

    def attempt(self, arguments: str, stdin: str = "", *, check: bool = False) -> subprocess.CompletedProcess[str]:
        return run([install.bobbin("dev"), *arguments.split(), *self._connection], stdin=stdin, check=check)

    def text(self, arguments: str, stdin: str = "") -> str:
        return self.attempt(arguments, stdin, check=True).stdout

    def json(self, arguments: str) -> Any:  # noqa: ANN401
        return json.loads(self.text(f"{arguments} --json"))

    def fails(self, arguments: str, code: int, reason: str, stdin: str = "") -> str:
        done = self.attempt(arguments, stdin)
        expect(done.returncode == code and reason in done.stderr, f"{arguments}: {done.returncode}, {done.stderr!r}")
        return done.stderr


def _cli(target: Target) -> Cli:
    return Cli("--bootstrap-server", target.bootstrap)


def _keys(target: Target, topic: str) -> list[list[bytes | None]]:
    return [[message.key() for message in partition] for partition in read_committed(target.bootstrap, topic)]


def keys_go_where_other_producers_put_them(target: Target) -> None:
    cli, ours, theirs = _cli(target), unique_name("topic"), target.admin.create_topic(7)
    keys = [f"{'é' * (number % 5)}{number**3}" for number in range(200)]
    cli.text(f"topic create {ours} --partitions 7")
    cli.text(f"produce {ours} --key-separator : --compression zstd", "".join(f"{key}:value\n" for key in keys))
    writer = Writer(target.bootstrap, {"partitioner": "murmur2_random", "compression.type": "lz4"})
    for key in keys:
        writer.client.produce(theirs, b"value", key.encode())
    writer.flush()
    expect_equal("each partition's keys", _keys(target, ours), _keys(target, theirs))
    read = cli.text(f"consume {theirs} --key-separator :").splitlines()
    expect_equal("the other producer's records", sorted(read), sorted(f"{key}:value" for key in keys))


def _consumer(target: Target, group: str, protocol: str) -> contextlib.closing[Consumer]:
    settings = {"bootstrap.servers": target.bootstrap, "group.id": group, "group.protocol": protocol, "log_level": 2}
    reading = {"client.id": "billing", "auto.offset.reset": "earliest", "enable.auto.commit": False}
    return contextlib.closing(Consumer({**settings, **reading}))


def _next_offset(consumer: Consumer) -> int | None:
    message = consumer.poll(PATIENCE_S)
    if message is None:
        return None
    consumer.commit(message=message, asynchronous=False)
    return message.offset()


def shows_a_consumers_lag_and_moves_it(target: Target) -> None:
    cli, topic = _cli(target), target.admin.create_topic(1)
    fill(target, topic, [0] * 10)
    for protocol in "classic", "consumer":
        group = unique_name("group")
        with _consumer(target, group, protocol) as consumer:
            consumer.subscribe([topic])
            expect_equal("the offsets read", [_next_offset(consumer) for _ in range(3)], [0, 1, 2])
            row = cli.text(f"group lag {group}").splitlines()[1].split()
            expect_equal(
                f"the lag of a {protocol} group", row, [group, topic, "0", "3", "10", "7", "billing", "127.0.0.1"]
            )
            expect({"group": group, "type": protocol, "state": "Stable"} in cli.json("group list"), "it is not listed")
            cli.fails(f"group reset {group} --to start --apply", REFUSED, "stop its consumers")
        cli.text(f"group reset {group} --to +5 --apply")
        with _consumer(target, group, protocol) as consumer:
            consumer.subscribe([topic])
            expect_equal("the offset after the reset", _next_offset(consumer), 8)


def reports_a_healthy_cluster(target: Target) -> None:
    cli, topic = _cli(target), target.admin.create_topic(2)
    cli.text("cluster status")
    cli.text("cluster rebalance --dry-run")
    expect(any(row["topic"] == topic for row in cli.json("topic list")), "the topic is not listed")


def agrees_with_kafkas_tools(target: Target) -> None:
    cli, topic, group = _cli(target), unique_name("topic"), unique_name("group")
    cli.text(f"topic create {topic} --partitions 2 --config retention.ms=86400000")
    cli.text(f"topic alter {topic} --partitions 3")
    cli.text(f"produce {topic} --partition 2", "a\nb\nc\n")
    cli.text(f"group reset {group} --topic {topic}:2 --to 1 --apply")
    said = tool(target, "TopicCommand", "--describe", "--topic", topic)
    facts = [cli.json(f"topic describe {topic}")["id"], "PartitionCount: 3", "retention.ms=86400000"]
    expect_equal("what kafka-topics leaves out", [fact for fact in facts if fact not in said], [])
    said = tool(target, "consumer.group.ConsumerGroupCommand", "--describe", "--group", group)
    expect_equal("the group's row", _rows(cli.text(f"group lag {group}"), group), _rows(said, group))


def _rows(table: str, group: str) -> Sequence[Sequence[str]]:
    return [line.split()[:6] for line in table.splitlines() if line.startswith(group)]


def logs_in_with_the_java_clients_files(target: Target) -> None:
    with secured_node(target) as node:
        address = node.addresses["SASL_SSL"]
        logins = [Login(node.addresses[name], "SSL", identity=node.site.alice) for name in ("SSL", "TLS12")]
        logins += [Login(node.addresses[it], it, how) for it in ("SASL_SSL", "SASL_PLAINTEXT") for how in MECHANISMS]
        for number, login in enumerate(logins):
            cli = Cli("--command-config", clients.java_file(node.site, login))
            cli.text(f"produce {node.topic}", f"{number}\n")
            expect_equal(f"the record of {login}", cli.text(f"consume {node.topic} --from -1"), f"{number}\n")
        expect_equal("the settings that alice sees", cli.json(f"topic describe {node.topic}")["configs"], None)
        cli.fails(f"topic delete {node.topic}", REFUSED, "TOPIC_AUTHORIZATION_FAILED")

        wrong = clients.java_file(node.site, Login(address, "SASL_SSL", "SCRAM-SHA-256", password="not-s3cret"))
        said = Cli("--command-config", wrong).fails("topic list", UNREACHABLE, "SASL_AUTHENTICATION_FAILED")
        expect_no_secrets(target, said)
        for name in "SASL_SSL", "SASL_PLAINTEXT":
            Cli("--bootstrap-server", node.addresses[name]).fails("topic list", UNREACHABLE, "--command-config")


def makes_a_user_and_gives_it_rights(target: Target) -> None:
    with secured_node(target) as node:
        logins = (Login(node.addresses["SASL_SSL"], "SASL_SSL", "SCRAM-SHA-512", user) for user in ("admin", "carol"))
        admin, carol = (Cli("--command-config", clients.java_file(node.site, login)) for login in logins)

        def await_code(code: int) -> None:
            wait_until(f"exit code {code}", lambda: carol.attempt(f"produce {node.topic}", "a\n").returncode == code)

        await_code(UNREACHABLE)
        admin.text("user set carol", "unchecked\n")
        await_code(REFUSED)
        admin.text(f"acl allow User:carol --producer --topic {node.topic}")
        await_code(0)
        expect("carol" in admin.text("user list") and "carol" in admin.text("acl list"), "carol is not listed")
        admin.text(f"acl remove User:carol --producer --topic {node.topic}")
        await_code(REFUSED)
        admin.text("user delete carol")
        await_code(UNREACHABLE)


SUITE = Suite(
    "cli",
    [keys_go_where_other_producers_put_them],
    lambda: install.bobbin("dev"),
    full_tier_checks=[
        shows_a_consumers_lag_and_moves_it,
        reports_a_healthy_cluster,
        agrees_with_kafkas_tools,
        logs_in_with_the_java_clients_files,
        makes_a_user_and_gives_it_rights,
    ],
)
