"""The ggml adapter. Each op is one small graph, which `layers` or `tensor_ops` builds and runs.

- A linear is `mul_mat` and `add`, and an embedding is `get_rows`. GGUF, `w16a32` and float weights
  go in as they are stored. With `repack`, a linear's go into the `CPU_REPACK` or `AMX` buffer where
  that takes them.
- `mxfp4` and `nvfp4` are the same numbers in ggml's blocks. NVFP4 needs K to be a multiple of 64,
  and its tensor scale is a `scale` afterwards.
- f16 and bf16 activations get a `cast` to float32 and back. Pointwise ops, RoPE and pooling take
  f16 as it is, and keys and values keep their dtype.
- Attention is two `mul_mat` and `soft_max_ext`. With `flash_attention` it is `flash_attn_ext`, and
  a mask that f16 can't hold is declined.
- RoPE is `rope_ext` with a base of 1, and the frequencies' reciprocals as its factors.
- Convolutions are `conv_2d_direct`, `conv_2d_dw_direct`, and `conv_transpose_2d_p0`, which has one
  stride and no padding.
- Softmax, sums and means go along rows. NumPy moves other axes there, and does the views.

It declines empty tensors, more than four axes, other groups of a convolution, `amax`, `rsqrt`,
`log2`, `log10`, `log1p`, pooling with ceil mode or dilation, and whatever the device lacks.
"""
