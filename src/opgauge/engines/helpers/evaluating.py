"""Running a program through a table of functions, one for each op. The rest is declined.

The values can be anything: arrays for an eager engine, or the nodes of a graph being built.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opgauge.engines.helpers.operations import Operation, Program
from opgauge.engines.helpers.tensors import Tensor
from opgauge.errors import Unsupported

Table = Mapping[str, Callable[..., Any]]

# A function need not name these: they concern training or storage, or follow from `op.output`.
_IMMATERIAL = frozenset(
    "dtype out_dtype output_dtype layout device pin_memory non_blocking memory_format implicit "  # noqa: SIM905
    "momentum cudnn_enable cudnn_enabled sparse sparse_grad scale_grad_by_freq padding_idx".split()
)
# Nor these, while they have the value that does nothing.
_NEUTRAL = {"alpha": 1, "beta": 1, "dropout_p": 0, "dropout": 0, "approximate": "none"}
_OF_ANOTHER_DTYPE = ("attn_mask", "index", "indices", "inv_freq", "position_ids")


def evaluator(
    program: Program,
    table: Table,
    *,
    constant: Callable[[Any], Any] = lambda array: array,
    result: Callable[[Any, Tensor], Any] = lambda value, tensor: value,
) -> Callable[..., list[Any]]:
    """A function from the program's inputs to its results.

    Each function of `table` gets the arguments that it names, and the `Operation` if it names
    `op`. It returns a value, or a tuple with one for each output. An op that is not in the table
    is declined here, and so is one with an argument in use that its function does not name.
    So a function may name an argument and never read it, as when `op` says the same.

    `constant` converts each constant array, once. `result` sees each value that is computed,
    with the `Tensor` that it should be, and may convert it.
    """
    steps = []
    for op in program.operations:
        if op.name not in table:
            raise Unsupported(f"the op {op.name}")
        arguments = _arguments(op, table[op.name])
        steps.append((op, _replaced(arguments, np.ndarray, constant)))

    def run(*inputs: Any) -> list[Any]:
        values = dict(zip((tensor.name for tensor in program.inputs), inputs, strict=True))
        for op, arguments in steps:
            given = table[op.name](**_replaced(arguments, Tensor, lambda t: values[t.name]))
            several: Sequence[Any] = given if isinstance(given, tuple | list) else [given]
            if len(several) < len(op.outputs):
                raise Unsupported(f"the further outputs of {op.name}")
            for tensor, value in zip(op.outputs, several, strict=False):
                values[tensor.name] = result(value, tensor)
        return [values[tensor.name] for tensor in program.results]

    return run


def require_one_dtype(op: Operation) -> None:
    """Declines an op that promotes or converts its operands on the side, as PyTorch's may."""
    if op.name.startswith(("quantize", "dequantize", "choose_qparams", "to_copy")):
        return
    for key, value in op.args.items():
        for item in value if isinstance(value, list) else [value]:
            is_tensor = isinstance(item, Tensor | np.ndarray)
            if is_tensor and key not in _OF_ANOTHER_DTYPE and item.dtype != op.output.dtype:
                raise Unsupported(f"{op.name} of several dtypes")


def _arguments(op: Operation, function: Callable[..., Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters.values()
    named = {p.name: p for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}
    takes_all = any(p.kind is p.VAR_KEYWORD for p in parameters)
    arguments: dict[str, Any] = {"op": op} if "op" in named else {}
    for key, value in op.args.items():
        if takes_all or key in named:
            arguments[key] = value
        elif _in_use(key, value):
            raise Unsupported(f"{op.name} with the argument {key!r}")
    for name, parameter in named.items():
        if name not in arguments and parameter.default is parameter.empty:
            raise Unsupported(f"{op.name} without the argument {name!r}")
    return arguments


def _in_use(key: str, value: Any) -> bool:
    if value is None or value is False or key in _IMMATERIAL:
        return False
    return not isinstance(value, int | float | str) or _NEUTRAL.get(key) != value


def _replaced(
    arguments: Mapping[str, Any], kind: type, convert: Callable[[Any], Any]
) -> dict[str, Any]:
    def replaced(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(replaced, value))
        return convert(value) if isinstance(value, kind) else value

    return {key: replaced(value) for key, value in arguments.items()}
