"""Activations that are quantized otherwise than recorded, or not at all."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import replacing, setting
from opgauge.numerics.formats import F16, half_away
from opgauge.numerics.quantizer import Quantizer
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Site

_GROUP = -1  # a block as long as a group of the weight
_TENSOR = 0

_MAPPINGS: dict[str, dict[str, Any]] = {
    "asymmetrically": {},
    "symmetrically to ±127": {"symmetric": True, "limits": (-127, 127)},
    "symmetrically by max|x| / 127.5": {"symmetric": True},
    "symmetrically by max|x| / 128": {"symmetric": True, "levels": 256},
    "symmetrically to ±127 with f16 scales": {
        "symmetric": True,
        "limits": (-127, 127),
        "stored_scale": F16,
    },
    "to 7 bits": {"limits": (-64, 63)},
    "symmetrically to ±63": {"symmetric": True, "limits": (-63, 63)},
}
_ASYMMETRIC, _SYMMETRIC, _HALF_RANGE, _BY_128, _F16_SCALES, *_SEVEN_BITS = _MAPPINGS
# ggml's Q8_1, on its CPU and in CUDA.
_WITH_SUMS = {
    f"{_F16_SCALES} and sums of the {kind}": _MAPPINGS[_F16_SCALES] | {"sums": kind}
    for kind in ("codes", "inputs")
}
_BY_ROUNDF = f"{_SYMMETRIC} with halves away from zero"
_MAPPINGS |= _WITH_SUMS | {_BY_ROUNDF: _MAPPINGS[_SYMMETRIC] | {"rounding": half_away}}
_BLOCKS = [
    *((way, size) for size in (_GROUP, 32, 16, 64, 128, 256) for way in (_SYMMETRIC, _ASYMMETRIC)),
    (_HALF_RANGE, _GROUP),
    (_HALF_RANGE, 32),
    *((mapping, 32) for mapping in (_F16_SCALES, _BY_ROUNDF, *_WITH_SUMS)),
]
_TOKENS = [(mapping, None) for mapping in (_SYMMETRIC, _HALF_RANGE, _BY_128)]
_TENSORS = [(_ASYMMETRIC, _TENSOR), (_SYMMETRIC, _TENSOR)]
# On flat or peaked rows the outputs share their errors, and many a quantizer fits them by chance.
# Then one with so many fewer codes at each end is likely to fit too.
_FEWER_CODES = range(2, 14)
_RECORDED, _ADDED = "dynamic quantizer", "added quantizer"


@cache
def _quantizing(at: str, mapping: str, block: int | None) -> Edit:
    def size(site: Site) -> Any:
        return site["group_size"] if block == _GROUP else block

    def change(quantizer: Quantizer, site: Site) -> Quantizer:
        return replace(
            quantizer, block=quantizer.block if block is None else size(site), **_MAPPINGS[mapping]
        )

    def narrowed(steps: int, quantizer: Quantizer, site: Site) -> Quantizer:
        low, high = (quantizer := change(quantizer, site)).limits
        return replace(quantizer, limits=(low + steps, high - steps), levels=None)

    def is_new(site: Site) -> bool:
        return not (at == _ADDED and site["recorded"] and (mapping, block) == (_ASYMMETRIC, None))

    scopes = {None: "per token", _TENSOR: "per tensor", _GROUP: "per weight group"}
    text = f"quantizes activations {mapping}, {scopes.get(block, f'in blocks of {block}')}"
    controls = (Edit(f"{text}, less {n}", at, partial(narrowed, n), is_new) for n in _FEWER_CODES)
    return Edit(text, at, change, is_new, controls=tuple(controls))


def is_beyond_a_quantizer(clues: Clues, block: int | None = None) -> bool:
    """Whether a linear's errors are larger than any other way to round activations could make."""
    at = _RECORDED if clues.sites(_RECORDED) else _ADDED
    return bool(clues.sites(at)) and not clues.within_reach(_quantizing(at, _SYMMETRIC, block))


def _offered(clues: Clues, at: str, choices: list[Any]) -> Iterator[Edit]:
    """Leaves out a block or a tensor that is just one token. Another method may still show it."""
    sites = clues.sites(at)
    for mapping, block in choices:
        if is_beyond_a_quantizer(clues, _TENSOR if block == _TENSOR else None):
            continue
        for site in sites[:1]:
            k, size = site["x"].shape[-1], site["group_size"] if block == _GROUP else block
            is_apart = site["x"].center[0].size > k if block == _TENSOR else (size or 0) < k
            if is_apart or "stored_scale" in _MAPPINGS[mapping]:  # which no token has
                yield _quantizing(at, mapping, block)


@cause(
    "activations-unquantized",
    "convention",
    "Leaves activations in float where the graph quantizes them.",
    "Apply the graph's choose, quantize and dequantize ops, or allow it: it is more accurate.",
)
def unquantized(clues: Clues) -> Iterator[Edit]:
    yield setting("leaves activations unquantized", _RECORDED, None)


@cause(
    "activations-symmetric",
    "convention",
    "Quantizes activations symmetrically, without a zero point.",
    "Take the scale from (max - min) / 255, with a zero point, or allow it.",
)
def symmetric(clues: Clues) -> Iterator[Edit]:
    return _offered(clues, _RECORDED, _TOKENS)


@cause(
    "activations-per-block",
    "convention",
    "Gives each block of a token its own activation scale, or each token where all share one.",
    "Use one scale and one zero point for each token, or allow it: it is usually more accurate.",
)
def per_block(clues: Clues) -> Iterator[Edit]:
    text = "quantizes each token by itself, where the whole tensor has one scale"
    yield replacing(text, _RECORDED, lambda site: site.value.block == _TENSOR, block=None)
    yield from _offered(clues, _RECORDED, _BLOCKS)


@cause(
    "activations-7-bit",
    "fault",
    "Quantizes activations to 7 bits, which keeps pairs of products within int16.",
    "Use all 8 bits (turn off reduce_range), with an instruction that sums into int32.",
)
def seven_bits(clues: Clues) -> Iterator[Edit]:
    at = _RECORDED if clues.sites(_RECORDED) else _ADDED
    for mapping, block in product(_SEVEN_BITS, (None, _TENSOR)):
        edit = _quantizing(at, mapping, block)
        if clues.within_reach(edit) and clues.is_as_gross_as(edit):
            yield edit


def _whole_range(x: Array) -> Array:
    return np.broadcast_to([x.min(initial=0), x.max(initial=0)], (*x.shape[:-1], 2))


@cause(
    "activations-per-tensor",
    "fault",
    "Uses one activation scale for all tokens, so that large rows swamp small ones.",
    "Choose a scale and a zero point for each row.",
)
def per_tensor(clues: Clues) -> Iterator[Edit]:
    yield from _offered(clues, _RECORDED, _TENSORS)
    yield Edit("takes one range for all tokens", "range", lambda x, site: x.each_call(_whole_range))


@cause(
    "activations-quantized",
    "fault",
    "Quantizes activations to int8 in a weight-only op, or a second time in an 8da4w one.",
    "Select the float kernel (in ONNX Runtime, accuracy_level 0), or allow it.",
)
def quantized(clues: Clues) -> Iterator[Edit]:
    return _offered(clues, _ADDED, [(_ASYMMETRIC, None), *_TOKENS, *_BLOCKS, *_TENSORS])
