"""The command line. Read `run` first."""

import argparse
import random
from pathlib import Path

import faults
from faults.run import Options, run_faults
from faults.schedule import FAULTS
from harness.process import run_main


def parse_arguments() -> Options:
    parser = argparse.ArgumentParser(
        prog="scripts/faults",
        description=faults.__doc__,
        epilog="BOBBIN_BIN names a binary to use instead of building one.",
    )
    parser.add_argument("--minutes", type=float, default=30, help="default 30; 0 injects each fault once, alone")
    parser.add_argument("--durability", choices=["fsync", "page-cache"], help="Bobbin's log.durability; default fsync")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 31), help="default: a random one")
    parser.add_argument("--faults", metavar="A,B", help=f"{', '.join(FAULTS)} (default: all that can run)")
    parser.add_argument("--against", choices=["bobbin", "kafka"], default="bobbin", help="default: bobbin")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep history, timeline and logs here, and failed data")
    given = parser.parse_args()
    names = given.faults.split(",") if given.faults is not None else []
    if unknown := [name for name in names if name not in FAULTS]:
        parser.error(f"no fault is named {unknown[0]!r}; choose from {', '.join(FAULTS)}")
    if not 0 <= given.minutes <= 24 * 60:
        parser.error("--minutes takes a number from 0 to 1440")
    if not 0 <= given.seed < 1 << 63:
        parser.error("--seed takes a number from 0 to 2^63 - 1")
    if given.durability and given.against == "kafka":
        parser.error("--durability is a setting of Bobbin's")
    if given.out and given.out.exists() and (not given.out.is_dir() or any(given.out.iterdir())):
        parser.error(f"--out takes a new or empty folder, and {given.out} is neither")
    out = given.out.resolve() if given.out else None
    return Options(given.against, given.durability or "fsync", given.seed, given.minutes, names, out)


def main() -> int:
    run_faults(parse_arguments())
    return 0


if __name__ == "__main__":
    run_main(main)
