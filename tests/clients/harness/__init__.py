"""What the suites, the fault harness and the soak run share: installing clients, running programs, starting brokers.

It holds no check and no measurement. Read `brokers` first.
"""
