"""A linear layer, in any scheme."""

import math

from opgauge.numerics.quantizer import Quantizer
from opgauge.numerics.value import Value
from opgauge.reference import layer
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.weights import Weight


@formula("aten.linear")
def linear(
    m: Maths,
    x: Value,
    weight: Weight,
    bias: Value | None = None,
    quantizer: Quantizer | None = None,  # of the activations; see patterns.py
) -> Value:
    if len(weight.shape) == 1:
        y = m.dot(x[..., None, :], weight.channels(m).value.reshape((1, -1)), bias)
        return y[..., 0, 0]
    (n, k), x = weight.shape, m.setting("layer input", x)
    m.report_sizes(math.prod(x.shape[:-1]), n, k)
    rows = m.remember("rows", x, lambda: layer.activations(m, x, quantizer, weight))

    def some_channels(m: Maths) -> Value:
        chosen = m.scope.window.indices.get(-1)
        w = m.remember("weights", weight.source, lambda: weight.channels(m, chosen))
        y = m.dot(rows, w, layer.bias_of(m, bias, chosen, x, weight, w))
        return layer.as_accumulators(y[0] if x.ndim == 1 else y, x, weight, chosen, -1)

    return m.in_bands(-1, n, k // 2, some_channels)


@formula("aten.bilinear")
def bilinear(m: Maths, input1: Value, input2: Value, weight: Value, bias: Value | None) -> Value:
    n, first, second = weight.shape
    halfway = m.dot(input1.with_rank(2), weight.moveaxis(-2, -1).reshape((n * second, first)))
    halfway = m.may_round("first product", halfway).reshape((*input1.shape[:-1], n, second))
    y = m.may_round("second product", m.dot(halfway, input2[..., None, :])[..., 0])
    return y if bias is None else y + bias
