"""Ops without a sum: functions of one element, arithmetic on two, and those that only select."""

from typing import Any

import numpy as np

from opgauge.drafts import Draft, schemes
from opgauge.drafts.ops.plain import FUNCTIONS
from opgauge.fingerprinting import aspects
from opgauge.fingerprinting.aspects import RARE_CASTS, SCALE_CASTS, each_rounding, rounding
from opgauge.fingerprinting.data import ProbeData, shortened
from opgauge.fingerprinting.family import Family, Subject, Tiers
from opgauge.fingerprinting.probe import Sizes
from opgauge.fingerprinting.ways import Option
from opgauge.fingerprinting.weights import weights
from opgauge.package.dtypes import Array

_SHAPE = (31, 67)  # odd, so that every vector width leaves a tail
_POSITIVE = ("log", "log2", "log10", "sqrt", "rsqrt")
_OTHER_FORMS: dict[str, dict[str, Any]] = {"gelu": {"approximate": "tanh"}, "elu": {"alpha": 1.3}}


class _Elements(Family):
    inputs: tuple[str, ...] = ("input",)

    def tiers(self, subject: Subject) -> Tiers:
        places = ("outputs", *self.inputs)
        common = [rounding(*self.inputs), *each_rounding(*places)]
        if subject.is_static:
            return Tiers([*common, aspects.REQUANTIZERS])
        rare = each_rounding(*places, casts=RARE_CASTS)
        return Tiers(common, aspects.flushing(*places), rare=rare)

    def rooms(self, subject: Subject, sizes: Sizes) -> list[Option]:
        if subject.is_static:
            return [{"requantize": "any"}]
        return [] if self.functions(subject) else [{"rounding": "either way"}]

    def _values(self, data: ProbeData) -> Array:
        if data.has_denormals:
            return data.rows(*_SHAPE)
        values = data.spread(*_SHAPE) * data.signs(*_SHAPE)
        return np.where(data.rng.random(_SHAPE) < 0.25, shortened(values), values)


class Function(_Elements):
    ops = (*FUNCTIONS, "elu", "softplus")

    def survey(self, subject: Subject) -> list[Sizes]:
        """Far from zero an engine may have a fault, and that must not hide what it does nearby."""
        forms: list[Sizes] = [{}, {"other form": 1}] if subject.op in _OTHER_FORMS else [{}]
        return forms + [{**form, "wide": 1} for form in forms if not subject.is_static]

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        if subject.is_static:
            calls = [data.rng.uniform(0.1 if subject.op in _POSITIVE else -3.7, 4.3, _SHAPE)]
        else:
            calls = [self._arguments(subject, "wide" in sizes, data) for _ in range(2)]
        if subject.op == "log1p" or subject.op in _POSITIVE:
            calls = [np.where(x < -0.95 * (subject.op == "log1p"), -x, x) for x in calls]
        options = _OTHER_FORMS[subject.op] if "other form" in sizes else {}
        return subject.draft([[x] for x in calls], **options)

    def _arguments(self, subject: Subject, is_wide: bool, data: ProbeData) -> Array:
        """The worst error of an approximation may lie anywhere, so they cover its domain."""
        x = self._values(data)
        if data.has_denormals:  # or with a tiny result
            x[::3] = -data.rng.uniform(8, 100, x[::3].shape)
        elif is_wide:
            x *= np.ldexp(1.0, data.rng.integers(-14, 13, _SHAPE))
            x[::4] = data.rng.uniform(-85, 85, x[::4].shape)
            x = np.fmod(x, 9 if subject.dtype == "f16" else 85) if subject.op == "exp" else x
        else:
            x[1::2] = data.rng.uniform(-9, 9, x[1::2].shape)
            x[0] = 1 + np.ldexp(data.normal(_SHAPE[1]), data.rng.integers(-12, -2, _SHAPE[1]))
        return x

    def tiers(self, subject: Subject) -> Tiers:
        tiers = super().tiers(subject)
        if subject.op not in ("gelu", "silu", "sigmoid"):
            return tiers
        steps = rounding("function_steps", casts=aspects.steps(subject.dtype))
        tables = [aspects.lookups(name) for names in self.functions(subject) for name in names]
        return tiers._replace(common=[*tiers.common, steps, *tables])

    def functions(self, subject: Subject) -> list[tuple[str, ...]]:
        # A table of 256 codes is exact. One for int16 may interpolate.
        if subject.op in ("relu", "relu6") or subject.scheme == "int8":
            return []
        return [{"gelu": ("gelu", "gelu_tanh"), "elu": ("exp",)}.get(subject.op, (subject.op,))]


class Binary(_Elements):
    ops, inputs = ("add", "sub", "mul", "div"), ("input", "other_inputs")

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        first, second = self._values(data), self._values(data)
        if data.has_denormals and subject.op in ("mul", "div"):
            second = data.spread(*_SHAPE) * np.resize([1, 256, 1 / 256], _SHAPE[1])
        if data.has_denormals and subject.op == "mul":
            first[:, ::2], second[:, ::2] = second[:, ::2].copy(), first[:, ::2].copy()
        if subject.is_static:
            second += np.sign(second)  # no divisor has the code of zero
        return subject.draft([[first, second]])

    def functions(self, subject: Subject) -> list[tuple[str, ...]]:
        return [("outputs",)] if (subject.op, subject.scheme) == ("div", "float") else []


class Maximum(_Elements):
    ops = ("amax", "max_pool2d")

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        x = data.rows(32, 64) if data.has_denormals else data.normal(32, 64)
        return subject.draft([[x.reshape(1, 32, 8, 8)]], [-1] if subject.op == "amax" else 2)


class Embedding(_Elements):
    ops, inputs = ("embedding",), ()

    def build(self, subject: Subject, sizes: Sizes, data: ProbeData) -> Draft:
        shape = 24, max(128, schemes()[subject.scheme].width_step)
        return subject.draft([[data.rng.permutation(24)[None]]], weights(subject, data, shape))

    def tiers(self, subject: Subject) -> Tiers:
        common = [rounding("scales", casts=SCALE_CASTS), rounding("outputs")]
        common.append(rounding("unsigned_products", casts=aspects.steps(subject.dtype)))
        return Tiers(
            common, aspects.flushing("outputs"), rare=[rounding("outputs", casts=RARE_CASTS)]
        )


FAMILIES = [Function(), Binary(), Maximum(), Embedding()]
