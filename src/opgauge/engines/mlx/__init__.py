"""The MLX adapter. MLX is eager, so `layers` and `tensor_ops` have one function for each op.

- Quantized weights go to `quantized_matmul` or `dequantize`, with an offset of -8 or -128 scales. A
  channel's scale is repeated for groups of 32, 64 or 128, so K must be a multiple of 32.
- `int4_mlx_g64` goes there with its stored planes, and `mxfp4`, `mxfp8` and `nvfp4` in the mode of
  that name. NVFP4's tensor scale is applied afterwards, in float32.
- Zero points, and GGUF's Q4_0, Q4_1 and Q8_0, become offsets. One that a 16-bit dtype can't hold is
  declined.
- A bias is fused by `addmm` in a float linear, and otherwise added afterwards, as `mlx.nn` does.
- Norms, attention and RoPE are those of `mx.fast`. Its causal mask is used only for as many queries
  as keys, where it is PyTorch's.
- The GRU and pooling are those of `mlx.nn`, without two directions, ceil mode, dilation or a
  divisor.
"""

from opgauge.engines.mlx.engine import MlxEngine

__all__ = ["MlxEngine"]
