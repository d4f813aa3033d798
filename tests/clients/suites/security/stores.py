"""Keys, certificates and stores, made with openssl and keytool as an operator makes them."""

from pathlib import Path

from harness import install
from harness.cluster import FOUNDERS
from harness.network import address
from harness.process import run

STORE_PASSWORD = "store-s3cret"
KEY_PASSWORD = "key-s3cret"
NEW_KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")
HOSTS = ",".join(f"IP:{host}" for host in ["127.0.0.1", *map(address, FOUNDERS)])


class Authority:
    """All authorities have one name, so that only its signature tells a foreign certificate from ours."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.pem = folder / "ca.crt"
        folder.mkdir()
        (folder / "hosts.ext").write_text(f"subjectAltName={HOSTS}\n")
        self._openssl("req", "-x509", *NEW_KEY, "-keyout", "ca.key", "-out", "ca.crt", "-subj", "/CN=Test CA")

    def issue(self, name: str, *, expired: bool = False, user: str | None = None) -> "Identity":
        subject = f"/O=Bobbin/OU=Tests/CN={user or name}"
        self._openssl("req", *NEW_KEY, "-keyout", f"{name}.key", "-out", f"{name}.csr", "-subj", subject)
        self._sign(name, days=-1 if expired else 2)
        identity = Identity(self._folder / name)
        key, certificate = (self._folder / f"{name}.{kind}" for kind in ("key", "crt"))
        identity.pem.write_text(key.read_text() + certificate.read_text())
        locked = self._openssl(
            "pkcs8", "-topk8", "-v1", "PBE-SHA1-3DES", "-in", key, "-passout", f"pass:{KEY_PASSWORD}"
        )
        identity.encrypted_pem.write_text(locked + certificate.read_text())
        export = ["pkcs12", "-export", "-in", certificate, "-inkey", key, "-certfile", "ca.crt", "-name", name]
        self._openssl(*map(str, export), "-passout", f"pass:{STORE_PASSWORD}", "-out", identity.pkcs12)
        return identity

    def issue_with_keytool(self, name: str) -> Path:
        """A JKS store with an RSA key, which has a password of its own."""
        store = self._folder / f"{name}.jks"
        entry = ["-alias", name, "-keypass", KEY_PASSWORD]
        self._keytool(store, "-genkeypair", *entry, "-keyalg", "RSA", "-dname", f"CN={name},OU=Tests,O=Bobbin")
        self._keytool(store, "-certreq", *entry, "-file", f"{name}.csr")
        self._sign(name, days=2)
        chain = self._folder / f"{name}.chain"
        chain.write_text((self._folder / f"{name}.crt").read_text() + self.pem.read_text())
        self._keytool(store, "-importcert", *entry, "-file", chain.name)
        return store

    def trust_store(self, kind: str) -> Path:
        """`kind` is jks or pkcs12."""
        store = self._folder / f"trust.{kind}"
        if not store.exists():
            self._keytool(store, "-importcert", "-alias", "ca", "-file", "ca.crt")
        return store

    def _sign(self, name: str, days: int) -> None:
        signer = ["-CA", "ca.crt", "-CAkey", "ca.key", "-CAcreateserial", "-extfile", "hosts.ext"]
        self._openssl("x509", "-req", "-in", f"{name}.csr", *signer, "-days", str(days), "-out", f"{name}.crt")

    def _openssl(self, *arguments: str | Path) -> str:
        return run([install.openssl(), *arguments], cwd=self._folder).stdout

    def _keytool(self, store: Path, *arguments: str) -> None:
        keytool = [str(install.java().with_name("keytool")), "-J-XX:TieredStopAtLevel=1", "-noprompt"]
        opened = ["-keystore", store.name, "-storetype", store.suffix[1:], "-storepass", STORE_PASSWORD]
        run([*keytool, *arguments, *opened], cwd=self._folder)


class Identity:
    """One key and its certificate, in each form."""

    def __init__(self, stem: Path) -> None:
        self.pem = stem.with_suffix(".pem")
        self.encrypted_pem = stem.with_suffix(".encrypted")
        self.pkcs12 = stem.with_suffix(".p12")
