"""The fault harness of docs/faults.md, briefly, and the tests of its checker."""

from faults.machine import can_make_machines
from faults.run import Options, install_faults, run_faults
from faults.schedule import FAULTS
from harness import install
from harness.process import BUILD_PATIENCE_S, run
from suites.model import Suite, Target

SEED = 1
MAIN_KINDS = ("kill-controller", "long-pause", "resize", "power-loss", "isolate", "wipe", "reshard", "damage-segment")


def the_checker_finds_each_planted_anomaly(_: Target) -> None:
    go = install.system_program("go", "golang-go")
    run([go, "test", "."], cwd=install.CLIENTS / "history", timeout_s=BUILD_PATIENCE_S)


def each_main_kind_of_fault_leaves_no_anomaly(target: Target) -> str:
    names = [name for name in MAIN_KINDS if target.name != "kafka" or FAULTS[name].suits_kafka]
    if not can_make_machines():
        names = [name for name in names if name != "power-loss"]
    return run_faults(Options(target.name, "fsync", SEED, 0, names, profile="dev"))


def every_fault_with_fsync_leaves_no_anomaly(target: Target) -> str:
    return run_faults(Options(target.name, "fsync", SEED, 0, profile="dev"))


def overlapping_faults_without_fsync_leave_no_anomaly(target: Target) -> str:
    return run_faults(Options(target.name, "page-cache", SEED, 5, profile="dev"))


SUITE = Suite(
    "faults",
    [the_checker_finds_each_planted_anomaly, each_main_kind_of_fault_leaves_no_anomaly],
    lambda: install_faults("bobbin", "dev"),
    check_timeout_s=1800,
    uses_broker=False,
    full_tier_checks=[every_fault_with_fsync_leaves_no_anomaly, overlapping_faults_without_fsync_leave_no_anomaly],
)
