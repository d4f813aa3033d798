"""Three nodes with everything on: SCRAM over TLS between brokers, mutual TLS to controllers, and ACLs."""

from dataclasses import replace

from harness import brokers
from harness.admin import Admin
from harness.cluster import FOUNDERS, SHARD_AWARE_PORT, STANDARD_PORT, Cluster, bootstrap, three_nodes
from harness.java import kafka_tool
from harness.process import PATIENCE_S, run, wait_until
from suites.model import Target, expect_equal
from suites.security import clients
from suites.security.clients import OK, Login
from suites.security.logins import LET_IN, NO_RIGHTS, expect_outcomes, wrong_password
from suites.security.site import (
    ALLOWED_URLS,
    MECHANISMS,
    SCRAM_USERS,
    Site,
    allow_alice,
    expect_no_secrets,
    prefixed,
    sasl_settings,
)

PARTITIONS = 6


def _secure(cluster: Cluster, site: Site) -> None:
    keys_url = site.provider.keys.as_uri()
    cluster.extras = brokers.Extras([f"{ALLOWED_URLS}={keys_url}"], SCRAM_USERS)
    cluster.settings |= {
        **site.settings(keys_url),
        **site.openssl_store(),
        **sasl_settings("plaintext"),
        **sasl_settings("shards"),
        **prefixed("listener.name.controller", site.keytool_stores()),
        "listener.security.protocol.map": "PLAINTEXT:SASL_SSL,SHARDS:SASL_SSL,CONTROLLER:SSL",
        "inter.broker.listener.name": "PLAINTEXT",
        "sasl.mechanism.inter.broker.protocol": "SCRAM-SHA-512",
        "super.users": "User:admin",
        # Sessions end many times in the course of the check, those between nodes too.
        "connections.max.reauth.ms": "5000",
    }


def _try_clients(site: Site, topic: str) -> None:
    cases: dict[str, tuple[Login, str]] = {}
    for port in (STANDARD_PORT, SHARD_AWARE_PORT):
        login = Login(bootstrap([1], port), "SASL_SSL", "SCRAM-SHA-256")
        cases |= {f"{port} {mechanism}": (replace(login, mechanism=mechanism), LET_IN) for mechanism in MECHANISMS}
        cases[f"{port} wrong password"] = (replace(login, password="wrong-s3cret"), wrong_password(login.mechanism))
        cases[f"{port} no rights"] = (replace(login, user="bob"), NO_RIGHTS)
    for client in (clients.java, clients.kcat, clients.franz_go):
        expect_outcomes(client, site, topic, cases)


def _await_in_sync(admin: Admin, topic: str, nodes: tuple[int, ...]) -> None:
    def holds() -> bool:
        partitions = admin.client.list_topics(topic, PATIENCE_S).topics[topic].partitions.values()
        return [sorted(partition.isrs) for partition in partitions] == [list(nodes)] * PARTITIONS

    wait_until(f"nodes {nodes} to be in sync", holds)


def three_nodes_with_everything_on(target: Target) -> None:
    with brokers.scratch_folder() as folder:
        site = Site(folder)
        with three_nodes(target.name, prepare=lambda it: _secure(it, site)) as cluster, site.provider.serving():
            root = Login(bootstrap(), "SASL_SSL", "PLAIN", "admin")
            admin = Admin(root.bootstrap, clients.librdkafka_settings(site, root))
            allow_alice(admin)
            quota = ["--alter", "--user-defaults", "--add-config", "producer_byte_rate=1e7,consumer_byte_rate=1e7"]
            run(
                [
                    *kafka_tool("ConfigCommand", root.bootstrap),
                    "--command-config",
                    clients.java_file(site, root),
                    *quota,
                ]
            )
            topic = admin.create_topic(PARTITIONS, replicas=3)
            _try_clients(site, topic)
            lasting = Login(bootstrap(port=SHARD_AWARE_PORT), "SASL_SSL", "SCRAM-SHA-512")
            expect_equal("a client that logs in again", clients.java(site, topic, [lasting], renewals=2), [OK])

            # The node that comes back must log in to the others, and know the users and their rights.
            cluster.nodes[1].kill()
            _await_in_sync(admin, topic, (2, 3))
            survivor = replace(lasting, bootstrap=bootstrap([2]))
            expect_equal("a client of two nodes", clients.franz_go(site, topic, [survivor]), [OK])
            cluster.nodes[1].start()
            _await_in_sync(admin, topic, FOUNDERS)
            _try_clients(site, topic)
            for log in cluster.folder.glob("node-*/run-*.log"):
                expect_no_secrets(target, log.read_text(errors="replace"))
