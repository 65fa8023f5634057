"""Kernels that unpack each weight format, written from the formats' own descriptions.

They share no code with `opgauge.package.codecs`. `decoders.py` has the honest ones, in which each
step has a name, and `faults.py` replaces some of those steps.
"""
