"""A bias that is dropped, repeated, mis-scaled or clipped."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis import channel_errors
from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import changing, times
from opgauge.diagnosis.partial_sums import group_scales, has_codes, has_dynamic_integer_sums
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Kind, Site

_NAMED_FACTORS = {0.0: "drops the bias", 2.0: "adds the bias twice", -1.0: "subtracts the bias"}
_FEWEST_VALUES = 4  # with fewer, any offset would look like a mis-scaled bias
_ALL = (Kind.BIAS, "norm bias")


def _times(factor: float) -> Edit:
    if factor in _NAMED_FACTORS:
        return Edit(_NAMED_FACTORS[factor], _ALL, lambda bias, site: times(bias, factor))
    # In a GRU, any other factor is `gru-bias-scale`.
    text = f"multiplies the bias by {factor:g}"
    return Edit(text, ("bias", "norm bias"), lambda bias, site: times(bias, factor))


def _clipped(limit: float) -> Edit:
    return changing(f"clips the bias at ±{limit:g}", "bias", lambda b: b.clip(-limit, limit))


_OTHER_CHANNELS: dict[str, Callable[[Array], Array]] = {
    "the first channel to all": lambda channels: 0 * channels,
    "the next channel": lambda channels: channels + 1,
    "the channel before": lambda channels: channels - 1,
}


def _has_channels(site: Site) -> bool:
    whole = site.scope.operands.get("bias")
    return isinstance(whole, Value) and whole.ndim == 1 and whole.shape[0] > 1


def _channels(bias: Value, site: Site) -> tuple[Array, int]:
    """The channel of each element of a bias, and how many there are in all."""
    (count,) = site.scope.operands["bias"].shape
    return site.scope.window.along(site.scope.channel_axis, count).reshape(bias.shape), count


def _misread(pick: Callable[[Array], Array], bias: Value, site: Site) -> Value:
    whole: Value = site.scope.operands["bias"]
    channels, count = _channels(bias, site)
    return replace(whole[pick(channels) % count], grid=bias.grid)


def _in_whole_tiles(tile: int, bias: Value, site: Site) -> Value:
    channels, count = _channels(bias, site)
    return bias.where(channels >= count - count % tile, 0.0)


def _in_tile(tile: int, channels: Array) -> Array:
    return channels % tile


def _slices(count: int, site: Site) -> int:
    return int(-(-site["terms"].count // count))


def _has_slices(count: int, site: Site) -> bool:
    return _slices(count, site) > 2  # twice has an edit of its own


def _has_weight(site: Site) -> bool:
    return isinstance(site.scope.operands.get("weight"), Value) and _has_channels(site)


def _weighted(bias: Value, site: Site) -> Value:
    weight: Value = site.scope.operands["weight"]
    return (bias * weight[_channels(bias, site)[0]]).held()


def _token_scales(site: Site) -> Any:
    return site["terms"].left.scales


def _group_scales(site: Site) -> Any:
    """[..., 1, N, groups]."""
    return group_scales(site["terms"])


def _has_token_scales(site: Site) -> bool:
    left = site["terms"].left
    return left.codes is not None and not left.value.is_codes and np.shape(left.scales)[-1] == 1


def _by(text: str, factor: Callable[[Site], Any], when: Callable[[Site], Any]) -> Edit:
    return Edit(text, "bias", lambda bias, site: times(bias, factor(site)), when)


def _as_int32(pick: Callable[[Array], Array], rounds: bool, bias: Value, site: Site) -> Value:
    step = _token_scales(site) * pick(_group_scales(site))
    codes = (bias.center / step).clip(-(2**31), 2**31 - 1)
    return replace(bias, center=(np.rint(codes) if rounds else codes) * step)


@cause(
    "bias",
    "fault",
    "Drops, repeats, mis-scales or clips the bias.",
    "Add each bias once, in full: a float bias in float32 after every scale, and an int32 one, "
    "at its own scale, to the accumulator.",
)
def bias(clues: Clues) -> Iterator[Edit]:
    yield from map(_times, _NAMED_FACTORS)
    # Another channel's bias, or a part of it, is off by about as much as none at all.
    is_alike = clues.within_reach(_times(-1.0))
    for name in ("hidden bias", "input bias"):
        yield changing(f"drops the {name}", name, np.zeros_like)
    yield Edit(
        "exchanges the input bias and the hidden bias",
        "gru layer",
        lambda layer, site: layer._replace(
            input_bias=layer.hidden_bias, hidden_bias=layer.input_bias
        ),
    )
    for which, pick in _OTHER_CHANNELS.items() if is_alike else ():
        yield Edit(f"adds the bias of {which}", _ALL, partial(_misread, pick), _has_channels)
    if is_alike and not clues.are_all_wrong:
        for tile in (4, 8, 16, 32):
            text = f"drops the bias of the channels past a multiple of {tile}"
            yield Edit(text, _ALL, partial(_in_whole_tiles, tile), _has_channels)
    if is_alike and channel_errors.may_be_constant(clues):
        for tile in (4, 8, 16, 32, 64):
            text, pick = f"adds the first {tile} biases to every tile", partial(_in_tile, tile)
            yield Edit(text, _ALL, partial(_misread, pick), _has_channels)
    for count in () if is_alike else (32, 64, 128, 256, 512, 1024):
        text = f"adds the bias once for every {count} terms"
        yield _by(text, partial(_slices, count), partial(_has_slices, count))
    yield Edit("adds a norm's bias before its weight", "norm bias", _weighted, _has_weight)
    yield _by("adds the bias once for each group", lambda s: _group_scales(s).shape[-1], has_codes)
    yield _by("adds the bias before the activation scale", _token_scales, _has_token_scales)
    yield _by(
        "adds the bias before the first group's scale",
        lambda s: _group_scales(s)[..., 0],
        has_codes,
    )
    yield _by(
        "decodes the bias with the weight's scale",
        lambda site: _group_scales(site)[..., 0] / site.value.grid.scale,
        lambda site: has_codes(site) and site.value.grid is not None,
    )
    for which, pick in (
        ("the first group's scale", lambda scales: scales[..., 0]),
        ("the largest group scale", lambda scales: scales.max(-1)),
    ):
        for verb in ("clips", "rounds"):
            yield Edit(
                f"{verb} the bias to an int32 at {which}",
                "bias",
                partial(_as_int32, pick, verb == "rounds"),
                has_dynamic_integer_sums,
            )
    values = [site.value.center for site in clues.sites("bias", "norm bias")]
    if any(len(np.unique(center)) >= _FEWEST_VALUES for center in values):
        yield from map(_times, clues.tuned(_times, 1.0, 0.9375))
        largest = max(float(np.abs(center).max()) for center in values)
        limits = clues.tuned(_clipped, largest, largest / 2)
        yield from (_clipped(limit) for limit in limits if limit > 0)
    if channel_errors.are_constant(clues):
        yield channel_errors.any_bias(clues)
