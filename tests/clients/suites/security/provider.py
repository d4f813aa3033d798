"""An OAuth provider on loopback. The client id that asks for a token says what, if anything, is to be wrong with it."""

import base64
import contextlib
import http.server
import json
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from harness import install
from harness.process import run

ISSUER, AUDIENCE = "https://issuer.invalid", "kafka"
USER = "alice"


def _encode(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Provider:
    def __init__(self, folder: Path) -> None:
        self._key = folder / "provider.key"
        run([install.openssl(), "genrsa", "-out", self._key, "2048"])
        modulus = run([install.openssl(), "rsa", "-in", self._key, "-noout", "-modulus"]).stdout.partition("=")[2]
        key = {"kty": "RSA", "kid": "one", "use": "sig", "n": _encode(bytes.fromhex(modulus)), "e": "AQAB"}
        self.keys = folder / "keys.json"
        self.keys.write_text(json.dumps({"keys": [key]}))
        self.url = ""

    def token(self, client_id: str) -> str:
        now = int(time.time())
        claims = {"sub": USER, "iss": ISSUER, "aud": AUDIENCE, "iat": now - 600, "exp": now + 3600, "scope": "kafka"}
        flaws: dict[str, dict[str, object]] = {
            "expired": {"exp": now - 300},
            "other-audience": {"aud": "web"},
            "other-issuer": {"iss": "https://other.invalid"},
        }
        header = {"alg": "none" if client_id == "unsigned" else "RS256", "kid": "one"}
        signed = ".".join(_encode(json.dumps(part).encode()) for part in (header, claims | flaws.get(client_id, {})))
        # Even the unsigned token gets a third part, or clients would not send it.
        return f"{signed}.{self._sign('something else' if client_id in ('forged', 'unsigned') else signed)}"

    def _sign(self, text: str) -> str:
        signature = run([install.openssl(), "dgst", "-sha256", "-hex", "-sign", self._key], stdin=text).stdout
        return _encode(bytes.fromhex(signature.split()[-1]))

    @contextlib.contextmanager
    def serving(self) -> Iterator[None]:
        """Answers at `url`: keys to a GET, and a token to a POST."""
        provider = self

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                self._answer(provider.keys.read_text())

            def do_POST(self) -> None:
                self.rfile.read(int(self.headers["Content-Length"]))
                client_id = base64.b64decode(self.headers["Authorization"].split()[1]).decode().partition(":")[0]
                self._answer(json.dumps({"access_token": provider.token(client_id)}))

            def log_message(self, *_: object) -> None:
                pass

            def _answer(self, body: str) -> None:
                self.send_response(200)
                self.send_header("Content-Type", "application/json")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body.encode())

        with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            self.url = f"http://127.0.0.1:{server.server_port}/oauth"
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()
