"""The options that a search tries. Each is a choice of precision, so no fault is among them."""

import itertools
from collections.abc import Sequence

from opgauge.fingerprinting.ways import Aspect, Option

_TRUNCATED = "toward zero"
CASTS = [
    *("bf16", "f16", "tf32"),
    *(f"{name} {_TRUNCATED}" for name in ("bf16", "f16", "tf32")),
    "tf32 ties away",
]
RARE_CASTS = [
    *CASTS,
    *(f"{name} {mode}" for name in ("bf16", "f16") for mode in ("ties away", "to odd")),
    *("e4m3", "e5m2", "f16, then bf16", "bf16, then f16"),
    *(f"e8m{n}{mode}" for n in range(5, 21) if n not in (7, 10) for mode in ("", f" {_TRUNCATED}")),
]
SCALE_CASTS = ["f16", "bf16", "f16, then bf16", f"bf16 {_TRUNCATED}", f"f16 {_TRUNCATED}"]
_FLOORS = (0, 2.0**-14, 6.1e-5, 1e-5, 1e-6, 1e-8, 1e-9, 1e-12, 2.0**-12, 2.0**-23, 2.0**-24, 1e-4)
FLOORS: list[dict[str, object]] = [{"scale_floor": floor} for floor in _FLOORS]
REQUANTIZERS: Aspect = [{"requantize": way} for way in ("double", "double ties up")]


def rounding(*places: str, casts: Sequence[str] = CASTS) -> Aspect:
    """All the places to one format."""
    return [{f"round.{place}": cast for place in places} for cast in casts]


def each_rounding(*places: str, casts: Sequence[str] = CASTS) -> list[Aspect]:
    return [rounding(place, casts=casts) for place in places]


def steps(dtype: str) -> list[str]:
    """What a kernel may hold the steps of a formula in."""
    return list(dict.fromkeys([*[dtype] * (dtype != "f32"), "bf16", "f16"]))


def flushing(*places: str) -> list[Aspect]:
    """All the places at once, and then each."""
    together = [{f"flush.{place}": True for place in places}]
    return [together, *([{f"flush.{place}": True}] for place in places)]


def table(name: str, **fields: object) -> dict[str, object]:
    return {f"{name}.{key}": value for key, value in fields.items()}


def quantizers(replacing: bool) -> list[Aspect]:
    """Of a linear's activations: the kind, and then its details."""
    name = "activation_quantizer"
    kinds = [
        table(name, block=block, **kind)
        for block in ("token", 32, 16, 64, 128, 256, "group", "tensor")
        for kind in ({"symmetric": True}, {})
    ]
    details = [table(name, divisor=divisor) for divisor in (127.5, 128)]
    # A symmetric quantizer with the wrong divisor gets no code of a row's largest element right.
    kinds += [kind | detail for kind in kinds[:4:2] for detail in details]
    return [
        [*kinds, *[{name: "none"}] * replacing],
        details,
        [table(name, scale=form) for form in ("f16", "bf16")],
        [table(name, scale="f16", sums=kind) for kind in ("codes", "inputs")],
        [table(name, rounding=mode) for mode in ("ties away", "ties up")],
    ]


def rare_quantizers() -> list[Aspect]:
    name = "activation_quantizer"
    return [
        [table(name, block=block) for block in (8, 512, 1024, "token", 16, 32, 64, 128, 256)],
        [
            table(name, bits=bits, **kind)
            for bits in (7, 8, 16)
            for kind in ({}, {"symmetric": True})
        ],
    ]


def lookups(function: str) -> Aspect:
    """Tables over f16: as far as ggml's goes, and for all of it."""
    return [table(f"lookup.{function}", format="f16", **reach) for reach in ({"below": 10}, {})]


def sums_in_turn(name: str, dtype: str, by_taps: bool = False) -> list[Aspect]:
    """16-bit accumulators whose order is known, so that each sum can be predicted."""
    details: list[Option] = [{}, *({"lanes": n} for n in (2, 4, 8, 16, 32))]
    if name == "accumulator":  # where lanes are read from sums that cancel
        taps = [{}, {"taps": "by columns"}, {"taps": "inner"}] if by_taps else [{}]
        products = itertools.product(({}, {"fused": False}), ({}, {"bias": "first"}), taps)
        details = [{**fused, **bias, **order} for fused, bias, order in products]
    forms = ["f16"] if dtype == "f16" else steps(dtype)
    return [[table(name, format=f, order="in turn", **d) for f in forms for d in details]]


def in_any_order(accumulator: Option) -> Option:
    order = ("accumulator.order", "accumulator.lanes")
    return {key: value for key, value in accumulator.items() if key not in order}


def narrow_sums(name: str, dtype: str = "f32") -> list[Option]:
    """16-bit accumulators in any order. One that truncates would excuse too much, unless read."""
    return [table(name, format=form) for form in (["bf16"] if dtype == "bf16" else ["f16", "bf16"])]


def truncating(dtype: str) -> list[Option]:
    """As a shader may. In 16 bits it would excuse any error of one unit."""
    return [{"rounding": "either way"}] * (dtype == "f32")


def cut_sums() -> list[Option]:
    """Accumulators that truncate, for where their blocks can't be read."""
    cut = table("accumulator", rounding=_TRUNCATED)
    return [cut, *(cut | table("accumulator", block=4, alignment=n) for n in (22, 19, 16, 13))]
