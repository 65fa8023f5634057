"""Another framework's GRU, and its biases at the wrong scale."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import permutations
from operator import itemgetter
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import replacing, setting, times
from opgauge.numerics.dot import Weights
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.ops.recurrent import Layer
from opgauge.reference.sites import Edit, Site

_LAYER = "gru layer"
_GATES, _ONNX = ("reset", "update", "new"), ("update", "reset", "new")
_WEIGHTS, _BIASES = ("input_weights", "hidden_weights"), ("input_bias", "hidden_bias")
_BIAS_NAMES = {
    "the input bias": _BIASES[:1],
    "the hidden bias": _BIASES[1:],
    "both biases": _BIASES,
}


def _of_each(text: str, names: Sequence[str], change: Callable[[Any, Layer], Any]) -> Edit:
    """`change` takes one of the named parameters, and the layer."""

    def edit(layer: Layer, site: Site) -> Layer:
        parts = {name: part for name in names if (part := getattr(layer, name)) is not None}
        return layer._replace(**{name: change(part, layer) for name, part in parts.items()})

    return Edit(text, _LAYER, edit)


def _by_gate(array: Array) -> Array:
    return array.reshape(len(array), 3, -1, *array.shape[2:])


def _reordered(order: Sequence[str], where: str, names: Sequence[str]) -> Edit:
    blocks = [order.index(gate) for gate in _GATES]
    text = f"takes the gates{where} to be in the order {', '.join(order)}"
    return _of_each(
        text, names, lambda part, _: part.map(lambda a: _by_gate(a)[:, blocks].reshape(a.shape))
    )


def _update_negated(part: Weights | Value, layer: Layer) -> Weights | Value:
    value = part.value if isinstance(part, Weights) else part
    signs = np.repeat([1, -1, 1], value.shape[0] // 3).reshape(-1, *[1] * (value.ndim - 1))
    return Weights(times(value, signs)) if isinstance(part, Weights) else times(value, signs)


@cause(
    "gru-gate-order",
    "fault",
    "Takes a GRU's gates in another order, or turns the update gate around.",
    "The rows of every weight and bias are reset, update, new; ONNX and Keras start with update. "
    "z keeps the old state.",
)
def gate_order(clues: Clues) -> Iterator[Edit]:
    everything = (*_WEIGHTS, *_BIASES)
    yield from (_reordered(order, "", everything) for order in list(permutations(_GATES))[1:])
    yield _reordered(_ONNX, " of the weights, but not the biases,", _WEIGHTS)
    parts: dict[str, Sequence[str]] = dict(_BIAS_NAMES)
    for side, weights, bias in zip(("input", "hidden"), _WEIGHTS, _BIASES, strict=True):
        parts |= {f"the {side} weights": [weights], f"the {side} weights and bias": [weights, bias]}
    for name, part in parts.items():
        yield _reordered(_ONNX, f" of {name}", part)
    yield _of_each("keeps 1 - z of the old state, where z belongs", everything, _update_negated)


def _one_bias(into: str, layer: Layer, site: Site) -> Layer:
    if layer.input_bias is None or layer.hidden_bias is None:
        return layer
    total = layer.input_bias + layer.hidden_bias
    return layer._replace(**{name: total if name == into else times(total, 0) for name in _BIASES})  # type: ignore[arg-type]


@cause(
    "gru-reset-placement",
    "fault",
    "Applies a GRU's reset gate before the hidden matmul, or not to the hidden bias.",
    "Use W_i x + b_i + r * (W_h h + b_h): linear_before_reset=1 in ONNX, reset_after in Keras.",
)
def reset_placement(clues: Clues) -> Iterator[Edit]:
    yield setting("applies the reset gate to the state, before the matmul", "reset first", True)
    yield Edit(
        "adds the hidden bias outside the reset gate", _LAYER, partial(_one_bias, "input_bias")
    )
    yield Edit(
        "adds the input bias inside the reset gate", _LAYER, partial(_one_bias, "hidden_bias")
    )


def _scale_of(weights: Weights) -> Any:
    return np.nan if weights.scales is None else weights.scales.flat[0]


def _decoded_with(scale: Callable[[Value, Layer], Any], bias: Value, layer: Layer) -> Value:
    return bias if bias.grid is None else times(bias, scale(bias, layer) / bias.grid.scale)


def _scaled(name: str, factor: float) -> Edit:
    text = f"multiplies {name} by {factor:g}"
    return _of_each(text, _BIAS_NAMES[name], lambda bias, layer: times(bias, factor))


def _when_decoded(clues: Clues) -> Iterator[Edit]:
    scales: dict[str, Callable[[Value, Layer], Any]] = {
        "the scale of the input weights": lambda bias, layer: _scale_of(layer.input_weights),
        "the scale of the hidden weights": lambda bias, layer: _scale_of(layer.hidden_weights),
        "a scale of 1": lambda bias, layer: 1.0,
    }
    for name, names in _BIAS_NAMES.items():
        for text, scale in scales.items():
            yield _of_each(f"decodes {name} with {text}", names, partial(_decoded_with, scale))
    own: dict[str, Callable[[Value, Layer], Any]] = {
        "of its weights": lambda bias, layer: _scale_of(
            layer.input_weights if bias is layer.input_bias else layer.hidden_weights
        ),
        "that it would have alone": lambda bias, layer: np.abs(bias.center).max() / 127,
    }
    for text, scale in own.items():
        text = f"decodes each bias with the scale {text}"
        yield _of_each(text, _BIASES, partial(_decoded_with, scale))
    for name in _BIAS_NAMES if clues.sites("input bias") else ():
        factors = clues.tuned(partial(_scaled, name), 1.0, 1.0625)
        # A bias that is dropped, or both doubled, is the cause `bias`.
        named = (2, -1) if name == "both biases" else ()
        yield from (_scaled(name, f) for f in factors if abs(f) > 1e-4 and f not in named)


def _when_quantized() -> Iterator[Edit]:
    def rule(text: str, **fields: Any) -> Edit:
        return replacing(text, "scale rule", lambda site: site["tensors"] == 2, **fields)

    separate = "gives each bias a scale of its own, and returns"
    yield rule(f"{separate} the larger", shared=False)
    for number, name in enumerate(("input", "hidden")):
        yield rule(f"{separate} the {name} bias's", shared=False, choose=itemgetter(number))
        yield rule(
            f"takes the scale of both from the {name} bias's range", choose=itemgetter(number)
        )


@cause(
    "gru-bias-scale",
    "fault",
    "Quantizes or decodes a GRU's bias with a scale other than the one that both share.",
    "Take one scale from the largest magnitude in both biases, and use it for both.",
)
def bias_scale(clues: Clues) -> Iterator[Edit]:
    yield from _when_decoded(clues)
    yield from _when_quantized()
