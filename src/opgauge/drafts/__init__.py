"""Methods that are built in memory, without torch, in the form that recording gives them.

    first = draft("linear", "int4wo_g32", "f16", x, weight, bias=None, name="first")
    with Runner(provider) as runner:
        (outcome,) = runner.outcomes([first])

`ops/` has the operands and attributes of each op, and `schemes/` how each scheme stores them.
"""

from collections.abc import Sequence
from typing import Any

from opgauge.drafts.drafter import Codes, Draft, Drafter, DraftScheme, GridChoice
from opgauge.drafts.ops import OPS, dtypes_of
from opgauge.drafts.runner import Runner
from opgauge.drafts.schemes import schemes

__all__ = ["OPS", "Codes", "Draft", "DraftScheme", "Runner", "draft", "dtypes_under", "schemes"]


def dtypes_under(op: str, scheme: str) -> list[str]:
    """The dtypes in which the catalog has an op under a scheme: none, if it lacks the pair."""
    known = schemes()[scheme]
    return [dtype for dtype in dtypes_of(op) if dtype in known.dtypes and known.takes(op)]


def draft(
    op: str,
    scheme: str,
    dtype: str,
    /,
    *operands: Any,
    name: str = "case",
    grids: Sequence[GridChoice] = (),
    **attributes: Any,
) -> Draft:
    """The method `<name>_<dtype>` of the package `<op>_<scheme>`, with the inputs of one call.

    Float arrays are cast to `dtype`. A weight is an array, which the scheme quantizes, or `Codes`,
    or under the scheme of a weight format an `EncodedWeight`.
    Under static int8, `grids` has the scale and zero point of each input and then of the output;
    those that it leaves out are calibrated on this call.
    """
    drafter = Drafter(op, schemes()[scheme], dtype, name, grids)
    return drafter.finish(OPS[op](drafter, *operands, **attributes))
