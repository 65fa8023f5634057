"""Most of these need four elements, as fewer are left to the C library."""

import numpy as np
from numpy import float32, int8

from opgauge.package.dtypes import BF16
from tests.support.bugs.building import Fixed, call, per_tensor


def of_four(op, x, **others):
    return call(op, (float32, [4]), self=np.full(4, x, float32), **others)


GROUPED = call(
    "aten.convolution.default",
    (BF16, [1, 4, 1, 1]),
    input=np.ones((1, 2, 1, 1), BF16),
    weight=Fixed(np.arange(1, 5).astype(BF16).reshape(4, 1, 1, 1)),
    bias=None,
    stride=[1, 1],
    padding=[0, 0],
    dilation=[1, 1],
    transposed=False,
    output_padding=[0, 0],
    groups=2,
)
CASES = {
    # Only the first channel, as the second is memory that nothing wrote.
    "ncnn/bf16-groups": call("aten.select.int", (BF16, [1, 1, 1]), self=GROUPED, dim=1, index=0),
    "ncnn/log-of-zero": of_four("aten.log.default", 0),
    "ncnn/rsqrt-of-zero": of_four("aten.rsqrt.default", 0),
    "ncnn/zero-divisor": of_four("aten.div.Tensor", 1, other=np.zeros(4, float32)),
    "ncnn/exp-ceiling": of_four("aten.exp.default", 88.5),
    "ncnn/negative-base": of_four("aten.pow.Tensor_Scalar", -2, exponent=3),
    "ncnn/log1p": of_four("aten.log1p.default", 1.02e-4),
    "ncnn/quantize-wraps": per_tensor("quantize", float32([3e9]), 1.0, 0, (int8, [1]), (-127, 127)),
    "ncnn/greatest": call(
        "aten.amax.default", (float32, [1]), self=float32([-np.inf]), dim=[0], keepdim=True
    ),
}
