"""One view of a method that is a single layer, in any scheme."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from opgauge.engines.helpers.operations import DEQUANTIZE, QUANTIZE, program
from opgauge.engines.helpers.tensors import (
    DynamicQuantization,
    Quantization,
    QuantizedConstant,
    Tensor,
)
from opgauge.errors import Unsupported
from opgauge.package import EncodedWeight, Method
from opgauge.package.dtypes import Array


@dataclass(frozen=True, eq=False)
class Layer:
    """The method takes and returns floats, even where the layer itself works on codes.

    `input_quantization` is a `Quantization` in the static schemes, a `DynamicQuantization` in 8da4w
    and `onnx_dynamic`, and otherwise None. The weight is an `EncodedWeight` only if `layer` was
    given its scheme.
    """

    op: str  # "linear", "convolution", "embedding", "layer_norm", ...
    weight: Array | QuantizedConstant | EncodedWeight
    bias: Array | QuantizedConstant | None
    input_quantization: Quantization | DynamicQuantization | None
    output_quantization: Quantization | None
    settings: Mapping[str, Any]  # its other arguments, such as `stride`
    input: Tensor
    output: Tensor


def layer(method: Method, schemes: Collection[str] = ()) -> Layer:
    """Raises Unsupported unless the method is one op with one input and a constant weight.

    `schemes` are globs for the further ones that the adapter knows, as for `program`.
    """
    whole = program(method, fold=True, dynamic_shapes=True, schemes=schemes)
    operations = list(whole.operations)
    names = [operation.name for operation in operations]
    if names[::2] == [QUANTIZE, DEQUANTIZE] and len(names) == 3:
        operations = operations[1:2]
    if len(operations) != 1 or len(whole.inputs) != 1 or len(whole.results) != 1:
        raise Unsupported("a method that is not one layer")
    [operation], args = operations, operations[0].args
    tensors = [key for key, value in args.items() if isinstance(value, Tensor)]
    if args.get("weight") is None or tensors not in (["input"], ["indices"]):
        raise Unsupported(f"{operation.name}, which is not a layer with a constant weight")
    known = (*tensors, "weight", "bias", "dynamic")
    return Layer(
        operation.name,
        args["weight"],
        args.get("bias"),
        args.get("dynamic") or args[tensors[0]].quantization,
        operation.output.quantization,
        {key: value for key, value in args.items() if key not in known},
        whole.inputs[0],
        whole.results[0],
    )
