"""Our codec against Kafka's own message classes."""

from harness import install
from harness.java import install_kafka
from harness.process import REPOSITORY
from suites.model import Suite, Target
from suites.rust_tests import TIMEOUT_S, run_rust_tests


def every_message_at_every_version(_target: Target) -> str:
    env = {"KAFKA_LIBS": str(install.kafka_libs()), "KAFKA_JAVA": str(install.java())}
    return run_rust_tests("java_oracle", REPOSITORY / "protocol", env, "--ignored")


def _install() -> None:
    install_kafka()
    install.rust_tests("java_oracle")


SUITE = Suite(
    "java-oracle", [every_message_at_every_version], _install, check_timeout_s=TIMEOUT_S + 10, uses_broker=False
)
