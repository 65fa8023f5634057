import numpy as np

from tests.support.bugs.building import call

CASES = {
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
