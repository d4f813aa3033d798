"""A client that runs beside a cluster for as long as a check does, across its restarts."""

import contextlib
import subprocess
from pathlib import Path

from harness.process import PATIENCE_S, Command, HarnessError, background, tail, wait_until


class Program:
    def __init__(self, stack: contextlib.ExitStack, folder: Path, name: str) -> None:
        self.name = name
        self._stack, self._folder = stack, folder
        self._process: subprocess.Popen[bytes] | None = None
        self._runs = 0

    @property
    def status(self) -> int | None:
        """The exit status, if it has ended by itself."""
        return self._process.poll() if self._process else None

    def start(self, command: Command) -> None:
        self._runs += 1
        self._process = self._stack.enter_context(background(command, self._log()))

    def output(self) -> str:
        """The whole lines that its latest run has printed."""
        text = self._log().read_text(errors="replace")
        return text[: text.rfind("\n") + 1]

    def kill(self) -> None:
        assert self._process
        self._process.kill()
        self._await_end()

    def stop(self, timeout_s: float = PATIENCE_S) -> int:
        """Returns its exit status."""
        process = self._process
        assert process
        process.terminate()
        self._await_end(timeout_s)
        return process.returncode

    def expect_alive(self) -> None:
        if self.status is not None:
            raise HarnessError(f"{self.name} ended by itself, with status {self.status}:\n{tail(self.output())}")

    def _await_end(self, timeout_s: float = PATIENCE_S) -> None:
        wait_until(f"{self.name} to end", lambda: self.status is not None, timeout_s)
        self._process = None

    def _log(self) -> Path:
        return self._folder / f"{self.name}-run-{self._runs}.log"
