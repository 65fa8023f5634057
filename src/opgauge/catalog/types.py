"""Ops and schemes, the two independent axes of the catalog."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from opgauge.package import EncodedWeight
from opgauge.package.dtypes import METHOD_DTYPES, Array, DType

if TYPE_CHECKING:
    import torch

# The names of cases taken from ExecuTorch's test suite start with this.
SUITE_PREFIX = "suite_"
# The schemes whose activations are codes, with one calibrated scale for a whole tensor.
STATIC = ("int8", "int16x8")


@dataclass(frozen=True)
class Example:
    """A model and its inputs, already in the dtype of the method."""

    model: torch.nn.Module
    samples: Sequence[Sequence[Array]]  # the inputs of each call; of one shape, but see `Case`
    # Computes `precise` from float64 inputs, for a model that can't itself run in float64.
    precise: Callable[..., Any] | None = None
    # What a scheme calibrates on. None: the samples.
    calibration: Sequence[Sequence[Array]] | None = None
    # With more than one, `samples` lists the calls of one sample after another. In each call but
    # a sample's first, the inputs that `carry` maps outputs to are replaced by golden's last ones.
    calls_per_sample: int = 1
    carry: Mapping[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Case:
    """A model and its inputs. Only the catalog's own declare `weight_widths` and `layers`, so
    that they can be selected without torch; those of any other are found by running it.

    `Case.of(name, model, first, second)` has two samples, which must be of one shape unless
    `dynamic=True`. `dtypes=("f32",)` and `schemes=("8da4w_*",)` keep it to some dtypes or schemes,
    and `non_finite=True` allows infinities and NaN in `golden`, which are otherwise refused.

    To make other data for each dtype, write `Case(name, build)`, where `build(rng, dtype)` returns
    an `Example(model, samples)`. For a model that can't run in float64, give that a function as
    `precise`. The global generators of torch and NumPy are seeded while your code runs, so random
    weights repeat.
    """

    name: str
    # Called once for each dtype and scheme, with a generator seeded by the op's and case's names.
    build: Callable[[np.random.Generator, DType], Example]
    dtypes: tuple[str, ...] | None = None  # None: all of the op's
    weight_widths: tuple[int, ...] = ()  # the last axis of each linear's and embedding's weight
    non_finite: bool = False  # whether `golden` is meant to hold infinities or NaN
    layers: tuple[str, ...] = ()  # the kinds of op in its model: "linear", "conv2d", "tanh"
    schemes: tuple[str, ...] = ("*",)  # globs, for a probe that means something under only some
    not_under: tuple[str, ...] = ()  # schemes under which it means nothing
    captured: str | None = None  # the class of the layer, if it was taken from a real model
    # Whether its samples differ in shape. They are then the calls of one sample, on one method
    # whose sizes run from the least to the greatest that they have.
    dynamic: bool = False
    coverage: str | None = None  # of a captured layer: what its model's cases leave out

    @classmethod
    def of(cls, name: str, model: Callable[..., Any], *samples: Any, **fields: Any) -> Case:
        """A case of a module or a function, which is cast to each dtype with its inputs.

        A sample is a tensor, a tuple of arguments or a mapping of keyword arguments. `fields` are
        those of `Case`.
        """
        from opgauge.catalog.foreign import builder

        return cls(name, builder(name, model, samples), **fields)


@dataclass(frozen=True)
class ForeignCase(Case):
    """A case that has been run once. If it can't be recorded, it is skipped with the reason."""

    checksum: int = 0  # of its weights and inputs, which may come from a file or a download
    size: int = 0  # of those, in bytes


@dataclass(frozen=True)
class Op:
    """Cases under one name. An op that is named like one of the catalog adds to its packages."""

    name: str
    cases: Callable[[], Iterable[Case]]
    dtypes: tuple[str, ...] = tuple(METHOD_DTYPES)
    description: str = ""


@dataclass(frozen=True)
class QuantizedWeight:
    """The tensors that a quantized model keeps in place of one four-bit weight."""

    codes: torch.Tensor  # int8 [N, K]
    scales: torch.Tensor  # [N, K / group_size]
    zero_points: torch.Tensor
    quant_min: int
    quant_max: int
    group_size: int


@dataclass(frozen=True)
class Scheme:
    """A way to quantize a model. This base class leaves it as it is.

    `quantize` gives the model for `golden`, and may calibrate on its samples. `decode` gives the
    model for `precise`, so a scheme that quantizes activations must override it. A case that
    `quantize` leaves unchanged is skipped, so that no package of floats bears a scheme's name.
    """

    name: str
    description: str = ""

    @property
    def weight_only(self) -> bool:
        """If so, a package that has a linear gets the sample set `golden-int8_act` too."""
        return False

    def fits(self, case: Case, dtype: str) -> bool:
        """Whether to record `case` in `dtype`, judging by its `layers` and `weight_widths`."""
        return True

    def preload(self) -> None:
        """Import what `quantize` needs, so that it is done once for all packages."""

    def quantize(
        self, model: torch.nn.Module, samples: Sequence[Sequence[torch.Tensor]]
    ) -> torch.nn.Module:
        """The quantized model: `model` changed in place, or a new one.

        Raises `Unsupported` if the model turns out not to fit.
        """
        return model

    def weights(self, quantized: torch.nn.Module) -> Mapping[str, QuantizedWeight | EncodedWeight]:
        """The weights to store packed, by parameter name."""
        return {}

    def for_further_calls(self, quantized: torch.nn.Module) -> torch.nn.Module:
        """A model that gives the very same outputs, and may be quicker as it is not traced."""
        return quantized

    def decode(self, quantized: torch.nn.Module) -> torch.nn.Module:
        """A float64 copy, with weights decoded exactly and activations left unquantized."""
        import torch

        def widened(weight: torch.Tensor) -> torch.Tensor:
            coded = hasattr(weight, "__tensor_flatten__")  # a subclass, such as torchao's
            return (weight.dequantize() if coded else weight).detach().to(torch.float64, copy=True)

        # Seeding deepcopy's memo swaps each weight for its value, and spares a copy of it.
        swaps = {
            id(weight): torch.nn.Parameter(widened(weight), requires_grad=False)
            for weight in quantized.parameters()
            if weight.is_floating_point()
        }
        return copy.deepcopy(quantized, swaps).double()
