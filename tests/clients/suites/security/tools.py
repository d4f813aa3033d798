"""kafka-acls and kafka-configs, logged in over SASL_SSL. Each change is judged by what a client then gets."""

import re
import socket
import ssl
from dataclasses import replace

from confluent_kafka import Producer

from harness.java import kafka_tool
from harness.process import PATIENCE_S, HarnessError, run, wait_until
from suites.model import Target, expect, expect_equal
from suites.security import clients
from suites.security.clients import Login
from suites.security.logins import LET_IN, NO_RIGHTS, wrong_password
from suites.security.site import SecuredNode, expect_no_secrets, secured_node


def _login(node: SecuredNode, user: str) -> Login:
    return Login(node.addresses["SASL_SSL"], "SASL_SSL", "SCRAM-SHA-512", user)


def _tool(node: SecuredNode, name: str, arguments: str, user: str = "admin") -> str:
    """Only the super user must succeed."""
    login = _login(node, user)
    command = [*kafka_tool(name, login.bootstrap), "--command-config", str(clients.java_file(node.site, login))]
    done = run([*command, *arguments.split()], check=user == "admin")
    return done.stdout + done.stderr


def _await_outcome(node: SecuredNode, login: Login, pattern: str) -> None:
    """Kafka answers a change before its broker has applied it."""
    seen: list[str] = []

    def holds() -> object:
        seen[:] = clients.franz_go(node.site, node.topic, [login])
        return re.search(pattern, seen[0])

    try:
        wait_until(f"{login.user} to get {pattern!r}", holds)
    except HarnessError as error:
        raise HarnessError(f"{error}; the last was {seen}") from None


def _listed(node: SecuredNode, filters: str) -> list[tuple[str, ...]]:
    said = _tool(node, "AclCommand", f"--list {filters}")
    return sorted(re.findall(r"principal=User:(\w+), host=(\S+), operation=(\w+), permissionType=(\w+)", said))


def kafka_acls_grants_denies_lists_and_removes(target: Target) -> None:
    with secured_node(target) as node:
        bob, topic = _login(node, "bob"), f"--topic {node.topic}"
        grant = f"--allow-principal User:bob --producer --consumer {topic}"
        expect(
            "ClusterAuthorizationException" in _tool(node, "AclCommand", f"--add {grant} --group *", "bob"),
            "bob gave himself rights",
        )
        _await_outcome(node, bob, NO_RIGHTS)

        _tool(node, "AclCommand", f"--add {grant} --group *")
        _await_outcome(node, bob, LET_IN)
        granted = [("bob", "*", operation, "ALLOW") for operation in ("CREATE", "DESCRIBE", "READ", "WRITE")]
        expect_equal("the topic's own ACLs", _listed(node, topic), granted)

        prefix = "--topic topic- --resource-pattern-type prefixed"
        deny = f"--deny-principal User:bob --deny-host 127.0.0.1 --operation Read {prefix}"
        _tool(node, "AclCommand", f"--add {deny}")
        _await_outcome(node, bob, NO_RIGHTS)
        inherited = [
            ("alice", "*", "READ", "ALLOW"),
            ("alice", "*", "WRITE", "ALLOW"),
            ("bob", "127.0.0.1", "READ", "DENY"),
        ]
        expect_equal(
            "all that match", _listed(node, f"{topic} --resource-pattern-type match"), sorted(granted + inherited)
        )

        _tool(node, "AclCommand", f"--remove --force {deny}")
        _await_outcome(node, bob, LET_IN)
        _tool(node, "AclCommand", f"--remove --force {topic}")
        _await_outcome(node, bob, NO_RIGHTS)
        expect_equal("what is left to bob", _listed(node, "--principal User:bob"), [("bob", "*", "READ", "ALLOW")])


def kafka_configs_changes_and_deletes_a_password(target: Target) -> None:
    with secured_node(target) as node:
        old, refused = _login(node, "alice"), wrong_password("SCRAM-SHA-512")
        new, alice = replace(old, password="new-s3cret"), "--entity-type users --entity-name alice"
        change = f"--alter {alice} --add-config SCRAM-SHA-512=[iterations=8192,password={new.password}]"
        expect(
            "ClusterAuthorizationException" in _tool(node, "ConfigCommand", change, "bob"), "bob set alice's password"
        )

        _tool(node, "ConfigCommand", change)
        _await_outcome(node, new, LET_IN)
        _await_outcome(node, old, refused)
        shown = re.findall(r"(SCRAM-SHA-\d+)=iterations=(\d+)", _tool(node, "ConfigCommand", f"--describe {alice}"))
        expect_equal("credentials", sorted(shown), [("SCRAM-SHA-256", "4096"), ("SCRAM-SHA-512", "8192")])

        _tool(node, "ConfigCommand", f"--alter {alice} --delete-config SCRAM-SHA-512")
        _await_outcome(node, new, refused)
        _await_outcome(node, replace(old, mechanism="SCRAM-SHA-256"), LET_IN)


def _is_throttled(node: SecuredNode, user: str, client_id: str) -> bool:
    """Whether the answer to 200 KB tells the client to wait."""
    waits: list[object] = []
    login = _login(node, user)
    own = {"bootstrap.servers": login.bootstrap, "client.id": client_id, "throttle_cb": waits.append}
    producer = Producer({**clients.librdkafka_settings(node.site, login), **own})
    producer.produce(node.topic, bytes(200_000), on_delivery=lambda error, _: expect_equal("error", error, None))
    expect_equal("unsent records", producer.flush(PATIENCE_S), 0)
    return bool(waits)


def kafka_configs_sets_quotas_that_clients_feel(target: Target) -> None:
    with secured_node(target) as node:
        quotas = {
            "--user alice": "producer_byte_rate=10000,controller_mutation_rate=5",
            "--user alice --client bulk": "producer_byte_rate=1000000000",
            "--user-defaults": "consumer_byte_rate=5000000,request_percentage=150",
            "--ip 192.0.2.9": "connection_creation_rate=10",
        }
        for entity, rates in quotas.items():
            _tool(node, "ConfigCommand", f"--alter {entity} --add-config {rates}")
        for entity, rates in quotas.items():
            said = _tool(node, "ConfigCommand", f"--describe {entity}")
            shown = {name: float(rate) for name, rate in re.findall(r"(\w+_\w+)=([\d.E]+)", said)}
            expect_equal(entity, shown, {name: float(rate) for name, rate in re.findall(r"(\w+)=(\d+)", rates)})

        senders = [("alice", "bulk"), ("admin", "app"), ("alice", "app")]
        expect_equal("who is throttled", [it for it in senders if _is_throttled(node, *it)], [("alice", "app")])
        _tool(node, "ConfigCommand", "--alter --user alice --delete-config producer_byte_rate")
        wait_until("alice to be let off", lambda: not _is_throttled(node, "alice", "app"))


def _certificate(node: SecuredNode) -> bytes | None:
    host, port = node.addresses["SASL_SSL"].split(":")
    context = ssl.create_default_context(cafile=node.site.authority.pem)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    with context.wrap_socket(socket.create_connection((host, int(port)), PATIENCE_S), server_hostname=host) as stream:
        return stream.getpeercert(binary_form=True)


def kafka_configs_replaces_a_certificate(target: Target) -> None:
    with secured_node(target) as node:
        old, renewed = _certificate(node), node.site.authority.issue("renewed", user="admin")
        key = "listener.name.sasl_ssl.ssl.keystore.location"
        _tool(node, "ConfigCommand", f"--alter --broker 1 --add-config {key}={renewed.pkcs12}")
        wait_until("the new certificate", lambda: _certificate(node) != old)
        _await_outcome(node, _login(node, "alice"), LET_IN)
        said = _tool(node, "ConfigCommand", "--describe --broker 1 --all")
        expect("ssl.keystore.password=null sensitive=true" in said, "the store's password is not shown as hidden")
        expect_no_secrets(target, said)
