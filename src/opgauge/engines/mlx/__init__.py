"""The MLX adapter. MLX is eager, so `layers` and `tensor_ops` have one function for each op."""

from opgauge.engines.mlx.engine import MlxEngine

__all__ = ["MlxEngine"]
