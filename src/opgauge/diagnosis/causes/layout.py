"""Axes that are mishandled: leading dimensions, channels-last, broadcasting, rows."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.numerics.dot import Weights
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Site

Rearrange = Callable[[Array], Array]  # takes the tensor of one call


def _reading(rearrange: Rearrange, x: Value, site: Site) -> Value:
    return x.each_call(lambda a: rearrange(a).reshape(a.shape))


def _unswapped(x: Array, first: int, second: int) -> Array:
    """The inverse of swapping two axes and reshaping back."""
    return x.reshape(x.swapaxes(first, second).shape).swapaxes(first, second)


def _leading_dimensions() -> Iterator[Edit]:
    rearrangements: list[tuple[str, int, Rearrange]] = [
        ("reads the first two dimensions swapped", 3, lambda x: x.swapaxes(0, 1)),
        ("writes the first two dimensions swapped", 3, lambda x: _unswapped(x, 0, 1)),
        ("reads the last two leading dimensions swapped", 4, lambda x: x.swapaxes(-3, -2)),
        (
            "reads the leading dimensions in reverse order",
            4,
            lambda x: x.transpose(*reversed(range(x.ndim - 1)), -1),
        ),
        ("repeats the first batch", 3, lambda x: np.broadcast_to(x[:1], x.shape)),
        ("repeats the first matrix", 4, lambda x: np.broadcast_to(x[(0,) * (x.ndim - 2)], x.shape)),
        ("takes K for the outer of two dimensions", 2, lambda x: _unswapped(x, -2, -1)),
        ("transposes the input", 2, lambda x: x.swapaxes(-2, -1)),
    ]
    for text, rank, rearrange in rearrangements:
        # At rank 3 the edits for rank 4 equal earlier ones, which are plainer.
        when = partial(lambda rank, site: site.value.ndim >= min(rank, 3), rank)
        yield Edit(text, "layer input", partial(_reading, rearrange), when)
    for text, rank, rearrange in rearrangements[4:]:
        when = partial(lambda rank, site: site.value.ndim >= rank, rank)
        text = f"{text}, in the second operand".replace("the input, in ", "")
        yield Edit(text, "second matrix", partial(_reading, rearrange), when)


def _first_rows(axis: int, y: Value, site: Site) -> Value:
    return y.where(site.flat_places(list(range(-y.ndim, -1)))[0] >= site.shape[axis], 0.0)


def _to_channels_last(x: Array) -> Array:
    return np.moveaxis(x, 1, -1)


def _from_channels_last(x: Array) -> Array:
    return np.moveaxis(x.reshape(_to_channels_last(x).shape), -1, 1)


def _both_ends(read: Rearrange, write: Rearrange, x: Value, site: Site) -> Value:
    return _reading(read if site.name == "layer input" else write, x, site)


def _is_image(site: Site) -> bool:
    return site.facts.get("image") or (site.scope.channel_axis != -1 and site.value.ndim > 2)


def _images(clues: Clues) -> Iterator[Edit]:
    text, at = "takes the input for channels-last", "layer input"
    yield Edit(text, at, partial(_reading, _from_channels_last), _is_image)
    text = "takes a channels-last input for channels-first"
    yield Edit(text, at, partial(_reading, _to_channels_last), _is_image)
    if not clues.sites("patches"):
        return

    def in_patches(text: str, rearrange: Rearrange) -> Edit:
        """`rearrange` takes [rows, taps..., channels]."""

        def change(windows: Value, site: Site) -> Value:
            inner = windows.shape[-site["rank"] - 1 :]
            return windows.map(lambda a: rearrange(a.reshape(-1, *inner)).reshape(a.shape))

        return Edit(text, "patches", change)

    def channels_first(p: Array) -> Array:
        return np.moveaxis(p, -1, 1)

    yield in_patches(
        "takes the weight for channels-last",
        lambda p: np.moveaxis(p.reshape(channels_first(p).shape), 1, -1),
    )
    yield in_patches("takes a channels-last weight for channels-first", channels_first)
    yield in_patches("flips the kernel", lambda p: np.flip(p, tuple(range(1, p.ndim - 1))))
    yield in_patches("transposes the kernel", lambda p: p.swapaxes(1, -2))
    at = "channels of groups"
    yield Edit("gives every group the first group's input", at, lambda c, s: c[[0] * len(c)])
    yield Edit("interleaves the groups' channels", at, lambda c, s: c.reshape(-1, len(c)).T)
    text = "leaves the result channels-last"
    yield Edit(text, "result 0", partial(_reading, _to_channels_last), _is_image, whole=True)
    text, both = "takes the input and the result for channels-last", ("layer input", "result 0")
    change = partial(_both_ends, _from_channels_last, _to_channels_last)
    yield Edit(text, both, change, _is_image, whole=True)


def _transposed(weights: Weights) -> Weights:
    value = weights.value
    return Weights(value.each_call(lambda a: a.reshape(a.shape[::-1]).T))


def _sequences(clues: Clues) -> Iterator[Edit]:
    if clues.sites("sequence"):
        text, read = "the batch and time dimensions swapped", partial(_unswapped, first=0, second=1)
        write = partial(np.swapaxes, axis1=0, axis2=1)
        both = ("layer input", "sequence")
        yield Edit(f"reads and writes {text}", both, partial(_both_ends, read, write))
        yield Edit(f"reads {text}", "layer input", partial(_reading, read))
        yield Edit(f"writes {text}", "sequence", partial(_reading, write))
    yield Edit(
        "reads the weights as [in, out]",
        "gru layer",
        lambda layer, site: layer._replace(
            input_weights=_transposed(layer.input_weights),
            hidden_weights=_transposed(layer.hidden_weights),
        ),
    )


_BROADCASTS: dict[str, Callable[[Array, tuple[int, ...]], Array]] = {
    "by cycling through the operand": np.resize,
    "by repeating each element": lambda a, shape: (
        a.ravel().repeat(np.prod(shape, dtype=int) // max(a.size, 1)).reshape(shape)
    ),
    "only the first element": lambda a, shape: np.resize(a.ravel()[:1], shape),
}


def _broadcast(spread: Callable[..., Array], operands: list[Value], site: Site) -> list[Value]:
    shape = np.broadcast_shapes(*(x.shape for x in operands))
    return [x if x.shape == shape else x.each_call(lambda a: spread(a, shape)) for x in operands]


def _operands() -> Iterator[Edit]:
    for text, spread in _BROADCASTS.items():
        yield Edit(
            f"broadcasts {text}",
            "operands",
            partial(_broadcast, spread),
            # A token's scale that is misread is `scale-index`.
            lambda s: len({x.shape for x in s.value}) > 1 and "scales" not in s.scope.operands,
        )
    yield Edit(
        "swaps the operands",
        "operands",
        lambda operands, site: operands[::-1],
        lambda site: len(site.value) == 2 and site.value[0].dtype == site.value[1].dtype,
    )


# Each takes the recorded axes, counted from the end, and the rank.
_AXES: dict[str, Callable[[tuple[int, ...], int], Any]] = {
    "along the last axis alone": lambda axes, rank: [-1],
    "along the first axis": lambda axes, rank: [-rank],
    "along the second axis": lambda axes, rank: [1 - rank],
    "one axis too early": lambda axes, rank: [axes[0] - 1],
    "one axis too late": lambda axes, rank: [axes[0] + 1],
    # Softmax in ONNX did this up to opset 12.
    "over its axis and all later ones": lambda axes, rank: range(axes[0], 0),
    "over all but the first axis": lambda axes, rank: range(1 - rank, 0),
    "over the whole tensor": lambda axes, rank: range(-rank, 0),
}


def _other_axes(choose: Callable[..., Any], axes: tuple[int, ...], site: Site) -> tuple[int, ...]:
    return tuple(a for a in choose(axes, site["rank"]) if -site["rank"] <= a < 0) or axes


@cause(
    "layout",
    "fault",
    "Mishandles leading dimensions, channels-last, broadcasting, an axis or an order.",
    "Tensors are row-major in the order of the graph's shapes, and its operands, axes and taps "
    "count as PyTorch's do: convert at the kernel's edges.",
)
def layout(clues: Clues) -> Iterator[Edit]:
    yield from _sequences(clues)
    yield from _leading_dimensions()
    if clues.sites("layer input") and not clues.sites("patches", "sequence"):
        for text, axis in (
            ("computes only the first matrix", -2),
            ("takes the first dimension for M", 0),
        ):
            yield Edit(text, "result 0", partial(_first_rows, axis), lambda s: s.value.ndim > 2)
        for text, read in (
            ("reads the weights transposed", lambda w: _unswapped(w, -2, -1)),
            ("reads transposed weights as if they were not", lambda w: w.mT),
        ):
            if clues.is_far_off:  # it takes all the weights to try
                yield Edit(text, "weights", partial(_reading, read), whole=True)
    yield from _operands()
    for text, choose in _AXES.items():
        yield Edit(f"normalizes {text}", "axes", partial(_other_axes, choose), lambda s: s.value)
    yield Edit("pairs the channels the other way", "interleaved", lambda way, site: not way)
    yield from _images(clues)
