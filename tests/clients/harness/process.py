"""Runs other programs, always within a time limit."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

Command = Sequence[str | Path]

REPOSITORY = Path(__file__).resolve().parents[3]

# Only a failure waits this long, so it is sized for a JVM that starts on a crowded machine.
PATIENCE_S = 120
# A download or a build from nothing, on two cores.
BUILD_PATIENCE_S = 1500
SHOWN_LINES = 40


class HarnessError(Exception):
    """Something went wrong, and the message is all that a person needs to know about it."""


def run(
    command: Command,
    *,
    stdin: str = "",
    timeout_s: float = PATIENCE_S,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    check: bool = True,
) -> subprocess.CompletedProcess[str]:
    """Runs a program to its end. `env` adds to this process's environment."""
    shown = shlex.join(map(str, command))
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=timeout_s,
            env={**os.environ, **(env or {})},
            cwd=cwd,
        )
    except OSError as error:
        raise HarnessError(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired as expired:
        said = (tail((stream or b"").decode(errors="replace")) for stream in (expired.stdout, expired.stderr))
        raise HarnessError("\n".join([f"no end after {timeout_s} s: {shown}", *said])) from None
    if check and done.returncode != 0:
        raise HarnessError(f"exit status {done.returncode}: {shown}\n{tail(done.stdout)}\n{tail(done.stderr)}")
    return done


@contextlib.contextmanager
def background(command: Command, log: Path, env: Mapping[str, str] | None = None) -> Iterator[subprocess.Popen[bytes]]:
    """Runs a program, with its output in `log`, until the block ends. `env` is its whole environment."""
    # Even if this script is killed outright, the program goes with it.
    command = ["setpriv", "--pdeathsig", "KILL", *command]
    with log.open("wb") as output:
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, cwd=log.parent, env=env
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def wait_until(
    what: str, condition: Callable[[], object], timeout_s: float = PATIENCE_S, interval_s: float = 0.05
) -> None:
    deadline = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > deadline:
            raise HarnessError(f"waited {timeout_s} s for {what}")
        time.sleep(interval_s)


def tail(text: str, lines: int = SHOWN_LINES) -> str:
    return "\n".join(text.splitlines()[-lines:])


def run_main(main: Callable[[], int]) -> NoReturn:
    """Turns a request to stop into an exception, so that every `with` block ends what it started."""
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)
    try:
        sys.exit(main())
    except HarnessError as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit("interrupted")
