"""Activation functions: tables that are misread, overflow inside, and other formulas."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import replacing, setting, together
from opgauge.numerics.formats import F16, F32, Format
from opgauge.numerics.functions import FUNCTIONS, Function, gelu_argument, sigmoid
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Site

_ENTRIES: dict[str, Callable[[Array], Array]] = {
    "the next code": lambda codes: np.minimum(codes + 1, 127),
    "the code before": lambda codes: np.maximum(codes - 1, -128),
    "the next code, wrapping around": lambda codes: (codes + 129) % 256 - 128,
    "the code before, wrapping around": lambda codes: (codes + 127) % 256 - 128,
    "the next code, past the end too": lambda codes: codes + 1,
    "a signed code as an unsigned one": lambda codes: codes % 256 - 128,
}


def _looked_up(index: Callable[[Array], Array], x: Value, site: Site) -> Value:
    assert x.grid is not None
    center = x.grid.values(index(x.grid.codes(x.center)))
    return replace(x, center=center).widened(2 * F32.roundoff * np.abs(center))


@cause(
    "table-index",
    "fault",
    "Reads a lookup table at the wrong code.",
    "Build 256 entries from -128, whatever quant_min is, and index them by code + 128.",
)
def table_index(clues: Clues) -> Iterator[Edit]:
    for text, index in _ENTRIES.items():
        yield Edit(f"looks up {text}", "table index", partial(_looked_up, index))


def _overflowing(
    exponent: Callable[[Array], Array], form: Format, result: float, old: Function, site: Site
) -> Function:
    limit = np.log(form.largest)
    return old._replace(exact=lambda x: np.where(exponent(x) > limit, result, old.exact(x)))


def _quotients() -> Iterator[tuple[tuple[str, ...], str, Callable[[Array], Array]]]:
    """Functions, a formula for them, and the argument of the exponential that may overflow."""
    for name, inner in (("tanh", np.positive), ("gelu_tanh", gelu_argument)):
        yield (name,), "(exp(2x) - 1) / (exp(2x) + 1)", lambda x, f=inner: 2 * f(x)  # type: ignore[misc]
        yield (name,), "(1 - exp(-2x)) / (1 + exp(-2x))", lambda x, f=inner: -2 * f(x)  # type: ignore[misc]
        yield (name,), "sinh(x) / cosh(x)", lambda x, f=inner: np.abs(f(x))  # type: ignore[misc]
    yield ("sigmoid", "silu"), "the sigmoid exp(x) / (1 + exp(x))", np.positive


@cause(
    "activation-overflow",
    "fault",
    "An exponential inside tanh, sigmoid, GELU or softplus overflows.",
    "Clamp the argument first, or take exp of -abs(x) only.",
)
def activation_overflow(clues: Clues) -> Iterator[Edit]:
    """Infinity over infinity. In a result, NaN stands for any value that is not finite."""
    for form in (F32, F16):
        for names, formula, exponent in _quotients():
            at, text = tuple(f"function {n}" for n in names), f"overflows {form.name} in {formula}"
            yield Edit(text, at, partial(_overflowing, exponent, form, np.nan))
            # NaN stands for any code, which says too little; most casts make it zero.
            yield Edit(
                f"{text}, and quantizes NaN as zero",
                at,
                partial(_overflowing, exponent, form, 0.0),
                lambda site: site["argument"].is_codes,
            )
        text = f"overflows {form.name} in log(1 + exp(x))"
        inner = Edit(text, "function softplus", partial(_overflowing, np.positive, form, np.inf))
        yield inner
        if clues.nodes(inner):
            lost = setting("", "argument threshold", np.inf, lambda s: np.isscalar(s.value))
            yield together(f"{text}, and has no threshold", inner, lost)


@cause(
    "gelu-form",
    "convention",
    "Computes another form of GELU than the graph asks for.",
    "Follow the op's `approximate` argument: erf for 'none', the cubic and tanh for 'tanh'.",
)
def gelu_form(clues: Clues) -> Iterator[Edit]:
    exact, by_tanh = "function gelu", "function gelu_tanh"
    yield setting("approximates GELU by tanh", exact, FUNCTIONS["gelu_tanh"])
    yield setting("computes the exact GELU", by_tanh, FUNCTIONS["gelu"])
    text = "approximates GELU by x * sigmoid(1.702 x)"
    yield replacing(text, (exact, by_tanh), exact=lambda x: x * sigmoid(1.702 * x))
