"""Weights of fewer than 8 bits that are unpacked wrongly."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.misreadings import places, values
from opgauge.diagnosis.misreadings.making import for_formats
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


_ORDERS = {
    "reads each 32-bit word from its top nibble down": [7, 6, 5, 4, 3, 2, 1, 0],
    "reads the bytes of each 32-bit word in reverse": [6, 7, 4, 5, 2, 3, 0, 1],
    "reads the bytes of each 16-bit word in reverse": [2, 3, 0, 1],
    "reads each 16-bit word from its top nibble down": [3, 2, 1, 0],
    **{
        f"takes the low nibbles for the first half of {n} weights": [
            *range(0, n, 2),
            *range(1, n, 2),
        ]
        for n in (8, 16, 64)
    },
    **{
        f"interleaves the halves of every {n} weights": [i // 2 + i % 2 * n // 2 for i in range(n)]
        for n in (8, 32)
    },
}


def _in_order(order: list[int], codes: Array, size: int) -> Array:
    return codes.reshape(-1, len(order))[:, order]


def _halves(codes: Array, size: int) -> Array:
    return codes.reshape(-1, size // 2, 2).transpose(0, 2, 1)


@cause(
    "nibble-order",
    "fault",
    "Takes int4 weights, or narrower ones, out of their bytes in the wrong order.",
    "The even element is in the low nibble, and the next one in the high nibble. NF4 has it the "
    "other way round, and GGUF pairs j with j + 16, 32 or 64.",
)
def nibble_order(clues: Clues) -> Iterator[Edit]:
    yield from for_formats(clues, places.code_orders)
    swapped = _unpacked(
        "swaps the two nibbles of each byte", lambda c, g: c.reshape(-1, 2)[:, ::-1]
    )
    yield swapped
    if not clues.is_as_gross_as(swapped):
        return
    yield _unpacked("takes the low nibbles for the first half of a group", _halves)
    text = "takes the low nibbles for the first half of 32 weights"
    yield _unpacked(text, lambda c, g: _halves(c, 32), 32)
    for text, order in _ORDERS.items():
        yield _unpacked(text, partial(_in_order, order), len(order))


_LOW, _HIGH = slice(0, None, 2), slice(1, None, 2)
# From the right code to the one that a kernel makes of it.
_NUMBERS: dict[str, Callable[[Array], Array]] = {
    "reads {} nibble as two's complement": lambda c: (c & 15) - 8,
    "does not subtract 8 from {} nibble": lambda c: c + 8,
    "does not extend the sign of a negative code in {} nibble": lambda c: c & 15,
    "sign-extends {} nibble and then subtracts 8": lambda c: c - 16 * (c >= 0),
}


def _at(place: slice, misread: Callable[[Array], Array], codes: Array, size: int) -> Array:
    flat = codes.astype(np.int16).ravel()
    flat[place] = misread(flat[place])
    return flat


def _unmasked(codes: Array, size: int) -> Array:
    flat = codes.astype(np.int16).ravel()
    flat[_LOW] += 16 * (flat[_HIGH] + 8)
    return flat


@cause(
    "nibble-sign",
    "fault",
    "Turns a nibble into the wrong number.",
    "A nibble holds code + 8: mask it, then subtract 8. It is not two's complement. GGUF "
    "subtracts half the range, unless the type has a minimum.",
)
def nibble_sign(clues: Clues) -> Iterator[Edit]:
    yield from for_formats(clues, values.nibble_signs)
    yield _unpacked("subtracts 7 from a nibble, not 8", lambda c, g: c + 1)
    # Kernels take the two nibbles out with different instructions, so one may be wrong alone.
    signed, *others = (
        _unpacked(text.format(which), partial(_at, place, misread))
        for which, place in {"a": slice(None), "a low": _LOW, "a high": _HIGH}.items()
        for text, misread in _NUMBERS.items()
    )
    yield signed
    if not clues.is_as_gross_as(signed) and not clues.is_as_gross_as(others[-1]):
        return
    yield from others
    yield _unpacked("does not mask a low nibble", _unmasked)
    yield _unpacked(
        "does not shift a high nibble down", partial(_at, _HIGH, lambda c: 16 * c + 120)
    )
