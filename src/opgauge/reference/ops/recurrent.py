"""The GRU and the LSTM: stacked or not, one way in time or both."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from opgauge.errors import Unsupported
from opgauge.numerics.dot import Weights
from opgauge.numerics.movement import joined
from opgauge.numerics.value import Value, all_slack
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.weights import Weight


class Layer(NamedTuple):
    """Each has its gates one after another along its rows."""

    input_weights: Weights
    hidden_weights: Weights
    input_bias: Value | None
    hidden_bias: Value | None
    projection: Weights | None = None


# Takes the input's part of the gates and the states, and gives the next states.
Cell = Callable[[Maths, Layer, Value, list[Value]], list[Value]]
_FROM_INPUT, _FROM_STATE = (("activations", "weights", f"{b} bias") for b in ("input", "hidden"))


def _gates(x: Value, count: int) -> list[Value]:
    size = x.shape[-1] // count
    return [x[..., gate * size : (gate + 1) * size] for gate in range(count)]


def _gru_cell(m: Maths, layer: Layer, from_input: Value, states: list[Value]) -> list[Value]:
    [h], kept = states, m.loosely_rounded  # in 16 bits, PyTorch rounds every step

    def from_state(state: Value) -> list[Value]:
        return _gates(kept(m.dot(state, layer.hidden_weights, layer.hidden_bias, _FROM_STATE)), 3)

    (x_reset, x_update, x_new), (h_reset, h_update, h_new) = _gates(from_input, 3), from_state(h)
    reset = kept(m.apply("sigmoid", kept(x_reset + h_reset)))
    update = kept(m.apply("sigmoid", kept(x_update + h_update)))
    gated = from_state(reset * h)[2] if m.setting("reset first", False) else kept(reset * h_new)
    new = kept(m.apply("tanh", kept(x_new + gated)))
    return [m.blend(new, h, update)]


def _lstm_cell(m: Maths, layer: Layer, from_input: Value, states: list[Value]) -> list[Value]:
    (h, c), kept = states, m.loosely_rounded
    from_state = kept(m.dot(h, layer.hidden_weights, layer.hidden_bias, _FROM_STATE))
    gates = zip(
        ("sigmoid", "sigmoid", "tanh", "sigmoid"),
        _gates(kept(from_input + from_state), 4),
        strict=True,
    )
    enter, forget, new, leave = (kept(m.apply(name, gate)) for name, gate in gates)
    c = kept(kept(forget * c) + kept(enter * new))
    h = leave * kept(m.apply("tanh", c))
    return [h if layer.projection is None else m.dot(kept(h), layer.projection), c]


def _layers(m: Maths, params: list[Weight], count: int, has_biases: bool) -> list[Layer]:
    layers, each = [], len(params) // count
    for first in range(0, len(params), each):
        own = params[first : first + each]
        w_i, w_h, *projection = (weight.channels(m) for weight in own if len(weight.shape) == 2)
        biases = [
            weight.data
            for weight in own
            if isinstance(weight.data, Value) and len(weight.shape) == 1
        ]
        if len(biases) != 2 * has_biases:
            raise Unsupported("a recurrent layer whose parameters don't fit")
        # PyTorch may add the two in the dtype first.
        b_i, b_h = [m.loosely_rounded(m.loosely_rounded(b)) for b in biases] or (None, None)
        layers.append(Layer(w_i, w_h, b_i, b_h, *projection))
    return layers


def _run(
    m: Maths, cell: Cell, layers: list[Layer], x: Value, first: list[Value], ways: int
) -> list[Value]:
    """`x` is [time, batch, features]. Gives the last layer's outputs, and the final states."""
    finals = []
    for depth in range(0, len(layers), ways):
        sequences = []
        for backward, layer in enumerate(layers[depth : depth + ways]):
            from_input = m.dot(x, layer.input_weights, layer.input_bias, _FROM_INPUT)
            from_input, outputs = m.loosely_rounded(from_input), {}
            latest = states = [state[depth + backward] for state in first]
            for time in sorted(range(x.shape[0]), reverse=bool(backward)):
                latest = cell(m, layer, from_input[time], states)
                outputs[time] = latest[0][None]
                states = [m.carried(m.loosely_rounded(state)) for state in latest]
            sequences.append(joined([outputs[time] for time in sorted(outputs)], -3))
            finals.append([state[None] for state in latest])
        result = joined(sequences, -1)
        x = m.carried(m.loosely_rounded(result))
    results = [result, *(joined(states, -3) for states in zip(*finals, strict=True))]
    return [all_slack(y) for y in results]  # steps and units share their errors


def _recurrent(
    cell: Cell,
    m: Maths,
    x: Value,
    hx: Value | list[Value],
    params: list[Weight],
    has_biases: bool,
    num_layers: int,
    dropout: float,
    train: bool,
    bidirectional: bool,
    batch_first: bool,
) -> list[Value]:
    if train and dropout:
        raise Unsupported("a recurrent layer with dropout")
    ways = 1 + bidirectional
    layers = _layers(m, params, num_layers * ways, has_biases)
    if cell is _gru_cell:
        layers = [m.setting("gru layer", layer) for layer in layers]
    x = m.setting("layer input", x)
    x = x.moveaxis(-3, -2) if batch_first else x
    y, *finals = _run(m, cell, layers, x, hx if isinstance(hx, list) else [hx], ways)
    return [m.setting("sequence", y.moveaxis(-3, -2) if batch_first else y), *finals]


formula("aten.gru")(partial(_recurrent, _gru_cell))
formula("aten.lstm")(partial(_recurrent, _lstm_cell))
