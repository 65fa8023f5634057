"""Declared arithmetics: how an engine computes on purpose, as data. See docs/arithmetics.md.

`model.py` has the data, and `files.py` its TOML. `declared.py` hands it to the reference.
"""
