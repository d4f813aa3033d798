"""Runs one of the workspace's test binaries as a check."""

import re
from collections.abc import Mapping
from pathlib import Path

from harness import install
from harness.process import HarnessError, run, tail

TIMEOUT_S = 600


def run_rust_tests(name: str, package: Path, env: Mapping[str, str], *arguments: str) -> str:
    done = run([install.rust_tests(name), *arguments], env=env, cwd=package, timeout_s=TIMEOUT_S, check=False)
    if done.returncode != 0:
        _, _, failures = done.stdout.partition("\nfailures:\n")
        raise HarnessError(failures or tail(done.stdout + done.stderr))
    passed = re.search(r"^test result: ok\. ([1-9]\d*) passed", done.stdout, re.MULTILINE)
    if not passed:
        raise HarnessError(f"{name} ran no test:\n{tail(done.stdout)}")
    return f"{passed[1]} tests"
