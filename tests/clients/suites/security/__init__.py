"""TLS, SASL, ACLs and quotas, as real clients and Kafka's tools meet them. Each check starts its own brokers."""

from harness import install
from suites.model import Suite
from suites.security import logins, nodes, tools


def _install() -> None:
    """Only what the quick tier needs. The other checks build their Java and Go on first use."""
    install.openssl()
    install.kcat()
    install.bobbin("dev")


SUITE = Suite(
    "security",
    [logins.system_kcat_logs_in_or_shows_why_not],
    _install,
    check_timeout_s=900,
    uses_broker=False,
    full_tier_checks=[
        logins.java_logs_in_or_shows_why_not,
        logins.kcat_logs_in_or_shows_why_not,
        logins.franz_go_logs_in_or_shows_why_not,
        tools.kafka_acls_grants_denies_lists_and_removes,
        tools.kafka_configs_changes_and_deletes_a_password,
        tools.kafka_configs_sets_quotas_that_clients_feel,
        tools.kafka_configs_replaces_a_certificate,
        nodes.three_nodes_with_everything_on,
    ],
)
