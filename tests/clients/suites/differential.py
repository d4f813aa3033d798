"""The same seeded requests to Bobbin and to Kafka: tests/tests/differential. It starts a broker of each kind."""

import os

from harness import brokers, install
from harness.java import SHORT_LIVED_JVM, install_kafka
from harness.process import REPOSITORY
from suites.model import Suite, Target
from suites.rust_tests import TIMEOUT_S, run_rust_tests

# The test gives its Bobbin the first three. The last spares Kafka's controller a wait before each write.
KAFKA_SETTINGS = {
    "offsets.topic.num.partitions": "3",
    "transaction.state.log.num.partitions": "3",
    "offsets.retention.check.interval.ms": "86400000",
    "controller.quorum.append.linger.ms": "0",
}
QUICK_SEEDS = 4
FULL_SEEDS = 24
# For Kafka to start.
START_S = 180


def answers_equal_kafkas(target: Target) -> str:
    seeds = os.environ.get("BOBBIN_TEST_SEEDS", str(FULL_SEEDS if target.full_tier else QUICK_SEEDS))
    with brokers.kafka(KAFKA_SETTINGS, [*SHORT_LIVED_JVM, "-Xmx1G"]) as kafka:
        env = {"BOBBIN_TEST_KAFKA": kafka.bootstrap, "BOBBIN_TEST_SEEDS": seeds}
        run_rust_tests("differential", REPOSITORY / "tests", env, "--ignored")
    return f"{seeds} seeds"


def _install() -> None:
    install_kafka()
    install.bobbin("dev")
    install.rust_tests("differential")


SUITE = Suite("differential", [answers_equal_kafkas], _install, check_timeout_s=START_S + TIMEOUT_S, uses_broker=False)
