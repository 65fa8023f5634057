"""LiteRT and TFLite Micro, which run the same models.

`translation` turns a method into a `graph`, with the functions in `ops/`. `runtimes` says which
graphs each runtime can run, and `writer` packs one into a .tflite file.

Neither needs TensorFlow. LiteRT's private `_get_ops_details` tells which operators XNNPACK took.

- A float op is its operator, in the method's dtype. Images are transposed to channels last, and
  padded first unless `SAME` gives the same windows.
- Norms, attention, RoPE, the GRU, `silu`, `log2`, `log10`, an `alpha`, and an uneven divisor of a
  pooling are several operators in float32.
- Static int8 and `int16x8` get the integer operator, with an int64 bias for int16, or else Q/DQ
  around the float one. An int8 `TANH` or `LOGISTIC` needs the standard's output scale, except in
  XNNPACK, and a pooling needs its input's.
- `int8wo` and `w8a32` weights stay int8 in `FULLY_CONNECTED` and `EMBEDDING_LOOKUP`. Elsewhere they
  go through `DEQUANTIZE`, as `w16a32` weights do. So do a linear's with `dequantize_int8`, which is
  the only way that TFLite Micro has.
- `int4wo` and `8da4w` weights are int4 blocks of a multiple of 32, with f16 scales. A scale that
  f16 can't hold is declined.
- Quantize ops are `QUANTIZE` and `DEQUANTIZE`, then `MAXIMUM` and `MINIMUM` for a narrower range.
- int64 indices and positions become int32.

Both decline empty tensors, more than six axes, dynamic shapes, `log1p`, dilated pooling, transposed
convolutions with groups or dilation, int32 codes, and int16 codes with a zero point. They also
decline a call on which an int8 `DIV` would get a divisor of zero, or an int8 root a negative
number, since those kernels refuse it.
"""
