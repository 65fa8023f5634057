"""The primitives: the few operations that know how rounding errors grow. No graphs and no ops.

Nothing else in opgauge derives a bound. docs/bound.md says what the bound means to a user.

Each value has a center, a `slack` and a `sigma`. `u` is 2^-24, float32's unit roundoff, and an ulp
is at most 2u. Each allowance has its reason beside its code:

- value.py: `+`, `-`, `*`, `/`, and roundings to 16 bits
- selection.py and movement.py: comparing, choosing and moving, which add no error
- functions.py: exp, sqrt, tanh and the like, and the exponentials of a softmax
- dot.py: the dot product of linear, convolution, matmul, attention and the recurrences
- sums.py: plain sums, the mean and the variance
- leaning.py: sums whose errors don't average out
- dynamic.py, static.py and codes.py: dynamic and static quantization, and the quantize ops
- accumulator.py and drift.py: declared accumulators, bit for bit and in any order
- ../reference/sampling.py: chains of layers. With weights of a usual size, a GRU's margin stops
  growing after some ten steps, under 2.4e-4 in the catalog. Large weights amplify its errors.

Some honest choices move an f16 or bf16 result too far for one bound to cover them. Each combination
of these has its own bound (see ../reference/choices.py):

- After each node, and in decoded weights: rounded to the dtype, or not.
- Dynamic scales, and x / scale: any of the `WAYS` in dynamic.py.
- An operand that is a number: in the dtype, or in float32.
- Norms: the normalized value rounded before the weight, and the product before the bias, or not.
- Softmax: exponentials rounded before they are summed, after, or not. PyTorch rounds only some rows
  of an inner axis.
- Ops whose 16-bit kernel in PyTorch rounds on the way, such as rsqrt, RoPE or a transposed
  convolution: those roundings, or none; in RoPE, each product by itself.
- In any dtype, NaN where an op's meaning leaves it open: kept, or avoided.
"""
