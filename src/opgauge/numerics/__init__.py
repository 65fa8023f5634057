"""The primitives: the few operations that know how rounding errors grow. No graphs and no ops.

Nothing else in opgauge derives a bound. docs/bound.md gives the reason for each allowance.
"""
