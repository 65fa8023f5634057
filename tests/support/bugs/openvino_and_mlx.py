import numpy as np
from numpy import float32, int8

from opgauge.package.dtypes import BF16
from tests.support.bugs.building import Fixed, call, int8_weight, per_tensor


def on_grid(x, size, scale=1.0):
    shape = size if isinstance(size, list) else [size]
    codes = per_tensor("quantize", x, scale, -100, (int8, shape))
    return per_tensor("dequantize", codes, scale, -100, (float32, shape))


def add(x, y):
    return call("aten.add.Tensor", (BF16, [1]), self=x, other=y)


THREES = np.full((1, 2), 3, BF16)
EXP = call("aten.exp.default", (float32, [1]), self=float32([88.5]))
WEIGHT = call(
    "quantized_decomposed.dequantize_per_channel.default",
    (float32, [2, 2]),
    input=Fixed(int8([[0, 1], [2, 3]])),
    scales=Fixed(float32([2, 3])),
    zero_points=Fixed(np.int64([0, 0])),
    axis=0,
    quant_min=-127,
    quant_max=127,
    dtype=np.dtype(int8),
)
VECTOR = on_grid(float32([1, 1]), 2, 0.5)
CODES = on_grid(float32([0, 5]), 2)

PIXEL = [1, 1, 1, 1]
WINDOW = {"kernel_size": [3, 3], "stride": [1, 1], "padding": [1, 1], "ceil_mode": False}
AVERAGE = call(
    "aten.avg_pool2d.default",
    (float32, PIXEL),
    self=on_grid(np.full(PIXEL, 9, float32), PIXEL),
    **WINDOW,
    count_include_pad=True,
    divisor_override=None,
)

CASES = {
    "openvino/int8-pool-padding": on_grid(AVERAGE, PIXEL),
    "mlx/exp-overflow": EXP,
    "mlx/empty-sum": call(
        "aten.linear.default",
        (float32, [1, 1, 1]),
        input=np.ones((1, 1, 0), float32),
        weight=Fixed(np.ones((1, 0), float32)),
        bias=Fixed(float32([3])),
    ),
    "openvino/exp-overflow": EXP,
    "openvino/empty-gather": call(
        "aten.embedding.default",
        (float32, [0, 1]),
        weight=Fixed(float32([[1]])),
        indices=np.zeros(0, np.int64),
    ),
    "openvino/bf16-rounding": add(
        np.zeros(1, BF16), add(Fixed(np.array([1], BF16)), Fixed(np.array([0.007], BF16)))
    ),
    "openvino/odd-k": call(
        "aten.linear.default",
        (BF16, [5, 2]),
        input=np.ones((5, 17), BF16),
        weight=int8_weight([np.arange(17) % 5 + 1] * 2, np.ones(2, BF16)),
        bias=None,
    ),
    "openvino/fused-sqrt": call(
        "aten.sqrt.default",
        (BF16, [1, 1]),
        self=call("aten.mean.dim", (BF16, [1, 1]), self=THREES, dim=[1], keepdim=True, dtype=None),
    ),
    "openvino/int8-clamp": on_grid(
        call("aten.clamp.default", (float32, [2]), self=CODES, min=0.6, max=2.6), 2
    ),
    "openvino/int8-vector": on_grid(
        call("aten.linear.default", (float32, [2]), input=VECTOR, weight=WEIGHT, bias=None), 2, 2.0
    ),
    "openvino/pool-divisor": call(
        "aten.avg_pool2d.default",
        (float32, [1, 1, 2]),
        self=float32([[[1, 1]]]),
        kernel_size=[1, 3],
        stride=[1, 2],
        padding=[0, 1],
        ceil_mode=True,
        count_include_pad=True,
        divisor_override=None,
    ),
    "openvino/empty-row": call(
        "aten.scaled_dot_product_attention.default",
        (float32, [1, 1, 1, 1]),
        **dict.fromkeys(("query", "key", "value"), np.ones((1, 1, 1, 1), float32)),
        attn_mask=np.zeros((1, 1), bool),
        dropout_p=0.0,
        is_causal=False,
        scale=None,
        enable_gqa=False,
    ),
    "openvino/huge-scale": per_tensor("dequantize", int8([100]), 1e37, 100, (float32, [1])),
    "openvino/greatest": call(
        "aten.amax.default", (float32, [1]), self=float32([-np.inf] * 2), dim=[0], keepdim=True
    ),
}
