"""Has each client log in, write a record and read it back in a group. Each gives "ok", or the error that it shows."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import confluent_kafka

from harness import brokers, install
from harness.java import SHORT_LIVED_JVM, own_program
from harness.process import PATIENCE_S, run
from suites.security.site import ALLOWED_URLS, MODULES, PACKAGE, PASSWORDS, Site, prefixed
from suites.security.stores import STORE_PASSWORD, Identity

OK = "ok"
ROUND_TRIP = install.CLIENTS / "security" / "RoundTrip.java"


@dataclass(frozen=True)
class Login:
    bootstrap: str
    protocol: str
    mechanism: str = ""
    # With OAUTHBEARER, the client id that asks for the token.
    user: str = "alice"
    # By default the right one.
    password: str = ""
    identity: Identity | None = None

    @property
    def secret(self) -> str:
        return self.password or PASSWORDS.get(self.user, "unchecked")

    @property
    def has_tls(self) -> bool:
        return self.protocol.endswith("SSL")


Client = Callable[[Site, str, Sequence[Login]], list[str]]


def java_file(site: Site, login: Login) -> Path:
    """For `--command-config`."""
    settings = {"bootstrap.servers": login.bootstrap, "security.protocol": login.protocol}
    if login.has_tls:
        trusted = site.authority.trust_store("jks")
        settings |= {"ssl.truststore.location": str(trusted), "ssl.truststore.password": STORE_PASSWORD}
    if login.identity:
        settings |= {"ssl.keystore.location": str(login.identity.pkcs12), "ssl.keystore.password": STORE_PASSWORD}
    if login.mechanism:
        name, secret = ("clientId", "clientSecret") if login.mechanism == "OAUTHBEARER" else ("username", "password")
        entry = f'{MODULES[login.mechanism]} required {name}="{login.user}" {secret}="{login.secret}";'
        settings |= {"sasl.mechanism": login.mechanism, "sasl.jaas.config": entry}
    if login.mechanism == "OAUTHBEARER":
        settings["sasl.login.callback.handler.class"] = f"{PACKAGE}.oauthbearer.OAuthBearerLoginCallbackHandler"
        settings["sasl.oauthbearer.token.endpoint.url"] = site.provider.url
    return brokers.write_properties(site.folder / f"client-{uuid.uuid4().hex}.properties", settings)


def java(site: Site, topic: str, logins: Sequence[Login], renewals: int = 0) -> list[str]:
    options = [*SHORT_LIVED_JVM, f"{ALLOWED_URLS}={site.provider.url}", f"-Drenewals={renewals}"]
    files = [java_file(site, login) for login in logins]
    said = run([*own_program(ROUND_TRIP, options), topic, *files], timeout_s=3 * PATIENCE_S).stdout
    return [line.removeprefix("=> ") for line in said.splitlines() if line.startswith("=> ")]


def librdkafka_settings(site: Site, login: Login) -> dict[str, str]:
    settings = {"security.protocol": login.protocol}
    if login.has_tls:
        settings["ssl.ca.location"] = str(site.authority.pem)
    if login.identity:
        settings |= dict.fromkeys(["ssl.key.location", "ssl.certificate.location"], str(login.identity.pem))
    if login.mechanism == "OAUTHBEARER":
        oidc = {
            "method": "oidc",
            "client.id": login.user,
            "client.secret": login.secret,
            "token.endpoint.url": site.provider.url,
        }
        settings |= {"sasl.mechanism": login.mechanism, **prefixed("sasl.oauthbearer", oidc)}
    elif login.mechanism:
        settings |= {"sasl.mechanism": login.mechanism, "sasl.username": login.user, "sasl.password": login.secret}
    return settings


def system_kcat(site: Site, topic: str, logins: Sequence[Login]) -> list[str]:
    """On the distribution's librdkafka, which may be too old for Kafka's SCRAM and may lack OIDC."""
    return [_kcat(site, topic, login, {}) for login in logins]


def kcat(site: Site, topic: str, logins: Sequence[Login]) -> list[str]:
    """On the librdkafka that comes with confluent-kafka."""
    (library,) = Path(confluent_kafka.__file__).parent.with_suffix(".libs").glob("librdkafka*")
    return [_kcat(site, topic, login, {"LD_PRELOAD": str(library), "no_proxy": "*"}) for login in logins]


def _kcat(site: Site, topic: str, login: Login, env: dict[str, str]) -> str:
    value = uuid.uuid4().hex
    command = [str(install.kcat()), "-b", login.bootstrap]
    command += [f"-X{key}={setting}" for key, setting in librdkafka_settings(site, login).items()]
    produced = run([*command, "-P", "-t", topic, "-Xmessage.timeout.ms=30000"], stdin=value, env=env, check=False)
    if produced.returncode != 0:
        return produced.stderr
    reading = ["-G", f"group-{value}", "-e", "-Xauto.offset.reset=earliest", "-Xfetch.wait.max.ms=10", topic]
    consumed = run([*command, *reading], env=env, check=False)
    return OK if value in consumed.stdout.split() else consumed.stderr


def franz_go(site: Site, topic: str, logins: Sequence[Login]) -> list[str]:
    return [_franz_go(site, topic, login) for login in logins]


def _franz_go(site: Site, topic: str, login: Login) -> str:
    flags = {
        "bootstrap": login.bootstrap,
        "topic": topic,
        "authority": site.authority.pem if login.has_tls else "",
        "identity": login.identity.pem if login.identity else "",
        "mechanism": login.mechanism,
        "user": login.user,
        "secret": site.provider.token(login.user) if login.mechanism == "OAUTHBEARER" else login.secret,
    }
    return run([install.franz_go_round_trip(), *(f"-{flag}={value}" for flag, value in flags.items())]).stdout.strip()
