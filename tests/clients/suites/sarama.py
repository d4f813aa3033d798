"""sarama, on three nodes. The checks themselves are in sarama/main.go."""

from harness import install
from harness.cluster import bootstrap, install_cluster, three_nodes
from harness.process import PATIENCE_S, run
from suites.model import Suite, Target

# sarama picks its request versions by the release that it is told: a common old one, and a recent one.
KAFKA_VERSIONS = ("2.1.0", "4.0.0")
REPLICAS = [[1, 2, 3], [2, 3, 1], [3, 1, 2]] * 2


def keeps_order_groups_and_transactions(target: Target) -> str:
    with three_nodes(target.name) as cluster:
        for version in KAFKA_VERSIONS:
            for check, topic_count in ("order", 1), ("groups", 1), ("transactions", 2):
                topics = [cluster.create_topic(REPLICAS) for _ in range(topic_count)]
                run([install.sarama_checks(), bootstrap(), version, check, *topics], timeout_s=PATIENCE_S + 10)
    return f"as for Kafka {' and '.join(KAFKA_VERSIONS)}"


def _install() -> None:
    install_cluster()
    install.sarama_checks()


SUITE = Suite(
    "sarama",
    [],
    _install,
    check_timeout_s=900,
    uses_broker=False,
    full_tier_checks=[keeps_order_groups_and_transactions],
)
