"""The certificates, users and settings of a secured site, which are the same for Kafka and for Bobbin."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from harness import brokers, install
from harness.admin import Admin
from harness.java import SHORT_LIVED_JVM
from harness.process import PATIENCE_S, HarnessError, tail
from suites.model import Target, expect_equal
from suites.security.provider import AUDIENCE, ISSUER, Provider
from suites.security.stores import KEY_PASSWORD, STORE_PASSWORD, Authority

SCRAMS = ("SCRAM-SHA-256", "SCRAM-SHA-512")
MECHANISMS = ("PLAIN", *SCRAMS, "OAUTHBEARER")
PASSWORDS = {user: f"{user}-s3cret" for user in ("admin", "alice", "bob")}
SCRAM_USERS = [f"{scram}=[name={user},password={secret}]" for scram in SCRAMS for user, secret in PASSWORDS.items()]
PLAIN_USERS = " ".join(f'user_{user}="{password}"' for user, password in PASSWORDS.items())
# All secrets end in this.
SECRET = "s3cret"

PACKAGE = "org.apache.kafka.common.security"
MODULES = {
    "PLAIN": f"{PACKAGE}.plain.PlainLoginModule",
    **dict.fromkeys(SCRAMS, f"{PACKAGE}.scram.ScramLoginModule"),
    "OAUTHBEARER": f"{PACKAGE}.oauthbearer.OAuthBearerLoginModule",
}
ALLOWED_URLS = "-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls"

# The listeners of a single node. The checks set it up through the first, as the super user ANONYMOUS.
LISTENERS = {
    "PLAINTEXT": "PLAINTEXT",
    "SSL": "SSL",
    "TLS12": "SSL",
    "SASL_PLAINTEXT": "SASL_PLAINTEXT",
    "SASL_SSL": "SASL_SSL",
    "CONTROLLER": "PLAINTEXT",
}


def prefixed(prefix: str, settings: Mapping[str, str]) -> dict[str, str]:
    return {f"{prefix}.{key}": value for key, value in settings.items()}


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.authority = Authority(folder / "ours")
        self.node = self.authority.issue("node", user="admin")
        self.alice = self.authority.issue("alice")
        self.provider = Provider(folder)
        passwords = {"store": STORE_PASSWORD, "key": KEY_PASSWORD}
        self._secrets = brokers.write_properties(folder / "secrets.properties", passwords)

    def secret(self, name: str) -> str:
        return f"${{file:{self._secrets}:{name}}}"

    def settings(self, keys_url: str) -> dict[str, str]:
        """What all listeners share. That is no key store, as Kafka refuses a store password beside a PEM key."""
        return {
            "config.providers": "file",
            "config.providers.file.class": "org.apache.kafka.common.config.provider.FileConfigProvider",
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": str(self.authority.pem),
            "ssl.client.auth": "required",
            "ssl.principal.mapping.rules": "RULE:^CN=([^,]+),OU=Tests,O=Bobbin$/$1/L,DEFAULT",
            "sasl.enabled.mechanisms": ",".join(MECHANISMS),
            "sasl.oauthbearer.jwks.endpoint.url": keys_url,
            "sasl.oauthbearer.expected.issuer": ISSUER,
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        }

    def openssl_store(self) -> dict[str, str]:
        location = str(self.node.pkcs12)
        return {
            "ssl.keystore.type": "PKCS12",
            "ssl.keystore.location": location,
            "ssl.keystore.password": self.secret("store"),
        }

    def keytool_stores(self) -> dict[str, str]:
        return {
            "ssl.keystore.type": "JKS",
            "ssl.keystore.location": str(self.authority.issue_with_keytool("admin")),
            "ssl.keystore.password": self.secret("store"),
            "ssl.key.password": self.secret("key"),
            "ssl.truststore.type": "PKCS12",
            "ssl.truststore.location": str(self.authority.trust_store("pkcs12")),
            "ssl.truststore.password": self.secret("store"),
        }


def sasl_settings(listener: str, mechanisms: Sequence[str] = MECHANISMS) -> dict[str, str]:
    admin = f'username="admin" password="{PASSWORDS["admin"]}"'
    options = {"PLAIN": PLAIN_USERS, **dict.fromkeys(SCRAMS, admin), "OAUTHBEARER": ""}
    entries = {f"{name.lower()}.sasl.jaas.config": f"{MODULES[name]} required {options[name]};" for name in mechanisms}
    validator = f"{PACKAGE}.oauthbearer.OAuthBearerValidatorCallbackHandler"
    return prefixed(
        f"listener.name.{listener}", {**entries, "oauthbearer.sasl.server.callback.handler.class": validator}
    )


def allow_alice(admin: Admin) -> None:
    """Nobody else but the super users gets any right, so a round trip shows whom the broker took a client for."""
    rights = [
        (ResourceType.TOPIC, "topic-", AclOperation.READ),
        (ResourceType.TOPIC, "topic-", AclOperation.WRITE),
        (ResourceType.GROUP, "group-", AclOperation.READ),
    ]
    acls = [
        AclBinding(kind, prefix, ResourcePatternType.PREFIXED, "User:alice", "*", operation, AclPermissionType.ALLOW)
        for kind, prefix, operation in rights
    ]
    for created in admin.client.create_acls(acls).values():
        created.result(PATIENCE_S)


@dataclass(frozen=True)
class SecuredNode:
    site: Site
    addresses: Mapping[str, str]
    admin: Admin
    # Alice may write it and read it.
    topic: str


@contextlib.contextmanager
def secured_node(target: Target, *, as_migrated: bool = False) -> Iterator[SecuredNode]:
    """`as_migrated` brings in Java: keytool makes the stores of SSL, and kafka-storage the first users."""
    with brokers.scratch_folder() as folder:
        site = Site(folder)
        addresses = dict(zip(LISTENERS, brokers.free_addresses(len(LISTENERS)), strict=True))
        with site.provider.serving():
            settings = _node_settings(site, addresses)
            settings |= prefixed("listener.name.ssl", site.keytool_stores() if as_migrated else site.openssl_store())
            with _broker(target, site, settings, as_migrated) as broker:
                admin = Admin(addresses["PLAINTEXT"])
                allow_alice(admin)
                try:
                    yield SecuredNode(site, addresses, admin, admin.create_topic(1))
                except HarnessError as error:
                    raise HarnessError(f"{error}\nthe broker's log ends:\n{tail(broker.log(), 15)}") from None
                expect_no_secrets(target, broker.log())


def expect_no_secrets(target: Target, text: str) -> None:
    """A JWT starts with `eyJ`. Kafka logs those that it refuses."""
    marks = [SECRET] if target.name == "kafka" else [SECRET, "eyJ"]
    expect_equal("lines with secrets", [line for line in text.splitlines() if any(mark in line for mark in marks)], [])


def _node_settings(site: Site, addresses: Mapping[str, str]) -> dict[str, str]:
    return {
        **brokers.ONE_NODE_KAFKA,
        "listeners": ",".join(f"{name}://{address}" for name, address in addresses.items()),
        "listener.security.protocol.map": ",".join(f"{name}:{protocol}" for name, protocol in LISTENERS.items()),
        "controller.quorum.voters": f"1@{addresses['CONTROLLER']}",
        "offsets.topic.num.partitions": "1",
        "group.initial.rebalance.delay.ms": "0",
        "super.users": "User:ANONYMOUS;User:admin",
        **site.settings(site.provider.url),
        "listener.name.tls12.ssl.enabled.protocols": "TLSv1.2",
        "listener.name.tls12.ssl.keystore.type": "PEM",
        "listener.name.tls12.ssl.keystore.location": str(site.node.encrypted_pem),
        "listener.name.tls12.ssl.key.password": site.secret("key"),
        **prefixed("listener.name.sasl_ssl", site.openssl_store()),
        **sasl_settings("sasl_ssl"),
        **sasl_settings("sasl_plaintext", ["OAUTHBEARER"]),
    }


def _broker(
    target: Target, site: Site, settings: Mapping[str, str], formatted: bool
) -> contextlib.AbstractContextManager[brokers.Broker]:
    """SASL_PLAINTEXT takes its users from a JAAS file."""
    jaas = site.folder / "jaas.conf"
    scram = f"{MODULES['SCRAM-SHA-256']} required;"
    jaas.write_text(f"KafkaServer {{\n  {MODULES['PLAIN']} required\n    {PLAIN_USERS};\n  {scram}\n}};\n")
    extras = brokers.Extras(
        [f"-Djava.security.auth.login.config={jaas}", f"{ALLOWED_URLS}={site.provider.url}"], SCRAM_USERS
    )
    if target.name == "kafka":
        return brokers.kafka(settings, SHORT_LIVED_JVM, extras)
    own = {"listeners": settings["listeners"], "log.dirs": str(site.folder / "data"), "num.shards": "2"}
    file = brokers.write_properties(site.folder / "server.properties", {**settings, **own})
    if formatted:
        brokers.format_storage(file, extras)
        extras = replace(extras, scram_users=())
    return brokers.bobbin(install.bobbin("dev"), own, file, extras)
