"""A first comparison of Bobbin and Kafka, with Kafka's own perf tools as the load.

It reports ratios from interleaved runs on one machine, and gates nothing. Read `__main__` first.
"""
