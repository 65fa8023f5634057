"""Which kernels each runtime has.

A runtime gives the same error for an op that it lacks as for a model that is wrong. So what it
lacks is listed here, and any error that remains is shown as one.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from opgauge.engines.tflite.graph import Operator, Scaling, Value
from opgauge.errors import Unsupported
from opgauge.package.dtypes import F16, F32, short_name

_MAX_RANK = 6
_SUMS = dict.fromkeys(("ADD", "SUB"), 2**19)  # from this multiplier on, they fail an assertion
_INT16_SUMS = dict.fromkeys(_SUMS, 2**14)
_CONVERSIONS = ("CAST", "QUANTIZE", "DEQUANTIZE")


@dataclass(frozen=True)
class Runtime:
    name: str
    kinds: Mapping[str, frozenset[str]]  # by dtype, the operators that take it
    ranks: Mapping[str, int] = field(default_factory=dict)  # the limits below `_MAX_RANK`
    multipliers: Mapping[str, int] = field(default_factory=_SUMS.copy)  # limits of int8 operators
    # Whether FULLY_CONNECTED takes floats and int8 weights, and from how many rows int4 blocks.
    int8_weights: bool = False
    least_int4_rows: int | None = None
    least_weight: int = -127  # of int8 codes beside floats; TFLite's standard has no -128
    # Whether an int8 LOGISTIC or TANH may have any output scale, and not only the standard's.
    free_output_scales: bool = False
    micro: bool = False

    def has(self, kind: str, dtype: str) -> bool:
        return kind in self.kinds.get(dtype, ())

    def require(self, values: Iterable[Value]) -> None:
        for value in values:
            if value.ndim > _MAX_RANK:
                raise Unsupported(f"{self.name} takes at most {_MAX_RANK} axes")
            if value.operator and (lack := self._lack(value.operator, value)):
                raise Unsupported(f"{self.name} has no {value.operator.kind} {lack}")

    def _lack(self, made: Operator, result: Value) -> str | None:
        operands = [value for value in made.inputs if value is not None]
        typed = [operands[0], result] if made.kind in _CONVERSIONS else [result]
        for value in typed:
            if not self.has(made.kind, short_name(value.dtype)):
                return f"for {short_name(value.dtype)}"
        if max(value.ndim for value in (*operands, result)) > self.ranks.get(made.kind, _MAX_RANK):
            return f"for more than {self.ranks[made.kind]} axes"
        if self.micro and made.kind == "QUANTIZE" and result.scales_along is not None:
            return "with a scale for each row"
        codes = operands[0]
        if made.kind == "DEQUANTIZE" and codes.dtype == "int16" and codes.scales_along is not None:
            return "for int16 with a scale for each row"
        limit = (_INT16_SUMS if result.dtype == "int16" else self.multipliers).get(made.kind)
        if limit and result.scaling and _multiplier(made.kind, operands, result) >= limit:
            return f"that multiplies codes by {limit} or more"
        if made.kind == "AVERAGE_POOL_2D" and result.dtype == F16 and _skips(made.options):
            return "for f16 with a stride beyond the window"  # XNNPACK leaves it to LiteRT
        return None


def _multiplier(kind: str, operands: list[Value], result: Value) -> float:
    """The most steps of an int8 result that one step of a term is worth."""
    a, b, of_result = (
        float(x.scaling.scales.astype(F32).max()) if isinstance(x.scaling, Scaling) else 1.0
        for x in (*operands[:2], result)
    )
    return (max(a, b) if kind in _SUMS else a * b) / of_result


def _skips(pooling: Mapping[str, int]) -> bool:
    return (
        pooling["strideH"] > pooling["filterHeight"] or pooling["strideW"] > pooling["filterWidth"]
    )


def _kinds(*lists: str, but: str = "") -> frozenset[str]:
    return frozenset(" ".join(lists).split()) - frozenset(but.split())


_MOVES = """BROADCAST_TO CAST CONCATENATION EMBEDDING_LOOKUP GATHER MAXIMUM MINIMUM PAD PADV2
    RESHAPE SELECT_V2 SLICE STRIDED_SLICE TRANSPOSE"""
_CODES = "QUANTIZE DEQUANTIZE"
_INT8 = """ABS ADD AVERAGE_POOL_2D BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D DIV EXP FULLY_CONNECTED
    GELU HARD_SWISH LEAKY_RELU LOG LOGISTIC MAX_POOL_2D MEAN MUL REDUCE_MAX REDUCE_MIN RELU RELU6
    RSQRT SOFTMAX SQRT SUB SUM TANH TRANSPOSE_CONV"""
_INT16 = """ADD AVERAGE_POOL_2D CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED LOGISTIC MAX_POOL_2D MEAN
    MUL RELU RELU6 SOFTMAX SUB TANH"""
_RESIZES = "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR"
_FLOAT = f"{_INT8} {_RESIZES} CEIL CONV_3D COS ELU FLOOR LOG_SOFTMAX NEG POW PRELU ROUND SIN SQUARE"
_HALF = "FLOOR LOGISTIC NEG ROUND TANH"  # in both 16-bit formats

BUILT_IN = Runtime(
    "LiteRT",
    {
        "f32": _kinds(_MOVES, _CODES, _FLOAT),
        "f16": _kinds(_MOVES, _CODES, _HALF, "ADD COS GELU MUL SIN SOFTMAX"),
        "bf16": _kinds(_MOVES, _HALF),
        "int8": _kinds(_MOVES, _CODES, _INT8),
        "uint8": _kinds(_MOVES, _CODES),
        "int16": _kinds(_MOVES, _CODES, _INT16),
        "int32": _kinds(_MOVES),
        "bool": _kinds("CAST NOT_EQUAL RESHAPE SLICE TRANSPOSE"),
    },
    {"BATCH_MATMUL": 5, "PAD": 5, "PADV2": 5},
    int8_weights=True,
    least_int4_rows=4,
)
REFERENCE = replace(BUILT_IN, least_int4_rows=None)

_NOT_IN_F16 = f"{_RESIZES} CONV_3D LOG_SOFTMAX MAX_POOL_2D POW PRELU TRANSPOSE_CONV"
XNNPACK = replace(
    BUILT_IN,
    kinds={**BUILT_IN.kinds, "f16": _kinds(_MOVES, _CODES, _FLOAT, but=_NOT_IN_F16)},
    multipliers=_SUMS | dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), 256),
    least_int4_rows=1,
    least_weight=-128,
    free_output_scales=True,
)

MICRO = Runtime(
    "TFLite Micro",
    {
        "f32": _kinds(_MOVES, _CODES, _FLOAT, but="CONV_3D GELU POW"),
        "int8": _kinds(_MOVES, _CODES, _INT8, but="EXP GELU LOG SQRT"),
        "uint8": _kinds("DEQUANTIZE RESHAPE"),
        "int16": _kinds(_CODES, _INT16, "MAXIMUM MINIMUM PAD PADV2 RESHAPE TRANSPOSE"),
        "int32": _kinds("CAST RESHAPE"),
        "bool": _kinds("CAST NOT_EQUAL RESHAPE"),
    },
    dict.fromkeys(("BATCH_MATMUL", "BROADCAST_TO", "PAD", "PADV2", "SLICE", "TRANSPOSE"), 5)
    | {"PRELU": 4, "STRIDED_SLICE": 4},
    micro=True,
)
