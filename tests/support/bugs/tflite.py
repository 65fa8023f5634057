import numpy as np
from numpy import float16, float32, int8, int16, int32

from tests.support.bugs.building import Fixed, call, int8_weight, of, per_tensor


def on_codes(op, scale=1.0, zero_point=0, **operands):
    """An int8 op whose operands have the scale 1. It gives its codes."""
    shape = [len(operands["self"])]
    args = {
        k: per_tensor("dequantize", int8(v), 1.0, 0, (float32, shape)) for k, v in operands.items()
    }
    return per_tensor(
        "quantize", call(op, (float32, shape), **args), scale, zero_point, (int8, shape)
    )


def long_int16_sum(terms):
    x = per_tensor("dequantize", np.full((1, terms), 32767, int16), 1.0, 0, (float32, [1, terms]))
    weight = call(
        "quantized_decomposed.dequantize_per_channel.default",
        (float32, [1, terms]),
        input=Fixed(np.full((1, terms), 127, int8)),
        scales=Fixed(float32([1])),
        zero_points=Fixed(np.int64([0])),
        axis=0,
        quant_min=-127,
        quant_max=127,
        dtype=np.dtype(int8),
    )
    y = call("aten.linear.default", (float32, [1, 1]), input=x, weight=weight, bias=None)
    return per_tensor("quantize", y, 2.0**17, 0, (int16, [1, 1]))


FLAT = per_tensor("dequantize", np.zeros(600, int8), 1.0, 0, (float32, [600]))
FLAT_SOFTMAX = call("aten._softmax.default", (float32, [600]), self=FLAT, dim=0)

ZERO = per_tensor("dequantize", int8([0]), 8.0, 0, (float32, [1]))
TINY = per_tensor("dequantize", int8([-5, 5]), 1e-9, 0, (float32, [2]))
RELU6 = call("aten.hardtanh.default", (float32, [2]), self=TINY, min_val=0, max_val=6)
TOPS = per_tensor("dequantize", np.full(65539, 32767, int16), 1.0, 0, (float32, [65539]))
MEAN = call("aten.mean.dim", (float32, [1]), self=TOPS, dim=[0], keepdim=True)

CASES = {
    "tflite-micro/coarse-tanh": per_tensor(
        "quantize", call("aten.tanh.default", (float32, [1]), self=ZERO), 1 / 128, 0, (int8, [1])
    ),
    "tflite-micro/fine-relu6": per_tensor("quantize", RELU6, 1e-9, 0, (int8, [2])),
    "tflite-micro/int16-mean": per_tensor("quantize", MEAN, 1.0, 0, (int16, [1])),
    "litert/int16-sum": long_int16_sum(517),
    "tflite-micro/long-softmax": call(
        "aten.amax.default",
        (int8, [1]),
        self=per_tensor("quantize", FLAT_SOFTMAX, 1 / 256, -128, (int8, [600])),
        dim=[0],
        keepdim=True,
    ),
    "litert/int8-div": on_codes("aten.div.Tensor", self=[-1, 1, 0], other=[100, 100, -100]),
    "litert/int8-sqrt": on_codes("aten.sqrt.default", self=[3, 8, 15]),
    "litert/int8-rsqrt": on_codes("aten.rsqrt.default", 5000.0, self=[1]),
    "litert/int8-mul": on_codes("aten.mul.Tensor", 1 / 256, 3, self=[100] * 16, other=[2] * 16),
    "litert/quantize-wraps": per_tensor("quantize", float32([3e9]), 1.0, 0, (int16, [1])),
    "litert/small-scale": per_tensor("quantize", float16([1e-4]), 1e-5, 0, (int8, [1])),
    "litert/rsqrt-of-zero": of("aten.rsqrt.default", float32([0])),
    "litert/exp-overflow": of("aten.exp.default", float32([88.5])),
    "litert/huge-sigmoid": of("aten.sigmoid.default", float32([1e30])),
    "litert/f16-exp-floor": of("aten.exp.default", float16([-100])),
    "litert/f16-gelu": of("aten.gelu.default", float16([-1000]), approximate="tanh"),
    "tflite-micro/first-scale": call(
        "aten.embedding.default",
        (float32, [2, 1]),
        weight=int8_weight([[1], [1]], float32([1, 16])),
        indices=int32([0, 1]),
    ),
    "tflite-micro/int8-div": on_codes("aten.div.Tensor", self=[-1, 1, 0], other=[100, 100, -100]),
    "tflite-micro/quantize-wraps": per_tensor("quantize", float32([3e9]), 1.0, 0, (int8, [1])),
    "tflite-micro/infinities": of("aten.div.Tensor", float32([1]), other=float32([0])),
    "tflite-micro/greatest": call(
        "aten.amax.default", (float32, [1]), self=float32([-np.inf]), dim=[0], keepdim=True
    ),
}
