"""The ONNX Runtime adapter: the plain ONNX model of a method, with the runtime's own kernels.

- A float op is the op of that meaning in opset 23. Where there is none, as for `log1p` or `glu`, it
  is a few ops in float32. An in-place op is its plain form.
- `addmm` is `Gemm`; `mm`, `bmm` and `matmul` are `MatMul`. Batch norm runs in float32.
- `native.rope` is `RotaryEmbedding`, with its tables from `Cos` and `Sin` in float32.
- Average pooling with `divisor_override` pools a padded input, and rescales it in float32.
- torchao's int4 and int8 weights, and `int4_partial_g32`, go to `MatMulNBits` and
  `GatherBlockQuantized`. `nf4` goes to `MatMulBnb4`, in f32 only.
- fp8, `mxfp8` and `w16a32` weights get a `DequantizeLinear` or a `Cast` before a float linear. An
  embedding of fp8 or fp4 is `GatherBlockQuantized`.
- `onnx_dynamic` is `DynamicQuantizeLinear` and `MatMulInteger`.
- Static int8 is `QGemm`, `MaxPool`, or the `QLinear` form of a convolution, add, mul, sigmoid,
  softmax or average pooling. Other ops, and int16, are Q/DQ around the float op.
- Quantize ops are `QuantizeLinear` and `DequantizeLinear`, with float64 scales narrowed to float32.
  Scales per token are chosen with `ReduceMin`, `ReduceMax` and `Div`, and int32 codes are decoded
  with `Sub` and `Mul`.

It declines bf16, `median`, `embedding_bag`, adaptive pooling with uneven windows, and quantizing to
int32.
"""

from opgauge.engines.onnxruntime.engine import OnnxRuntimeEngine

__all__ = ["OnnxRuntimeEngine"]
