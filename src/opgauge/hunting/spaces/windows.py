"""Convolutions and pooling. The attributes of an axis end in `_h` or `_w`."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from opgauge.drafts import Draft, DraftScheme
from opgauge.drafts.ops.layers import transposed_size, window_count
from opgauge.hunting.parameters import Band, Choice, Number, Parameter, Size
from opgauge.hunting.space import Make, Settings, Space
from opgauge.hunting.spaces.common import factor, make_multiple, operand
from opgauge.hunting.values import NOT_FINITE, Data

_RANGES = {
    "kernel": [
        Band(3, [1]),
        Band(2, [2]),
        Band(3, [3]),
        Band(2, range(4, 8)),
        Band(0.4, range(8, 18)),
    ],
    "stride": [Band(6, [1]), Band(3, [2]), Band(1.5, [3, 3, 4, 5, 8])],
    "padding": [Band(5, [0]), Band(3, [1]), Band(2, [2, 2, 3, 4, 7])],
    "dilation": [Band(7, [1]), Band(2, [2]), Band(1, [3, 3, 4, 6])],
    "output_padding": [Band(3, [0]), Band(2, [1, 1, 2, 3])],
}
_GROUPS = [Band(10, [1]), Band(3, [2, 3, 4]), Band(1.5, [5, 7, 8, 9, 16, 17, 32, 33])]


@dataclass(frozen=True)
class Windows(Space):
    """The input is [B, C, H, W], or without H."""

    axes: str = "hw"
    attributes: Sequence[str] = ("kernel", "stride", "padding", "dilation")

    def geometry(self) -> list[Parameter]:
        numbers = [
            Number(f"{name}_{axis}", _RANGES[name], f"{name}_h" if number else None)
            for name in self.attributes
            for number, axis in enumerate(self.axes)
        ]
        return [*(Size(axis.upper()) for axis in self.axes), *numbers]

    def each(self, s: Settings, name: str) -> list[int]:
        """An attribute for each axis. The one that a space may lack is the dilation."""
        return [getattr(s, f"{name}_{axis}", 1) for axis in self.axes]

    def image(self, s: Settings) -> list[int]:
        return [getattr(s, axis.upper()) for axis in self.axes]

    def outputs(self, s: Settings) -> list[int]:
        given = (self.each(s, name) for name in ("kernel", "stride", "padding", "dilation"))
        ceil = [getattr(s, "ceil_mode", False)] * len(self.axes)
        return list(map(window_count, self.image(s), *given, ceil))

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        """The padded image must hold the kernel."""
        settings = vars(s)
        for axis, dilation in zip(self.axes, self.each(s, "dilation"), strict=True):
            size, kernel = axis.upper(), f"kernel_{axis}"
            while size in kept and self._shortfall(s, axis, dilation) > 0:
                settings[kernel] -= 1
            settings[size] += max(self._shortfall(s, axis, dilation), 0)

    def _shortfall(self, s: Settings, axis: str, dilation: int) -> int:
        kernel, padding = getattr(s, f"kernel_{axis}"), getattr(s, f"padding_{axis}")
        return int(dilation * (kernel - 1) + 1 - 2 * padding - getattr(s, axis.upper()))

    def derived(self, s: Settings) -> dict[str, Any]:
        found = {f"out_{axis}": n for axis, n in zip(self.axes, self.outputs(s), strict=True)}
        for name in self.attributes if len(self.axes) > 1 else ():
            found[f"max({name}_h, {name}_w)"] = max(self.each(s, name))
        return found


@dataclass(frozen=True)
class Convolution(Windows):
    """From C channels to N."""

    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        return [
            *(Size("B", minor=True, empty=True), Size("C"), Size("N"), *self.geometry()),
            *(Number("groups", _GROUPS), Choice("bias")),
            *factor("x", scheme),
            *factor("weight", scheme, finite=True),
        ]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        make_multiple(s, ["C", "N"], "groups", kept)
        super().tidy(s, kept)

    def work(self, s: Settings) -> float:
        taps, places = math.prod(self.each(s, "kernel")), s.B * math.prod(self.outputs(s))
        products = s.N * s.C // s.groups * taps * (1 + places / 10)
        read = s.B * s.C * math.prod(self.image(s)) + places * (s.C * taps / 2 + s.N)
        return float(read + products + 200 * s.groups)

    def derived(self, s: Settings) -> dict[str, Any]:
        return super().derived(s) | {"C // groups": s.C // s.groups, "N // groups": s.N // s.groups}

    def weight_axes(self, s: Settings) -> list[int]:
        return [s.N, s.C // s.groups]

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        x, kernel = data("x", s.B, s.C, *self.image(s)), self.each(s, "kernel")
        first, second = self.weight_axes(s)
        weight = data("weight", first, second * math.prod(kernel)).reshape(first, second, *kernel)
        gain = 2.0 ** (s.x_exponent + s.weight_exponent)
        bias = data("bias", s.N, gain=gain) if s.bias else None
        attributes = {name: self.each(s, name) for name in self.attributes[1:]}
        return make(x, weight, bias, groups=s.groups, **attributes)


@dataclass(frozen=True)
class Transposed(Convolution):
    attributes: Sequence[str] = tuple(_RANGES)

    def outputs(self, s: Settings) -> list[int]:
        return list(map(transposed_size, self.image(s), *(self.each(s, name) for name in _RANGES)))

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        make_multiple(s, ["C", "N"], "groups", kept)
        settings = vars(s)
        for number, axis in enumerate(self.axes):
            most = max(settings[f"stride_{axis}"], settings[f"dilation_{axis}"]) - 1
            settings[f"output_padding_{axis}"] = min(settings[f"output_padding_{axis}"], most)
            while self.outputs(s)[number] < 1:
                settings[f"padding_{axis}"] -= 1

    def weight_axes(self, s: Settings) -> list[int]:
        return [s.C, s.N // s.groups]


@dataclass(frozen=True)
class Pooling(Windows):
    def parameters(self, scheme: DraftScheme) -> Sequence[Parameter]:
        own: list[Parameter] = [Choice("ceil_mode"), Choice("batched", (True, False), usual=5)]
        if self.op == "avg_pool2d":
            own += [Choice("count_include_pad", (True, False))]
            own += [Choice("divisor_override", (None, 1, 3, 16), usual=8)]
            own += operand("x", scheme, highest=100)
        else:
            own += operand("x", scheme, [*NOT_FINITE, "masked tiles"])
        return [Size("B", minor=True, empty=True), Size("C"), *self.geometry(), *own]

    def tidy(self, s: Settings, kept: Collection[str]) -> None:
        s.batched |= s.B != 1 and "B" in kept
        s.B = s.B if s.batched else 1
        settings = vars(s)
        for _ in range(max(self.each(s, "padding")) + 1):  # a smaller kernel allows less padding
            super().tidy(s, kept)
            for axis, dilation in zip(self.axes, self.each(s, "dilation"), strict=True):
                # Every window must hold an element, and not step over the whole image.
                most = settings[f"kernel_{axis}"] // 2 * (settings[axis.upper()] >= dilation)
                settings[f"padding_{axis}"] = min(settings[f"padding_{axis}"], most)
        super().tidy(s, kept)

    def work(self, s: Settings) -> float:
        windows = math.prod(self.outputs(s)) * math.prod(self.each(s, "kernel"))
        return float((s.B * s.C + 1) * (math.prod(self.image(s)) + windows))

    def derived(self, s: Settings) -> dict[str, Any]:
        given = (self.each(s, name) for name in ("kernel", "stride", "padding", "dilation"))
        whole = list(map(window_count, self.image(s), *given))
        return super().derived(s) | {"a_window_overhangs": whole != self.outputs(s)}

    def build(self, s: Settings, data: Data, make: Make) -> Draft:
        x = data("x", *[s.B] * s.batched, s.C, s.H, s.W)
        geometry = [self.each(s, name) for name in self.attributes]
        options = (s.count_include_pad, s.divisor_override) if self.op == "avg_pool2d" else ()
        return make(x, *geometry, s.ceil_mode, *options)


SPACES = [
    Convolution("conv1d", "w"),
    Convolution("conv2d"),
    Transposed("conv_transpose2d"),
    Pooling("max_pool2d"),
    Pooling("avg_pool2d", attributes=("kernel", "stride", "padding")),
]
