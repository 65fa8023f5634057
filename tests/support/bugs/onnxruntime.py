import numpy as np

from tests.support.bugs.building import Fixed, call, per_tensor

ROW = [1, 1, 1, 3]
AVERAGE = call(
    "aten.avg_pool2d.default",
    (np.float32, [1, 1, 1, 2]),
    self=per_tensor("dequantize", np.full(ROW, 8, np.int8), 1.0, 0, (np.float32, ROW)),
    kernel_size=[1, 2],
    stride=[1, 2],
    padding=[0, 0],
    ceil_mode=True,
    count_include_pad=True,
    divisor_override=None,
)

NO_CODES = per_tensor("dequantize", np.zeros(0, np.int8), 1.0, 0, (np.float32, [0]))
PRODUCT = call("aten.mul.Tensor", (np.float32, [0]), self=NO_CODES, other=NO_CODES)

PADDED_PAST_ITS_STRIDE = call(
    "aten.convolution.default",
    (np.float32, [1, 1, 1, 2]),
    input=np.ones((1, 1, 1, 1), np.float32),
    weight=Fixed(np.ones((1, 1, 1, 1), np.float32)),
    bias=None,
    stride=[1, 1],
    padding=[0, 0],
    dilation=[1, 2],
    transposed=True,
    output_padding=[0, 1],
    groups=1,
)

CASES = {
    "onnxruntime/empty-mul": per_tensor("quantize", PRODUCT, 1.0, 0, (np.int8, [0])),
    "onnxruntime/output-padding": PADDED_PAST_ITS_STRIDE,
    "onnxruntime/int8-pool-divisor": per_tensor(
        "quantize", AVERAGE, 1.0, 0, (np.int8, [1, 1, 1, 2])
    ),
    "onnxruntime/max-pool": call(
        "aten.max_pool2d_with_indices.default",
        (np.float32, [1, 1, 1, 1]),
        (np.int64, [1, 1, 1, 1]),
        self=np.full((1, 1, 1, 1), -np.inf, np.float32),
        kernel_size=[1, 3],
        stride=[1, 1],
        padding=[0, 1],
        dilation=[1, 1],
        ceil_mode=False,
    ),
}
