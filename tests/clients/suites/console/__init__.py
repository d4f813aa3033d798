"""The web console in a real browser. It leaves a picture of each page in target/console. Kafka has no console."""

import contextlib
import json
from collections.abc import Iterator, Mapping

from confluent_kafka import Consumer, TopicPartition

from harness import brokers, install
from harness.admin import Admin
from harness.process import REPOSITORY, HarnessError, wait_until
from suites.console.browser import Browser, chromium, programs
from suites.model import Suite, Target, expect, expect_equal
from suites.steps import Writer

PICTURES = REPOSITORY / "target" / "console"
VIEWS = {"light": ("light", 1280), "dark": ("dark", 1280), "narrow": ("light", 400)}
MARKUP = '</code></pre><script>document.body.remove()</script><img src="none"><b id="injected">'
SETTINGS = {
    "admin.listener": "127.0.0.1:0",
    "num.shards": "2",
    "offsets.topic.num.partitions": "4",
    "group.initial.rebalance.delay.ms": "0",
}
WITH_LOGINS = {
    "listeners": "SASL_PLAINTEXT://127.0.0.1:0",
    "security.inter.broker.protocol": "SASL_PLAINTEXT",
    "sasl.enabled.mechanisms": "SCRAM-SHA-256",
    "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-256",
    "listener.name.sasl_plaintext.scram-sha-256.sasl.jaas.config": (
        'org.apache.kafka.common.security.scram.ScramLoginModule required username="alice" password="é &=+%";'
    ),
    "sasl.scram.first.users": 'SCRAM-SHA-256=[name=alice,password="é &=+%"]',
}


@contextlib.contextmanager
def _console(settings: Mapping[str, str]) -> Iterator[tuple[str, Browser]]:
    """A node's bootstrap address, and a browser at its first page."""
    with brokers.bobbin(install.bobbin("dev"), {**SETTINGS, **settings}) as node, chromium() as browser:
        browser.open(brokers.await_line(node.process, node.folder / "broker.log", r"http://127\.0\.0\.1:\d+")[0])
        yield node.bootstrap, browser


def _await_text(browser: Browser, text: str) -> None:
    wait_until(f"the page to show {text!r}", lambda: browser.shows(text))


def _inspect(browser: Browser, name: str, *texts: str) -> None:
    for text in texts:
        expect(text in browser.text(), f"the page {name} lacks {text!r}:\n{browser.text()}")
    expect_equal(f"elements that clients put in the page {name}", browser.count("script, main img, #injected"), 0)
    backgrounds = set()
    for view, (scheme, width) in VIEWS.items():
        browser.emulate(scheme, width)
        expect(not browser.scrolls_sideways(), f"the page {name} is wider than {width} pixels")
        backgrounds.add(browser.style("body", "background-color"))
        browser.screenshot(PICTURES / f"{name}-{view}.png")
    expect_equal(f"colour schemes of the page {name}", len(backgrounds), 2)
    expect_equal(f"complaints about the page {name}", browser.complaints(), [])
    browser.emulate(*VIEWS["light"])


def charts_move_by_themselves(_: Target) -> None:
    with _console({}) as (bootstrap, browser):
        topic, writer = Admin(bootstrap).create_topic(4), Writer(bootstrap)
        _await_text(browser, "Produced 0 B/s")

        def shows_traffic() -> bool:
            writer.client.produce(topic, bytes(100_000))
            writer.flush()
            return browser.shows("kB/s Fetched") or browser.shows("MB/s Fetched")

        wait_until("the chart to show the traffic", shows_traffic)
        wait_until("the charts to pause", lambda: _pause(browser))
        _inspect(browser, "overview", "Healthy", "Partitions 4")
        browser.follow("Nodes")
        wait_until("the shards' figures to pause", lambda: _pause(browser))
        _inspect(browser, "nodes", "1 Up", "1 Active", bootstrap)


def _pause(browser: Browser) -> bool:
    with contextlib.suppress(HarnessError):
        browser.follow("Pause")
    return browser.shows("Resume")


def links_lead_from_a_group_to_its_next_record(_: Target) -> None:
    with _console({}) as (bootstrap, browser):
        topic, writer = Admin(bootstrap).create_topic(2, {"retention.ms": "86400000"}), Writer(bootstrap)
        for number in range(80):
            value = json.dumps({"order": number, "item": "café"}, ensure_ascii=False)
            writer.client.produce(topic, value, f"order-{number}", partition=number % 2)
        writer.client.produce(topic, MARKUP, MARKUP, partition=0, headers={MARKUP: MARKUP})
        writer.client.produce(topic, bytes(range(256)) * 40, partition=0)
        writer.flush()
        settings = {
            "bootstrap.servers": bootstrap,
            "group.id": MARKUP,
            "client.id": MARKUP,
            "enable.auto.commit": False,
        }
        with contextlib.closing(Consumer(settings)) as consumer:
            consumer.subscribe([topic])
            wait_until("an assignment", lambda: (consumer.poll(0.05), consumer.assignment())[1])
            consumer.commit(offsets=[TopicPartition(topic, 0, 35), TopicPartition(topic, 1, 38)], asynchronous=False)
            wait_until("the overview to pause", lambda: _pause(browser))
            browser.follow("Groups")
            _inspect(browser, "groups", f"{MARKUP} Stable 1 2 9")
            browser.follow(MARKUP)
            _inspect(browser, "group", f"{topic} 0 35 42 7 {MARKUP}")
        browser.follow("35")
        _inspect(browser, "records", '70, "item": "café"', f"{MARKUP} {MARKUP} {MARKUP}: {MARKUP}", r"\x00\x01\x02")
        browser.follow("40")
        _inspect(browser, "record", f"Value {MARKUP}")
        browser.follow(topic)
        _inspect(browser, "topic", "0 42 42", "retention.ms 86400000")
        browser.follow("Browse records")
        browser.fill("partition", "1")
        browser.fill("offset", "39")
        browser.click("main form button")
        _await_text(browser, "order-79")
        expect_equal("records from the last offset", browser.count("tbody tr"), 1)
        browser.follow("Topics")
        _inspect(browser, "topics", f"{topic} In sync 2 1 82", "__consumer_offsets Internal")


def signs_in_and_out(_: Target) -> None:
    with _console(WITH_LOGINS) as (_bootstrap, browser):
        _inspect(browser, "login", "Sign in")
        for password, outcome in [("wrong", "The name or the password is wrong"), ("é &=+%", "Healthy")]:
            browser.fill("user", "alice")
            browser.fill("password", password)
            browser.click("button")
            _await_text(browser, outcome)
        wait_until("the overview to pause", lambda: _pause(browser))
        expect_equal("cookies", [(it["httpOnly"], it["sameSite"]) for it in browser.cookies()], [(True, "Strict")])
        browser.click("header button")
        _await_text(browser, "Sign in")
        expect_equal("cookies after signing out", browser.cookies(), [])
        browser.follow("Bobbin")
        expect(browser.shows("Sign in"), "the overview shows without a session")


SUITE = Suite(
    "console",
    [],
    lambda: (programs(), install.bobbin("dev")),
    uses_broker=False,
    full_tier_checks=[charts_move_by_themselves, links_lead_from_a_group_to_its_next_record, signs_in_and_out],
)
