"""franz-go's own tests, unchanged, on three nodes with three replicas. The quick tier runs a few of them."""

import re

from harness import install
from harness.cluster import SHARD_AWARE_PORT, STANDARD_PORT, bootstrap, install_cluster, three_nodes
from harness.process import run, tail
from suites.model import Suite, Target, expect, expect_equal

TIMEOUT_S = 1200
QUICK_TESTS = "^(TestClient_Produce|TestGroupSimple|TestIssue325|TestAddRemovePartitions)$|^TestGroupETL$/^range$"
# franz-go skips what ApiVersions does not offer, so a skip could hide a lost API. Only these may be skipped.
MAY_BE_SKIPPED = re.compile("Share|SCRAM|OAuth|TestIssueProduceBrokerTooOld")


def _run_tests(target: Target, port: int) -> str:
    records = 20000 if target.full_tier else 5000
    env = {"KGO_SEEDS": bootstrap(port=port), "KGO_TEST_RF": "3", "KGO_TEST_RECORDS": str(records)}
    options = ["-test.v", f"-test.timeout={TIMEOUT_S}s"]
    if not target.full_tier:
        options.append(f"-test.run={QUICK_TESTS}")
    with three_nodes(target.name) as cluster:
        done = run(
            [str(install.franz_go_tests()), *options],
            env=env,
            cwd=install.franz_go_source(),
            timeout_s=TIMEOUT_S + 10,
            check=False,
        )
        (cluster.folder / "franz-go.log").write_text(done.stdout + done.stderr)
        passed, skipped, failed = (re.findall(rf"--- {it}: (Test\S+)", done.stdout) for it in ("PASS", "SKIP", "FAIL"))
        expect(done.returncode == 0, f"failed: {failed}; see franz-go.log\n{tail(done.stderr, 10)}")
        expect("TestGroupETL/range" in passed, "TestGroupETL/range did not run")
        expect_equal("unexpected skips", [name for name in skipped if not MAY_BE_SKIPPED.search(name)], [])
    skipped_tests = sorted({name.partition("/")[0] for name in skipped})
    return f"{len(passed)} tests and cases passed; {len(skipped)} skipped themselves, in {', '.join(skipped_tests)}"


def passes_on_a_standard_listener(target: Target) -> str:
    return _run_tests(target, STANDARD_PORT)


def passes_on_a_shard_aware_listener(target: Target) -> str:
    """On Kafka, this is a second listener like the first."""
    return _run_tests(target, SHARD_AWARE_PORT)


def _install() -> None:
    install_cluster()
    install.franz_go_tests()
    install.franz_go_source()


SUITE = Suite(
    "franz-go-3",
    [passes_on_a_standard_listener, passes_on_a_shard_aware_listener],
    _install,
    check_timeout_s=TIMEOUT_S + 300,
    uses_broker=False,
)
