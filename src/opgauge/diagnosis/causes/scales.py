"""Scales that are narrowed, floored or taken from the wrong place."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import replacing
from opgauge.diagnosis.misreadings import neighbours
from opgauge.diagnosis.misreadings.making import for_formats
from opgauge.diagnosis.operands import misread
from opgauge.numerics.formats import BF16, F16, F32, Format, Rounding
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Site

_FLOORS = sorted(
    [10.0**-n for n in (2, 3, 4, 5, 6, 7, 8, 9, 10, 12)]
    + [2.0**-n for n in (7, 10, 12, 14, 23, 24)]  # the epsilons and limits of float formats
)
_W8_FLOORS = (1e-4, 1e-5, 1e-6, 1e-7, 1e-8, 1e-9, 1e-10, 1e-12, 2.0**-12, F32.smallest_normal)
_STORED = ("weight scales", "given scales")


def _narrowed(
    clues: Clues, narrow: Format, verb: str = "rounds", how: Rounding = np.rint
) -> Iterator[Edit]:
    def change(scales: Array, site: Site) -> Array:
        return narrow.round(scales.astype(np.float64), how)

    # The scale of a quantize op is `reciprocal`'s business.
    at = _STORED if clues.sites("dequantizer") else "weight scales"
    yield Edit(f"{verb} the stored scales to {narrow.name}", at, change)
    if clues.sites("bias scales"):
        text = f"{verb} the scales of weights and biases to {narrow.name}"
        yield Edit(text, ("weight scales", "bias scales"), change)


@cause(
    "scales-bf16",
    "convention",
    "Keeps weight scales in bfloat16.",
    "Keep them as stored, or quantize the model with bfloat16 scales in the first place.",
)
def scales_bf16(clues: Clues) -> Iterator[Edit]:
    yield from _narrowed(clues, BF16)
    yield from _narrowed(clues, BF16, "truncates", np.trunc)
    text = "rounds the stored scales to f16, and then to bf16"
    yield Edit(text, "weight scales", lambda s, site: BF16.round(F16.round(s.astype(float))))


@cause(
    "scales-f16",
    "convention",
    "Keeps weight scales in float16.",
    "Keep them as stored, or quantize the model with float16 scales in the first place.",
)
def scales_f16(clues: Clues) -> Iterator[Edit]:
    return _narrowed(clues, F16)


def _raised_to(floor: float, scales: Array, site: Site) -> Array:
    raised: Array = np.maximum(scales.astype(np.float64), floor)
    return raised


def _smallest_dynamic_scale(site: Site) -> float:
    """The rows of a linear's input can tell. A chooser may have any."""
    x = site.facts.get("x")
    return 0.0 if x is None else float(np.abs(x.center).max(-1).min(initial=np.inf)) / 256


@cause(
    "scale-floor",
    "fault",
    "Clamps small scales at another floor than the recorded one.",
    "Use the graph's eps: by default the dtype's smallest normal, and 2^-23 in choose_qparams and "
    "quantize_w8, for a tensor of zeros too. Leave stored scales be.",
)
def scale_floor(clues: Clues) -> Iterator[Edit]:
    dynamic = ("dynamic quantizer", "chooser")
    least_chosen = min(map(_smallest_dynamic_scale, clues.sites(*dynamic)), default=np.inf)
    least_stored = min((float(s.value.min()) for s in clues.sites(*_STORED)), default=np.inf)
    recorded = max((site.value.floor for site in clues.sites(*dynamic)), default=0.0)
    for floor in _FLOORS:
        if max(floor, recorded) > least_chosen:
            yield replacing(f"floors dynamic scales at {floor:.3g}", dynamic, floor=floor)
        if floor > least_stored:
            yield Edit(f"floors stored scales at {floor:.3g}", _STORED, partial(_raised_to, floor))
    yield replacing("puts next to no floor under scales", "chooser", floor=F32.smallest_normal)

    rule, ones = partial(replacing, at="scale rule"), "gives an all-zero tensor a scale of 1"
    yield rule("has no floor under the scale", floor=0.0)
    yield rule(ones, of_zeros=1.0)
    yield rule(f"{ones}, and has no floor under other scales", of_zeros=1.0, floor=0.0)
    for floor in _W8_FLOORS if clues.sites("scale rule") else ():
        yield rule(f"floors the scale at {floor:.3g}", floor=floor)
        least = float(F32.round(np.array(floor))) / 127
        yield rule(f"floors the largest magnitude at {floor:.3g}", floor=least)


def _misread(text: str, pick: Callable[[Array], Array], axis: int | None = None) -> Edit:
    """`pick` rearranges the scales, [channels, groups]."""
    return Edit(
        text,
        "weight scales",
        lambda scales, site: np.broadcast_to(pick(scales), scales.shape),
        lambda site: axis is None or site.value.shape[axis] > 1,
    )


def _sparing_the_bias(edit: Edit) -> Edit:
    """For a kernel that decodes a static layer's weight, and adds the bias in float."""

    def change(old: Array, site: Site) -> Any:
        return 1.0 if site.name == "bias factors" else edit.change(old, site)

    text, at = f"{edit.text}, but not for the bias", ("weight scales", "bias factors")
    return Edit(text, at, change, lambda site: site.name in at[1:] or edit.when(site))


def _along(axis: int, name: str) -> Iterator[Edit]:
    def indexed(text: str, index: Callable[[Array], Array], mode: Any) -> Edit:
        def pick(scales: Array) -> Array:
            return scales.take(index(np.arange(scales.shape[axis])), axis, mode=mode)

        return _misread(f"takes the scale of {text}", pick, axis)

    for mode, end in (("wrap", ", wrapping around"), ("clip", "")):
        yield indexed(f"the next {name}{end}", lambda i: i + 1, mode)
        yield indexed(f"the previous {name}{end}", lambda i: i - 1, mode)
    yield indexed(f"the first {name}", lambda i: 0 * i, "clip")
    yield indexed(f"the last {name}", lambda i: 0 * i - 1, "wrap")
    yield indexed(f"the other {name} of each pair", lambda i: i ^ 1, "clip")
    for tile in (2, 4, 8):
        yield indexed(f"the first {name} of every {tile}", partial(np.bitwise_and, -tile), "clip")
    for tile in (8, 16):
        yield indexed(f"{name} i % {tile} for {name} i", partial(np.bitwise_and, tile - 1), "clip")
    yield indexed(f"{name} i / 2 for {name} i", lambda i: i // 2, "clip")


def _of_another_token(
    pick: Callable[[Array], Array], count: int, operands: list[Value], site: Site
) -> list[Value]:
    x, *parameters = operands
    moved = [p.each_call(lambda a: np.resize(pick(a.ravel()), a.shape)) for p in parameters]
    return [x, *moved[:count], *parameters[count:]]


@cause(
    "scale-index",
    "fault",
    "Takes the scale of the wrong group, channel, token or operand.",
    "Index weight scales as [channel][k / group_size]; each token and each operand has its own.",
)
def scale_index(clues: Clues) -> Iterator[Edit]:
    for axis, name in ((1, "group"), (0, "channel")):
        edits = list(_along(axis, name))
        edits = edits if clues.is_as_gross_as(edits[0]) else edits[:1]
        yield from edits
        yield from map(_sparing_the_bias, edits if clues.sites("bias factors") else ())
    very_first = _misread("takes the very first scale for every weight", lambda s: s[:1, :1])
    if clues.is_as_gross_as(very_first):
        yield very_first
        yield from _misordered()
    yield from _of_operands()
    yield from for_formats(clues, neighbours.scale_indices)


def _misordered() -> Iterator[Edit]:
    yield _misread("takes the scale that is stored next", lambda s: np.roll(s, -1), 1)
    yield _misread(
        "takes the scale that is stored next, but for the last",
        lambda s: np.append(s.ravel()[1:], s[-1, -1]).reshape(s.shape),
        1,
    )
    yield _misread("takes the scale that is stored before", lambda s: np.roll(s, 1), 1)
    yield _misread("reads the scales as [group][channel]", lambda s: s.reshape(s.shape[::-1]).T, 1)
    yield _misread("stores the scales as [group][channel]", lambda s: s.T.reshape(s.shape), 1)


def _of_operands() -> Iterator[Edit]:
    yield misread(
        "takes the first operand's scale for both", lambda a, b: (a, b._replace(scale=a.scale))
    )
    yield misread(
        "swaps the operands' scales",
        lambda a, b: (a._replace(scale=b.scale), b._replace(scale=a.scale)),
    )
    for which, pick in (
        ("first", lambda s: s[:1]),
        ("next", lambda s: np.roll(s, -1)),
        ("previous", lambda s: np.roll(s, 1)),
    ):
        for count, what in enumerate(("scale", "scale and zero point"), 1):
            yield Edit(
                f"takes the {what} of the {which} token",
                "operands",
                partial(_of_another_token, pick, count),
                lambda site: "scales" in site.scope.operands,
            )
