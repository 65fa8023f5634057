import numpy as np
from numpy import float32

from tests.support.bugs.building import Fixed, call
from tests.support.bugs.openvino_and_mlx import CASES as OTHERS


def greatest(*values):
    return call(
        "aten.max_pool2d_with_indices.default",
        (float32, [1, 1, 1, 1]),
        (np.int64, [1, 1, 1, 1]),
        self=float32([[[values]]]),
        kernel_size=[1, len(values)],
        stride=[1, 1],
        padding=[0, 0],
        dilation=[1, 1],
        ceil_mode=False,
    )


CASES = {
    "ggml/transposed-batch": call(
        "aten.convolution.default",
        (float32, [2, 1, 1, 1]),
        input=np.ones((2, 1, 1, 1), float32),
        weight=Fixed(np.ones((1, 1, 1, 1), float32)),
        bias=None,
        stride=[1, 1],
        padding=[0, 0],
        dilation=[1, 1],
        transposed=True,
        output_padding=[0, 0],
        groups=1,
    ),
    "ggml/greatest": greatest(-np.inf),
    "ggml/pool-nan": greatest(5, np.nan, 1),
    "ggml/empty-row": OTHERS["openvino/empty-row"],
    "ggml/expm1": call("aten.expm1.default", (float32, [1]), self=float32([1e-8])),
}
