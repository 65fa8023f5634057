"""int4 weights that are unpacked wrongly."""

from collections.abc import Callable, Iterator

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Kind


def _unpacked(text: str, change: Callable[[Array, int], Array], multiple: int = 2) -> Edit:
    """`change` takes the codes, [channels, K], and the group size."""
    return Edit(
        text,
        Kind.CODES,
        lambda codes, site: change(codes, site["weight"].group_size).reshape(codes.shape),
        lambda site: site["weight"].bits == 4 and site["weight"].group_size % multiple == 0,
    )


def _halves(codes: Array, size: int) -> Array:
    return codes.reshape(-1, size // 2, 2).transpose(0, 2, 1)


@cause(
    "nibble-order",
    "fault",
    "Takes int4 weights out of their bytes in the wrong order.",
    "The even element is in the low nibble, and the next one in the high nibble.",
)
def nibble_order(clues: Clues) -> Iterator[Edit]:
    swapped = _unpacked(
        "swaps the two nibbles of each byte", lambda c, g: c.reshape(-1, 2)[:, ::-1]
    )
    yield swapped
    if not clues.is_as_gross_as(swapped):
        return
    yield _unpacked("takes the low nibbles for the first half of a group", _halves)
    text = "takes the low nibbles for the first half of 32 weights"
    yield _unpacked(text, lambda c, g: _halves(c, 32), 32)
    text = "reads each 32-bit word from its top nibble down"
    yield _unpacked(text, lambda c, g: c.reshape(-1, 8)[:, ::-1], 8)


@cause(
    "nibble-sign",
    "fault",
    "Turns a nibble into the wrong number.",
    "A nibble holds code + 8: mask it, then subtract 8. It is not two's complement.",
)
def nibble_sign(clues: Clues) -> Iterator[Edit]:
    yield _unpacked("subtracts 7 from a nibble, not 8", lambda c, g: c + 1)
    signed = _unpacked("reads nibbles as two's complement", lambda c, g: (c & 15) - 8)
    yield signed
    if not clues.is_as_gross_as(signed):
        return
    yield _unpacked("does not subtract 8 from a nibble", lambda c, g: c + 8)
    yield _unpacked("does not extend the sign of a negative code", lambda c, g: c & 15)
    yield _unpacked("sign-extends a nibble and then subtracts 8", lambda c, g: c - 16 * (c >= 0))
