"""TFLite. `reader` opens a file, `operator` finds a node's translation, and `ops/` has those.

It reads the first subgraph, in float, int8, int16, or with quantized weights alone.

Without a translation are the ops on strings, complex numbers, resources and sparse tensors, `SVDF`,
the bidirectional layers, custom ops and a few rarer ones.
"""

from opgauge.models.tflite.reader import read

__all__ = ["read"]
