"""A method's graph, evaluated in float64 as formulas over primitives. Never imports torch.

This package is internal. The engine `reference` and `opgauge.check` are the ways to use it.
"""
