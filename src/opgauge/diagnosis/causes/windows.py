"""What a kernel does at the border of its input."""

from collections.abc import Iterator
from functools import partial

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import setting
from opgauge.numerics.formats import F16, F32
from opgauge.numerics.functions import FUNCTIONS, apply
from opgauge.numerics.value import Value
from opgauge.reference.sites import Edit, Site


def _code(code: int, fill: float, site: Site) -> float:
    return float(site["x"].grid.values(code))


def _with_zero_logits(tile: int, total: Value, site: Site) -> Value:
    count: int = -site["count"] % tile
    return total + apply(FUNCTIONS["exp"], -site["shift"]) * count


@cause(
    "padding-value",
    "fault",
    "Pads with a value that counts: code 0, which is not real zero, or 0 in a max or a softmax.",
    "Pad a quantized input with its zero point, and a max pooling or a softmax's row with -inf.",
)
def padding_value(clues: Clues) -> Iterator[Edit]:
    for text, code in (("code 0", 0), ("the unsigned code 0", -128)):
        yield Edit(f"pads with {text}", "padding", partial(_code, code), lambda s: s["x"].is_codes)
    yield setting("pads a max pooling with 0", "pool padding", 0.0)
    text = "pads a max pooling with code 0"
    yield Edit(text, "pool padding", partial(_code, 0), lambda site: site["x"].is_codes)
    for tile in (4, 8, 16, 32, 64, 128):
        yield Edit(
            f"pads the logits of a softmax with 0, to a multiple of {tile}",
            "sum of exponentials",
            partial(_with_zero_logits, tile),
            partial(lambda tile, site: site["count"] % tile, tile),
        )


def _from(start: float, candidates: Value, site: Site) -> Value:
    return candidates.where(candidates.center < start, start)


@cause(
    "max-start",
    "fault",
    "Starts a maximum at a finite number, which then wins over every smaller element.",
    "Start it at -inf, or at the first element.",
)
def max_start(clues: Clues) -> Iterator[Edit]:
    yield Edit("starts its maximum at 0", "candidates", partial(_from, 0.0))
    yield Edit(
        "starts its maximum at code 0",
        "candidates",
        lambda codes, site: _from(codes.grid.values(0), codes, site),
        lambda site: site.value.is_codes,
    )
    for form in (F32, F16):
        text = f"starts its maximum at the lowest finite {form.name}"
        yield Edit(text, "candidates", partial(_from, -form.largest))
        text = f"starts its maximum at the least positive normal {form.name}"  # C's FLT_MIN
        yield Edit(text, "candidates", partial(_from, form.smallest_normal))


@cause(
    "pool-divisor",
    "fault",
    "An average pooling divides by the wrong count at the border.",
    "Follow count_include_pad and divisor_override. What ceil_mode adds past the padding never "
    "counts.",
)
def pool_divisor(clues: Clues) -> Iterator[Edit]:
    for text, count in {
        "the size of the kernel": "kernel",
        "the taps inside the input": "inside",
        "the taps inside the input and its padding": "padded",
    }.items():
        yield Edit(
            f"divides by {text}", "pool divisor", partial(lambda c, old, site: site[c], count)
        )
