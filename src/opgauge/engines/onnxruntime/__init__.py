"""The ONNX Runtime adapter: `translator` makes an ONNX model of a method, and `engine` runs it."""

from opgauge.engines.onnxruntime.engine import OnnxRuntimeEngine

__all__ = ["OnnxRuntimeEngine"]
