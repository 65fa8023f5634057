"""ONNX. `reader` opens a file, `operator` finds a node's translation, and `ops/` has those."""

from opgauge.models.onnx.reader import read

__all__ = ["read"]
