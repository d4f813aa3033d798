"""Starts a one-node Bobbin or Kafka on loopback, on an empty folder that goes when the broker does."""

import contextlib
import os
import re
import socket
import subprocess
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from harness import install
from harness.java import java_command
from harness.process import PATIENCE_S, HarnessError, background, run, tail, wait_until

# What Kafka's start script gives its broker.
KAFKA_JVM = (
    "-Xms1G",
    "-Xmx1G",
    "-XX:+UseG1GC",
    "-XX:MaxGCPauseMillis=20",
    "-XX:InitiatingHeapOccupancyPercent=35",
    "-XX:+ExplicitGCInvokesConcurrent",
    "-XX:MaxInlineLevel=15",
)
KAFKA_CLUSTER_ID = "Ym9iYmluLXRlc3Qta2Fmaw"
ONE_NODE_KAFKA = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "offsets.topic.replication.factor": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
}


@dataclass(frozen=True)
class Broker:
    name: str
    bootstrap: str
    process: subprocess.Popen[bytes]
    folder: Path

    @property
    def data(self) -> Path:
        return self.folder / "data"

    def log(self) -> str:
        return (self.folder / "broker.log").read_text(errors="replace")

    def terminate(self) -> None:
        """Sends SIGTERM, which must end in exit status 0."""
        self.process.terminate()
        wait_until(f"{self.name} to stop", lambda: self.process.poll() is not None)
        if self.process.returncode != 0:
            raise HarnessError(f"{self.name} ended with status {self.process.returncode}:\n{tail(self.log())}")


@dataclass(frozen=True)
class Extras:
    """What a secured Kafka takes from outside its settings file, and how Bobbin is told the same."""

    java_options: Sequence[str] = ()
    # In the syntax of `kafka-storage format --add-scram`.
    scram_users: Sequence[str] = ()

    def bobbin_environment(self) -> dict[str, str]:
        own = {"KAFKA_OPTS": " ".join(self.java_options), "KAFKA_SASL_SCRAM_FIRST_USERS": ",".join(self.scram_users)}
        return plain_environment() | {name: value for name, value in own.items() if value}


NO_EXTRAS = Extras()


@contextlib.contextmanager
def bobbin(
    binary: Path, settings: Mapping[str, str], file: Path | None = None, extras: Extras = NO_EXTRAS
) -> Iterator[Broker]:
    """`settings` outrank those of `file`."""
    with scratch_folder() as folder:
        own = {"listeners": "PLAINTEXT://127.0.0.1:0", "admin.listener": "", "log.dirs": str(folder / "data")}
        command = [str(binary), "serve", *([str(file)] if file else [])]
        for key, value in {**own, **settings}.items():
            command += ["--override", f"{key}={value}"]
        with background(command, folder / "broker.log", extras.bobbin_environment()) as process:
            address = await_line(process, folder / "broker.log", r"listening on (127\.0\.0\.1:\d+)\s")[1]
            yield Broker("bobbin", address, process, folder)


@contextlib.contextmanager
def kafka(
    settings: Mapping[str, str], jvm_options: Sequence[str] = KAFKA_JVM, extras: Extras = NO_EXTRAS
) -> Iterator[Broker]:
    with scratch_folder() as folder:
        address, controller = free_addresses(2)
        own = {
            "listeners": f"PLAINTEXT://{address},CONTROLLER://{controller}",
            "controller.quorum.voters": f"1@{controller}",
            "log.dirs": str(folder / "data"),
        }
        properties = folder / "server.properties"
        write_properties(properties, {**ONE_NODE_KAFKA, **own, **settings})
        format_storage(properties, extras)
        options = [*jvm_options, *extras.java_options, "-Dlog4j2.level=INFO"]
        command = [*java_command("kafka.Kafka", options), str(properties)]
        with background(command, folder / "broker.log") as process:
            await_line(process, folder / "broker.log", "Kafka Server started")
            yield Broker("kafka", address, process, folder)


def format_storage(properties: Path, extras: Extras, options: Sequence[str] = ()) -> None:
    users = [word for user in extras.scram_users for word in ("--add-scram", user)]
    run(
        [*java_command("kafka.tools.StorageTool"), "format", "-t", KAFKA_CLUSTER_ID, *users, *options, "-c", properties]
    )


def write_properties(file: Path, settings: Mapping[str, str]) -> Path:
    file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
    return file


def plain_environment() -> dict[str, str]:
    """This process's, without the variables that Bobbin takes as settings."""
    return {name: value for name, value in os.environ.items() if not name.startswith(("KAFKA_", "CLUSTER_ID"))}


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Beside the cache: the system's temporary folder is often a tmpfs, which has no direct I/O."""
    install.CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix="broker-", dir=install.CACHE) as folder:
        yield Path(folder)


def free_addresses(count: int) -> list[str]:
    """Kafka must know its controller's port before it starts, so it cannot take port 0."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{held.getsockname()[1]}" for held in sockets]


def await_line(process: subprocess.Popen[bytes], log: Path, pattern: str) -> re.Match[str]:
    def find() -> re.Match[str] | None:
        return re.search(pattern, log.read_text(errors="replace"))

    with contextlib.suppress(HarnessError):
        wait_until("the broker", lambda: find() or process.poll() is not None, 2 * PATIENCE_S)
    if line := find():
        return line
    # Kafka logs hundreds of lines between its reason and its end.
    text = log.read_text(errors="replace")
    reasons = re.findall(r"^(?:Caused by: |\S+Exception: |.* ERROR ).*", text, re.MULTILINE)
    raise HarnessError("\n".join(["the broker did not start:", *reasons[:5], tail(text)]))
