"""Numbers and tensors as C source. Nothing but numbers ever passes through here."""

import math
import operator
import textwrap
from typing import Any

import numpy as np
import torch

from opgauge.package.dtypes import Array

C_TYPES = {
    torch.float32: "float",
    torch.int8: "int8_t",
    torch.int16: "int16_t",
    torch.int32: "int32_t",
}

# A compiler reads a megabyte of string literals many times faster than a list of numbers.
_LONG_LIST = 4096
_ROW = 64
_ESCAPES = np.array([b"\\%03o" % byte for byte in range(256)])


class Code(str):
    """Text that the emitter made itself, such as the name of a constant."""


def literal(value: Any) -> str:
    """A number, a pointer that is None, or a nested list of them as an initializer."""
    if isinstance(value, Code):
        return value
    if value is None:
        return "NULL"
    if isinstance(value, list | tuple):
        return "{" + ", ".join(map(literal, value)) + "}"
    if not isinstance(value, float):
        return str(int(operator.index(value)))
    with np.errstate(over="ignore"):
        single = np.float32(value)
    if math.isfinite(single):
        return f"{single!s}f"
    return "NAN" if math.isnan(single) else "INFINITY" if single > 0 else "-INFINITY"


def definition(declaration: str, value: Any) -> str:
    """A constant's definition, on one line if it fits."""
    line = f"static const {declaration} = {literal(value)};"
    if len(line) <= 100:
        return line
    items = textwrap.fill(literal(value)[1:-1], 96, break_on_hyphens=False)
    return f"static const {declaration} = {{\n{textwrap.indent(items, '    ')}\n}};"


def array_definition(name: str, tensor: torch.Tensor) -> tuple[str, Code]:
    """The definition of a tensor's values, and a pointer to the first."""
    values, kind = tensor.reshape(-1), C_TYPES[tensor.dtype]
    if tensor.dtype != torch.int8 or len(values) <= _LONG_LIST:
        return definition(f"{kind} {name}[{len(values)}]", values.tolist()), Code(name)
    rows = _rows(values.numpy().view(np.uint8))
    text = f"static const char {name}[{len(rows)}][{_ROW}] OG_BYTES = {{\n{''.join(rows)}}};"
    return text, Code(f"(const int8_t *)&{name}")


def _rows(values: Array) -> list[str]:
    """Each fills its row to the end, which C allows a string to do."""
    text = _ESCAPES[values].tobytes().decode()
    return [f'    "{text[i : i + 4 * _ROW]}",\n' for i in range(0, len(text), 4 * _ROW)]
