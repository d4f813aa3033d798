"""Kafka's own LogCompactionTester: the last value of every key is the same before and after compaction."""

import re

from harness.java import install_kafka
from harness.process import HarnessError, tail
from suites.model import Suite, Target, expect
from suites.steps import MEBIBYTE, tool

# The tester passes on a log that was never cleaned, so we also ask for this much to be gone.
LEAST_REDUCTION_PERCENT = 30


def keeps_the_last_value_of_each_key(target: Target) -> str:
    # Its topics take the broker's segment size, and only closed segments are cleaned.
    defaults = ["--alter", "--broker-defaults"]
    tool(target, "ConfigCommand", *defaults, "--add-config", f"log.segment.bytes={MEBIBYTE}")
    try:
        codecs = ["none", "lz4"] if target.full_tier else ["none"]
        return ", ".join(f"{codec}: {_reduction_percent(target, codec)}% fewer records" for codec in codecs)
    finally:
        tool(target, "ConfigCommand", *defaults, "--delete-config", "log.segment.bytes")


def _reduction_percent(target: Target, codec: str) -> float:
    load = ["--messages", "500000", "--duplicates", "50", "--percent-deletes", "10", "--compression-type", codec]
    said = tool(target, "LogCompactionTester", *load, "--sleep", "15")
    reduction = re.search(r"\(([\d.]+)% reduction\)", said)
    if not reduction or "Data verification is completed" not in said:
        raise HarnessError(f"the tester did not finish:\n{tail(said)}")
    expect(re.search(r"Validated \d+ values, 0 mismatches", said), f"the tester found differences:\n{tail(said)}")
    expect(float(reduction[1]) >= LEAST_REDUCTION_PERCENT, f"compaction removed only {reduction[1]}% of the records")
    return float(reduction[1])


SUITE = Suite("java-cleaner", [keeps_the_last_value_of_each_key], install_kafka)
