"""Each client over each protocol and mechanism, and what it shows when it is turned away."""

import re
from collections.abc import Mapping
from dataclasses import replace

from suites.model import Target, expect
from suites.security import clients
from suites.security.clients import OK, Client, Login
from suites.security.site import MECHANISMS, SCRAMS, SecuredNode, Site, secured_node
from suites.security.stores import Authority

# By their names: a login, and a pattern for what its client must say.
Cases = Mapping[str, tuple[Login, str]]

LET_IN = f"^{OK}$"
NO_RIGHTS = "TopicAuthorizationException|Topic authorization failed|TOPIC_AUTHORIZATION_FAILED"
# Which alert it is depends on the broker's TLS library, and its wording on the client's.
ALERT = r"(alert:? |remote error: tls: )(\w+[ _])?(certificate|unknown[ _]ca|decrypt|handshake)"
# franz-go hangs up on the challenge in which Kafka gives its reason.
INVALID_TOKEN = "invalid_token|unexpected data in oauth response"
BAD_TOKENS = ("unsigned", "forged", "expired", "other-audience", "other-issuer")


def expect_outcomes(client: Client, site: Site, topic: str, cases: Cases) -> str:
    outcomes = client(site, topic, [login for login, _ in cases.values()])
    wrong = [
        f"{name}: expected {pattern!r}, got {outcome!r:.700}"
        for (name, (_, pattern)), outcome in zip(cases.items(), outcomes, strict=True)
        if not re.search(pattern, outcome)
    ]
    expect(not wrong, "\n".join(wrong))
    return f"{outcomes.count(OK)} let in, {len(outcomes) - outcomes.count(OK)} refused"


def wrong_password(mechanism: str) -> str:
    return (
        "Invalid username or password"
        if mechanism == "PLAIN"
        else f"invalid credentials with SASL mechanism {mechanism}"
    )


def _certificates(node: SecuredNode) -> Cases:
    site = node.site
    refused = {
        "no certificate": None,
        "expired certificate": site.authority.issue("expired", expired=True, user="alice"),
        "foreign certificate": Authority(site.folder / "foreign").issue("alice"),
    }
    cases = {}
    for listener in ("SSL", "TLS12"):
        login = Login(node.addresses[listener], "SSL", identity=site.alice)
        cases[listener] = (login, LET_IN)
        cases |= {f"{listener} {flaw}": (replace(login, identity=it), ALERT) for flaw, it in refused.items()}
    cases["SSL no rights"] = (replace(cases["SSL"][0], identity=site.authority.issue("bob")), NO_RIGHTS)
    return cases


def _sasl(node: SecuredNode) -> Cases:
    cases = {}
    for protocol in ("SASL_PLAINTEXT", "SASL_SSL"):
        for mechanism in MECHANISMS:
            cases[f"{protocol} {mechanism}"] = (Login(node.addresses[protocol], protocol, mechanism), LET_IN)
    for mechanism in ("PLAIN", *SCRAMS):
        login, _ = cases[f"SASL_SSL {mechanism}"]
        cases[f"{mechanism} wrong password"] = (replace(login, password="wrong-s3cret"), wrong_password(mechanism))
        cases[f"{mechanism} unknown user"] = (replace(login, user="eve"), wrong_password(mechanism))
        cases[f"{mechanism} no rights"] = (replace(login, user="bob"), NO_RIGHTS)
    login, _ = cases["SASL_SSL OAUTHBEARER"]
    return cases | {f"OAUTHBEARER {flaw}": (replace(login, user=flaw), INVALID_TOKEN) for flaw in BAD_TOKENS}


def _try_all(target: Target, client: Client, leave_out: str = "") -> str:
    with secured_node(target, as_migrated=True) as node:
        cases = {**_certificates(node), **_sasl(node)}
        cases = {name: case for name, case in cases.items() if not (leave_out and re.search(leave_out, name))}
        return expect_outcomes(client, node.site, node.topic, cases)


def java_logs_in_or_shows_why_not(target: Target) -> str:
    return _try_all(target, clients.java)


def kcat_logs_in_or_shows_why_not(target: Target) -> str:
    """librdkafka does not send a token that has expired."""
    return _try_all(target, clients.kcat, leave_out="OAUTHBEARER expired")


def franz_go_logs_in_or_shows_why_not(target: Target) -> str:
    return _try_all(target, clients.franz_go)


def system_kcat_logs_in_or_shows_why_not(target: Target) -> str:
    """Kafka refuses the SCRAM nonce of librdkafka before 2.6.1, and Bobbin takes it."""
    with secured_node(target) as node:
        mechanism = "PLAIN" if target.name == "kafka" else "SCRAM-SHA-512"
        sasl = Login(node.addresses["SASL_SSL"], "SASL_SSL", mechanism)
        cases = {
            "SSL": (Login(node.addresses["SSL"], "SSL", identity=node.site.alice), LET_IN),
            "SASL_PLAINTEXT": (Login(node.addresses["SASL_PLAINTEXT"], "SASL_PLAINTEXT", "PLAIN"), LET_IN),
            "SASL_SSL": (sasl, LET_IN),
            "wrong password": (replace(sasl, password="wrong-s3cret"), wrong_password(mechanism)),
            "no rights": (replace(sasl, user="bob"), NO_RIGHTS),
        }
        return expect_outcomes(clients.system_kcat, node.site, node.topic, cases)
