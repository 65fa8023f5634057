"""Declared arithmetics: how an engine computes on purpose, as data. See docs/arithmetics.md.

`model.py` has the data, and `files.py` its TOML. `declared.py` hands it to the reference.

In `builtin/`, the files of the built-in engines state their designs with default options, and none
of their bugs. But for ggml's and torch's, they come from fingerprints on AVX2. The measurements
behind the NVIDIA ones have one or two blocks each; on longer sums, denormals and overflow, the
tests compare them with the simulator `mmasim`.
"""
