"""Static int8: a PT2E quantizer, and the passes that take its graph to integer kernels.

These ops have a kernel:

- `linear`, `conv1d` and `conv2d`, with any stride, padding, dilation and groups: an int32 sum, then
  a 31-bit multiplier and a shift for each channel. For int16 the sum is int64, and the multiplier
  has the 22 to 31 bits that are left. A batch norm that is the only reader is folded in.
- `add`, `sub` and `mul`, with broadcasting or a number: fixed-point multipliers, in int64. `div` is
  one integer division.
- `tanh`, `sigmoid`, `silu`, `gelu` (both forms), `log`, `log2`, `log10`, `log1p`, `sqrt`, `rsqrt`,
  `exp`, `elu`, `leaky_relu`, `hardsigmoid` and `hardswish`: a table of every code, computed in
  float64. It takes 256 bytes, or 128 KiB for int16.
- `relu`, `relu6`, `hardtanh` and `clamp`: a clamp of the codes.
- A batch norm by itself, and `prelu`: a multiplier for each channel and sign, and an offset.
- `softmax` and `log_softmax`, along any axis: a table of exponentials in 30 bits, then one integer
  division, or a logarithm in 24 bits.
- Max and average pooling in one or two dimensions, adaptive too, and `mean`, `max` and `amax` along
  any axes: a maximum, or a sum and one integer division.
- Linear, bilinear and bicubic `interpolate`, and adaptive averages over unequal windows: weights of
  26 bits along each axis, or 22 for int16.
- Nearest `interpolate`, `pad` in any mode, `cat`, `stack`, `flip`, `expand` and `pixel_shuffle`: a
  copy.
- Slices, `split`, `chunk`, `unbind`, reshapes, permutes, `contiguous` and `clone`: nothing, or a
  copy if the next kernel needs another order.

An input becomes `round_half_even(x * float32(1 / scale)) + zero_point`. Each op rounds once, so a
code differs from the correctly rounded one only within its multiplier's error of a tie.

Outside a domain, an infinity saturates and NaN gives the zero point. So log(0) is the lowest code,
rsqrt(0) the highest, and x / 0 either, by the sign of x. 0 / 0, and a root or a logarithm of a
negative number, give the zero point. A value is 0 if its code is the zero point, so a small divisor
can become 0.
"""
