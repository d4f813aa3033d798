"""Real Kafka clients, unchanged, with checks on what they get back. Every check passes against Kafka too.

One file holds one suite: read `model`, then `kcat` as an example. To add a suite, list it in `__main__.SUITES`.
"""
