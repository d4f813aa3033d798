"""Injects a seeded schedule of faults into three real nodes, and checks all that their clients saw meanwhile."""
