"""The ONNX Runtime adapter: the plain ONNX model of a method, with the runtime's own kernels."""

from opgauge.engines.onnxruntime.engine import OnnxRuntimeEngine

__all__ = ["OnnxRuntimeEngine"]
