"""Runs each check in a process group of its own, so that a client that hangs or crashes costs only that check."""

import contextlib
import multiprocessing
import os
import signal
import sys
import tempfile
import time
import traceback
from dataclasses import dataclass
from multiprocessing.connection import Connection

from harness.process import HarnessError, tail
from suites.model import Check, Suite, Target


@dataclass(frozen=True)
class Outcome:
    passed: bool
    # A note if the check passed, and the reason if it did not.
    text: str
    seconds: float = 0


def run_check(suite: Suite, check: Check, target: Target) -> Outcome:
    started = time.monotonic()
    receiver, sender = multiprocessing.Pipe(duplex=False)
    with tempfile.TemporaryFile() as output, receiver:
        child = multiprocessing.get_context("fork").Process(target=_run, args=(check, target, sender, output.fileno()))
        child.start()
        sender.close()
        assert child.pid is not None
        try:
            passed, text = _receive(receiver, suite.check_timeout_s)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.kill()
            child.join()
        if not passed:
            output.seek(0)
            text += "\n" + tail(output.read().decode(errors="replace"))
    return Outcome(passed, text, time.monotonic() - started)


def _receive(receiver: Connection, timeout_s: int) -> tuple[bool, str]:
    if not receiver.poll(timeout_s):
        return False, f"no end after {timeout_s} s"
    try:
        passed, text = receiver.recv()
    except EOFError:
        return False, "the client crashed"
    return passed, text


def _run(check: Check, target: Target, sender: Connection, output_fd: int) -> None:
    os.setsid()
    for stream in (sys.stdout, sys.stderr):
        os.dup2(output_fd, stream.fileno())
    try:
        sender.send((True, check(target) or ""))
    except HarnessError as error:
        sender.send((False, str(error)))
    except Exception:
        sender.send((False, traceback.format_exc()))
