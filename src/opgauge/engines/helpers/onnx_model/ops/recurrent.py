"""GRU and LSTM, through ONNX's own: one node for each layer."""

from functools import partial

import numpy as np

from opgauge.engines.helpers.onnx_model.translator import Translator
from opgauge.errors import Unsupported
from opgauge.package import Node, Ref

# torch's gates, in ONNX's order. Of a GRU they are reset, update and new, and of an LSTM input,
# forget, cell and output.
_GATES = {"GRU": (1, 0, 2), "LSTM": (0, 3, 1, 2)}


def _stacked(t: Translator, kind: str, directions: list[list[Ref]], *positions: int) -> str:
    """The parameters at `positions` in each direction's list, end to end."""
    order, rows = _GATES[kind], []
    for parameters in directions:
        split = [
            t.several(len(order), "Split", parameters[i], num_outputs=len(order)) for i in positions
        ]
        joined = t.op("Concat", *(gates[i] for gates in split for i in order), axis=0)
        rows.append(t.op("Unsqueeze", joined, np.array([0])))
    return t.op("Concat", *rows, axis=0)


def _recurrent(kind: str, t: Translator, node: Node) -> list[str]:
    args, layers = node.args, node.args["num_layers"]
    ways, each = 1 + args["bidirectional"], 4 if args["has_biases"] else 2
    if len(args["params"]) != layers * ways * each or (args["train"] and args["dropout"]):
        raise Unsupported(f"ONNX's {kind} has no projection and no dropout")
    groups = [args["params"][i : i + each] for i in range(0, len(args["params"]), each)]
    states = args["hx"] if kind == "LSTM" else [args["hx"]]
    starts = [t.several(layers, "Split", state, num_outputs=layers) for state in states]
    order = [1, 0, 2] if args["batch_first"] else [0, 1, 2]  # ONNX Runtime takes the sequence first
    attributes = {
        "hidden_size": t.shape(args["params"][1].name)[1],
        "direction": "bidirectional" if args["bidirectional"] else "forward",
        **({"linear_before_reset": 1} if kind == "GRU" else {}),
    }
    x, ends = t.op("Transpose", args["input"], perm=order), []
    for layer, start in enumerate(zip(*starts, strict=True)):
        own = groups[layer * ways :][:ways]
        weights = _stacked(t, kind, own, 0), _stacked(t, kind, own, 1)
        bias = _stacked(t, kind, own, 2, 3) if args["has_biases"] else ""
        y, *end = t.several(1 + len(states), kind, x, *weights, bias, "", *start, **attributes)
        x = t.op("Reshape", t.op("Transpose", y, perm=[0, 2, 1, 3]), np.array([0, 0, -1]))
        ends.append(end)
    finals = [t.op("Concat", *parts, axis=0) for parts in zip(*ends, strict=True)]
    return [t.op("Transpose", x, perm=order), *finals]


TRANSLATIONS = [(f"aten.{kind.lower()}.input", partial(_recurrent, kind)) for kind in _GATES]
