"""TFLite. `reader` opens a file, `operator` finds a node's translation, and `ops/` has those."""

from opgauge.models.tflite.reader import read

__all__ = ["read"]
