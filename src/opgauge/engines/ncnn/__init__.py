"""ncnn. It has no batch axis and at most four others, so each op is a net of its own, and NumPy
reshapes and loops over samples between them.

It takes and returns float32, so the adapter widens 16-bit inputs and rounds the results. On x86,
the option `fp16` makes only the weights f16.

- A float linear is `InnerProduct`, `bmm` is `MatMul`, attention is `SDPA`, and the GRU is `GRU`.
  RoPE is `RotaryEmbed`, with its tables from `UnaryOp`.
- A linear with `int4wo`, `int8wo` or `w8a32` weights is `Gemm` with blocks of 4 or 8 bits. A scale
  for a whole row is repeated for blocks of 32.
- Static int8 gets the int8 `InnerProduct` and convolutions. Other ops run in float between
  `Quantize` and `Dequantize`.

ncnn's int8 has no zero point and no code -128, so a method with a zero point is declined, and so is
a call that needs that code. So are 8da4w, quantized weights outside a linear, empty tensors,
dilated pooling, and more than four axes in a broadcast, a reduction or a permutation.
"""
