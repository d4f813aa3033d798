"""franz-go's own tests, unchanged."""

import re

from harness import install
from harness.process import run, tail
from suites.model import Suite, Target, expect, expect_equal

TIMEOUT_S = 600


def run_group_etl(target: Target, pattern: str, records: int) -> tuple[list[str], list[str]]:
    """Runs the cases of TestGroupETL that match, and returns those that passed and those that were skipped."""
    env = {"KGO_SEEDS": target.bootstrap, "KGO_TEST_RF": "1", "KGO_TEST_RECORDS": str(records)}
    options = ["-test.v", f"-test.run={pattern}", f"-test.timeout={TIMEOUT_S}s"]
    done = run([install.franz_go_tests(), *options], env=env, timeout_s=TIMEOUT_S + 10, check=False)
    expect(done.returncode == 0, f"{tail(done.stdout)}\n{done.stderr[:4000]}")
    passed, skipped = (re.findall(rf"--- {result}: TestGroupETL/(\S+)", done.stdout) for result in ("PASS", "SKIP"))
    return passed, skipped


def group_etl(target: Target) -> str:
    """Chains of groups copy a topic while members come and go. No record may be lost, repeated or reordered."""
    passed, skipped = run_group_etl(target, "^TestGroupETL$", 50000 if target.full_tier else 10000)
    # franz-go skips what ApiVersions does not offer, so a skip could hide a lost API.
    expect_equal("skipped cases", skipped, [])
    expect(passed, "no case ran")
    return f"{len(passed)} cases passed"


SUITE = Suite("franz-go", [group_etl], install.franz_go_tests, check_timeout_s=TIMEOUT_S + 20)
