"""The OpenVINO adapter: `layers`, `quantization` and `tensor_ops` translate, `engine` runs.

A method becomes a model in opset 14. The options set `INFERENCE_PRECISION_HINT`,
`DYNAMIC_QUANTIZATION_GROUP_SIZE` and `EXECUTION_MODE_HINT`. A precision that the processor lacks is
an error.

- Quantized weights are a constant of int4 or int8, a `Convert` and a `Multiply`, which the plugin
  folds into the layer. A bias is in float.
- Other weight formats are the same in its types f16, f8e4m3, f8e5m2, f4e2m1, f8e8m0, nf4 and u4.
  Every group must be full.
- A Q/DQ pair is a `FakeQuantize`, and a lone quantize one onto the codes. A lone dequantize is
  `Subtract` and `Multiply`.
- `rms_norm`, `rope`, `rsqrt`, `log2` and `log10` are a few ops each, as there is no public one.

It declines `int16x8`, since the plugin strips a `FakeQuantize` of 16 bits and computes in float. It
also declines 8da4w, choosing scales, quantizing to int32, `log1p`, a GRU with quantized weights,
`divisor_override` and dynamic shapes.
"""

import sys

# Importing OpenVINO imports its model converter, which starts its telemetry. It does without a
# converter whose import fails, and None in `sys.modules` makes an import fail.
for _module in ("openvino.tools.ovc", "openvino_telemetry"):
    sys.modules.setdefault(_module, None)  # type: ignore[arg-type]

from opgauge.engines.openvino.engine import OpenVinoEngine  # noqa: E402

__all__ = ["OpenVinoEngine"]
