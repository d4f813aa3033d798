"""Keeps a Bobbin under steady, varied load, and checks that its memory, open files and disk use level off.

Read `load` for what the clients do, and `gauges` for what counts as level.
"""
