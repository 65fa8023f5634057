"""Attention with the wrong mask, scale or heads."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import changing, setting, times
from opgauge.numerics.formats import DTYPES, F32
from opgauge.numerics.selection import negation
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Site


def _first_mask(axis: int, mask: Value, site: Site) -> Value:
    return mask.map(lambda a: a.take([0], axis)) if mask.ndim >= -axis else mask


def _nan_for_the_first(old: Any, site: Site) -> Any:
    return np.nan if site.name == "empty row" else -1


@cause(
    "attention-mask",
    "fault",
    "Lets a query see the wrong keys, or gives NaN where it sees none.",
    "With is_causal, query i sees keys 0 to i. True in a mask means visible; add a float mask "
    "after the scale, for each batch, head and query. Write zeros for a query that sees no key.",
)
def attention_mask(clues: Clues) -> Iterator[Edit]:
    diagonal = "causal diagonal"
    yield Edit(
        "aligns the causal mask with the last key", diagonal, lambda d, s: s["keys"] - s["queries"]
    )
    yield setting("lets each query see one key too many", diagonal, 1)
    yield setting("hides each query's own key", diagonal, -1)
    if clues.sites(diagonal):
        text = "hides each query's own key, and gives NaN for the first"
        yield Edit(text, (diagonal, "empty row"), _nan_for_the_first)
    for count in (2, 3, 4):
        yield setting(f"lets each query see {count} keys too many", diagonal, count)
    yield setting("ignores is_causal", diagonal, None)
    yield changing("ignores the mask", "mask", np.zeros_like)
    yield Edit("takes True in the mask to mean hidden", "boolean mask", lambda m, s: negation(m))
    yield Edit(
        "adds a boolean mask as 0 and 1", "boolean mask", lambda m, s: replace(m, dtype=DTYPES[F32])
    )
    yield Edit("adds the mask before the scale", "mask", lambda m, s: times(m, s["scale"]))
    for axis, noun in ((-4, "batch"), (-3, "head"), (-2, "query")):
        yield Edit(f"uses the mask of the first {noun} for all", "mask", partial(_first_mask, axis))
    yield setting("gives NaN for a query that sees no key", "empty row", np.nan)


def _evenly(scores: Value, site: Site) -> Value:
    return scores.where(np.isneginf(scores.center).all(-1, keepdims=True), 0.0)


def _finite(size: float, mask: Array) -> Array:
    return np.where(np.isneginf(mask), -size, mask)


@cause(
    "masked-row",
    "convention",
    "Gives a query that sees no key an average of the values, where PyTorch gives zeros.",
    "Mask with -inf and write zeros where a row's maximum is -inf, or allow it: such rows are "
    "usually padding.",
)
def masked_row(clues: Clues) -> Iterator[Edit]:
    if clues.sites("mask"):
        yield Edit("averages all values for a query that sees no key", "masked scores", _evenly)
    for size in (1e4, 65504):
        text = f"masks with {-size:g}, so a query that sees no key attends to them all"
        yield changing(text, "mask", partial(_finite, size))


# Each takes the recorded scale, and the widths of a key and of a value.
_SCALES: dict[str, Callable[[float, int, int], float]] = {
    "does not scale the scores": lambda s, d, dv: 1.0,
    "ignores the given scale, for 1 / sqrt(head size)": lambda s, d, dv: d**-0.5,
    "scales both queries and keys in full": lambda s, d, dv: s * s,
    "scales by 1 / head size": lambda s, d, dv: 1 / d,
    "scales by the root of the scale": lambda s, d, dv: abs(s) ** 0.5,
    "divides by the scale": lambda s, d, dv: 1 / s if s else s,
    "takes the scale from the size of a value": lambda s, d, dv: s * (d / dv) ** 0.5,
    "takes the scale from a head size that is padded to a power of two": lambda s, d, dv: (
        s * (d / 2 ** (d - 1).bit_length()) ** 0.5
    ),
    "calls exp2 without a factor of log2(e)": lambda s, d, dv: s * np.log(2),
    "calls exp with exp2's factor of log2(e)": lambda s, d, dv: s / np.log(2),
}


def _scale(text: str, scale: Callable[[float, int, int], float]) -> Edit:
    return Edit(
        text, "score scale", lambda s, site: float(scale(s, site["key_width"], site["value_width"]))
    )


def _scale_times(factor: float) -> Edit:
    return _scale(f"multiplies the scale by {factor:g}", lambda s, d, dv: s * factor)


@cause(
    "attention-scale",
    "fault",
    "Leaves out the scale of the scores, or uses another.",
    "Multiply q @ k.T once by the graph's scale, or if it has none by 1 / sqrt(head size). "
    "Only exp2 takes a further factor of log2(e).",
)
def attention_scale(clues: Clues) -> Iterator[Edit]:
    yield from (_scale(text, scale) for text, scale in _SCALES.items())
    yield from map(_scale_times, clues.tuned(_scale_times, 1.0, 1.0625))


# Each takes the query heads, and the number of key-value heads.
_HEADS: dict[str, Callable[[Array, int], Any]] = {
    "h % kv_heads": lambda h, count: h % count,
    "0": lambda h, count: 0 * h,
    "h / kv_heads, wrapped around": lambda h, count: h // count % count,
    "h / kv_heads, or the last": lambda h, count: h // count,
    "h, or the last": lambda h, count: h,
}


def _mapped(shared: Callable[[Array, int], Any], heads: Array, site: Site) -> Any:
    return np.minimum(shared(np.arange(len(heads)), site["count"]), site["count"] - 1)


@cause(
    "head-mapping",
    "fault",
    "Pairs grouped query heads with the wrong key-value head.",
    "Query head h uses key-value head h / (heads / kv_heads): repeat each, don't tile them.",
)
def head_mapping(clues: Clues) -> Iterator[Edit]:
    for text, shared in _HEADS.items():
        yield Edit(
            f"gives query head h the key-value head {text}",
            "key-value heads",
            partial(_mapped, shared),
            lambda site: site["count"] > 1,
        )
