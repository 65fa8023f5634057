"""Fields of a weight format that are misread. `misreadings/` has the forms that each takes."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.misreadings import floats, offsets, places, sub_blocks, values
from opgauge.diagnosis.misreadings.making import for_formats
from opgauge.package.encoding.layout import Role
from opgauge.package.encoding.numbers import Integer
from opgauge.package.encoding.weight import WeightFormat
from opgauge.reference.sites import Edit


@cause(
    "high-bits",
    "fault",
    "Drops or misplaces the high bits of 3-, 5- or 6-bit codes, which lie apart from the low ones.",
    "Check the byte and the bit of each weight, and the shift. In Q3_K a clear bit means negative.",
)
def high_bits(clues: Clues) -> Iterator[Edit]:
    return for_formats(clues, places.high_bits)


def _one_wrong_entry(clues: Clues, form: WeightFormat) -> Iterator[Edit]:
    field = form.roles[Role.CODES]
    if field.bits != 4 or isinstance(field.number, Integer):
        return
    for index, right in enumerate(field.number.read(np.arange(16), 4).tolist()):
        make = partial(values.with_entry, index)
        yield from map(make, clues.tuned(make, right, right + field.largest / 16))


@cause(
    "code-value",
    "fault",
    "Takes a weight's code for the wrong entry of its table, or for another kind of small float.",
    "Compare your table with the format's. fp8 is e4m3fn or e5m2, and fp8 and fp4 have denormals.",
)
def code_value(clues: Clues) -> Iterator[Edit]:
    yield from for_formats(clues, values.code_values)
    yield from for_formats(clues, partial(_one_wrong_entry, clues))


@cause(
    "scale-value",
    "fault",
    "Reads a block's scale as another number, or leaves a level of scales out.",
    "Read it in the format's own type, with its sign and its denormals, and multiply by each once.",
)
def scale_value(clues: Clues) -> Iterator[Edit]:
    return for_formats(clues, floats.scale_values)


@cause(
    "sub-block-scale",
    "fault",
    "Unpacks the small integer scales inside a super-block wrongly.",
    "Q4_K and Q5_K pack their last four scales otherwise than the first four. Q3_K's are less 32, "
    "and Q6_K's are signed.",
)
def sub_block_scale(clues: Clues) -> Iterator[Edit]:
    return for_formats(clues, sub_blocks.sub_block_scales)


@cause(
    "block-minimum",
    "fault",
    "Leaves out or misreads the minimum that a block or a sub-block adds to its weights.",
    "Apply it once, after the scale. Q4_1, Q5_1 and MLX add it; the K types subtract dmin * m.",
)
def block_minimum(clues: Clues) -> Iterator[Edit]:
    yield from for_formats(clues, offsets.minimums)
    yield from for_formats(clues, floats.minimum_values)
