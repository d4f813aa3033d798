"""Finds, installs or builds each program. Every function returns at once when its work is already done."""

import functools
import hashlib
import json
import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

from harness.process import BUILD_PATIENCE_S, REPOSITORY, Command, HarnessError, run

CLIENTS = REPOSITORY / "tests" / "clients"
CACHE = Path(os.environ.get("BOBBIN_CLIENTS_CACHE", REPOSITORY / "target" / "clients"))

# What Kafka 4's broker and tools need.
OLDEST_JAVA = 17
COPY_DEPENDENCIES = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"


def system_program(name: str, debian_package: str) -> Path:
    """Installs a missing program only as root: nobody expects a test script to call sudo."""
    if not shutil.which(name):
        _apt_install(name, debian_package)
    return Path(shutil.which(name) or name)


@functools.cache
def java() -> Path:
    """The newest Java on this machine, since Kafka is fastest on that one."""
    if max(_javas(), default=0) < OLDEST_JAVA:
        _apt_install(f"Java {OLDEST_JAVA} or later", "default-jdk-headless")
    javas = _javas()
    return javas[max(javas)]


def kafka_libs() -> Path:
    """A folder with the jars of Kafka's broker, tools and clients."""
    return jars("kafka")


@functools.cache
def jars(project: str) -> Path:
    """A folder with the dependencies of the pom.xml in that folder of tests/clients."""
    pom = CLIENTS / project / "pom.xml"

    def copy_jars(folder: Path) -> None:
        maven: Command = [system_program("mvn", "maven"), "--batch-mode", "--quiet", "--file", pom]
        run([*maven, COPY_DEPENDENCIES, f"-DoutputDirectory={folder}"], timeout_s=BUILD_PATIENCE_S)

    return _cached(project, [pom], copy_jars)


def class_path(source: Path) -> str:
    """Our Java is single files. Each runs on the jars of the pom.xml beside it, or else on Kafka's."""
    return f"{jars(source.parent.name if source.with_name('pom.xml').exists() else 'kafka')}/*"


@functools.cache
def classes(source: Path) -> Path:
    """A folder with the classes of one of our Java files."""

    def compile_source(folder: Path) -> None:
        javac: Command = [java().with_name("javac"), "-proc:none", "--release", str(OLDEST_JAVA)]
        run([*javac, "-cp", class_path(source), "-d", folder, source], timeout_s=BUILD_PATIENCE_S)

    return _cached(source.stem, [source], compile_source)


@functools.cache
def kcat() -> Path:
    return system_program("kcat", "kcat")


@functools.cache
def openssl() -> Path:
    return system_program("openssl", "openssl")


@functools.cache
def ip() -> Path:
    return system_program("ip", "iproute2")


@functools.cache
def franz_go_tests() -> Path:
    """The compiled tests of franz-go's client package."""
    module = CLIENTS / "franz-go"

    def compile_tests(folder: Path) -> None:
        go = system_program("go", "golang-go")
        command: Command = [go, "test", "-c", "-vet=off", "-o", folder / "kgo.test", "github.com/twmb/franz-go/pkg/kgo"]
        run(command, cwd=module, timeout_s=BUILD_PATIENCE_S)

    return _cached("franz-go", [module / "go.mod", module / "go.sum"], compile_tests) / "kgo.test"


@functools.cache
def franz_go_source() -> Path:
    """The folder of franz-go's client package. One of its tests reads a source file there."""
    download: Command = [system_program("go", "golang-go"), "mod", "download", "-json", "github.com/twmb/franz-go"]
    module = json.loads(run(download, cwd=CLIENTS / "franz-go", timeout_s=BUILD_PATIENCE_S).stdout)
    return Path(module["Dir"]) / "pkg" / "kgo"


def sarama_checks() -> Path:
    return _go_program("sarama")


def franz_go_round_trip() -> Path:
    return _go_program("franz-go")


def history() -> Path:
    return _go_program("history")


@functools.cache
def _go_program(name: str) -> Path:
    module = CLIENTS / name

    def build(folder: Path) -> None:
        run([system_program("go", "golang-go"), "build", "-o", folder], cwd=module, timeout_s=BUILD_PATIENCE_S)

    return _cached(name, sorted(module.iterdir()), build) / name


@functools.cache
def bobbin(profile: str) -> Path:
    """The file that BOBBIN_BIN names, or else this workspace's binary, brought up to date."""
    if chosen := os.environ.get("BOBBIN_BIN"):
        if not os.access(chosen, os.X_OK):
            raise HarnessError(f"BOBBIN_BIN names {chosen!r}, which is not a program; build it or unset the variable")
        return Path(chosen).resolve()
    return _cargo_executable("bobbin", "build", "--profile", profile, "--bin", "bobbin")


@functools.cache
def rust_tests(name: str) -> Path:
    """One integration test binary of this workspace."""
    return _cargo_executable(name, "test", "--no-run", "--test", name)


def _cargo_executable(target: str, *arguments: str) -> Path:
    print(f"building {target}", file=sys.stderr)
    # With --workspace, features are the same as in `cargo test --workspace`, and nothing is built twice.
    command = ["cargo", *arguments, "--workspace", "--message-format=json-render-diagnostics"]
    messages = map(json.loads, run(command, cwd=REPOSITORY, timeout_s=BUILD_PATIENCE_S).stdout.splitlines())
    return next(Path(m["executable"]) for m in messages if m.get("executable") and m["target"]["name"] == target)


def _cached(name: str, pins: Iterable[Path], fill: Callable[[Path], None]) -> Path:
    """A folder named after the files that pin its contents. It appears whole or not at all."""
    digest = hashlib.sha256(b"".join(pin.read_bytes() for pin in pins)).hexdigest()[:12]
    folder = CACHE / f"{name}-{digest}"
    if not folder.exists():
        print(f"installing {name} in {folder}", file=sys.stderr)
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        fill(partial)
        partial.rename(folder)
    return folder


def _apt_install(what: str, package: str) -> None:
    if os.geteuid() != 0 or not shutil.which("apt-get"):
        raise HarnessError(f"{what} is missing; install it (Debian: apt-get install {package}) and run this again")
    print(f"installing {package}", file=sys.stderr)
    for arguments in (["update"], ["install", "--yes", "--no-install-recommends", package]):
        run(["apt-get", *arguments], env={"DEBIAN_FRONTEND": "noninteractive"}, timeout_s=BUILD_PATIENCE_S)


def _javas() -> dict[int, Path]:
    """Each installed Java by its major version."""
    homes = list(Path("/usr/lib/jvm").glob("*"))
    if java_home := os.environ.get("JAVA_HOME"):
        homes.append(Path(java_home))
    if on_path := shutil.which("java"):
        homes.append(Path(on_path).resolve().parents[1])
    found = {}
    for home in homes:
        release, program = home / "release", home / "bin" / "java"
        if release.exists() and program.exists():
            version = re.search(r'^JAVA_VERSION="(\d+)', release.read_text(), re.MULTILINE)
            found[int(version[1]) if version else 0] = program
    return found
