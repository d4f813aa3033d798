"""The wire-level tests in tests/tests/compat. Against Kafka, they show that what they expect is what Kafka does."""

from harness import install
from harness.process import REPOSITORY
from suites.model import Suite, Target
from suites.rust_tests import TIMEOUT_S, run_rust_tests


def compat_tests(target: Target) -> str:
    env = {"BOBBIN_TEST_BOOTSTRAP": target.bootstrap, "BOBBIN_TEST_BROKER": target.name}
    return run_rust_tests("compat", REPOSITORY / "tests", env)


SUITE = Suite("wire", [compat_tests], lambda: install.rust_tests("compat"), check_timeout_s=TIMEOUT_S + 10)
