"""Operands rounded to a narrower type than the op's."""

from collections.abc import Iterator
from functools import partial
from itertools import permutations
from operator import methodcaller
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import is_16_bit, listed, replacing, rounding, times, together
from opgauge.numerics import stepwise
from opgauge.numerics.formats import BF16, F16, F32, TF32, Format, Rounding, cut_if_even, half_away
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Kind, Site

_WAYS: list[tuple[str, Format, Rounding]] = [
    *(("rounds", narrow, np.rint) for narrow in (F16, BF16, TF32)),
    ("rounds, with halves away from zero,", TF32, half_away),
    *(("truncates", narrow, np.trunc) for narrow in (TF32, BF16, F16)),
]
_MOST_INPUTS = 6  # that are each tried alone
_WEIGHT_CASTS: dict[str, Rounding] = {
    "the weights too": np.rint,
    "truncates the weights": np.trunc,
    "truncates each weight whose last kept bit is even": cut_if_even,
}


def _operands(clues: Clues) -> dict[str, tuple[str, ...]]:
    """What may be rounded, and its sites."""
    left, right = clues.names(Kind.LEFT), clues.names(Kind.RIGHT)
    if not left:
        return {"its inputs": (Kind.INPUT,)} | (
            {"the first input": ("first input",), "all inputs but the first": ("other inputs",)}
            if clues.sites("other inputs")
            else {}
        )
    operands: dict[str, tuple[str, ...]] = {
        "both operands": (Kind.LEFT, Kind.RIGHT),
        listed(left): (Kind.LEFT,),
        listed(right): (Kind.RIGHT,),
    }
    if clues.sites(Kind.BIAS):
        operands["both operands and the bias"] = (Kind.LEFT, Kind.RIGHT, Kind.BIAS)
        operands[f"{listed(right)} and the bias"] = (Kind.RIGHT, Kind.BIAS)
    # Where activations are quantized, it matters whether they are rounded first.
    if len(left) > 1 or not clues.is_one_node or clues.focus.start.edits:
        operands["its inputs"] = (Kind.INPUT,)
        operands |= {listed([name]): (name,) for name in (*left, *right) if len(left) > 1}
    return operands


def scaled_first(narrow: Format, power: float, x: Value, site: Site) -> Value:
    factor = abs(site["scale"]) ** power or 1.0
    return times(
        (x * factor).widened(2 * x.unit * np.abs(x.center * factor)).rounded(narrow), 1 / factor
    )


def _decoded_in_steps(narrow: Format, values: Array, site: Site) -> Array:
    scaled = narrow.round((site["codes"] + site["offset"]) * site["scales"])
    added = site.facts.get("minimums", 0.0) - site["offset"] * site["scales"]
    return narrow.round(scaled + narrow.round(added))


def with_rounded_inverse(narrow: Format, divisor: Any, site: Site) -> Any:
    rounded = 1 / narrow.round(1 / np.asarray(divisor, np.float64))
    return rounded if np.ndim(divisor) else float(rounded)


def _through(narrow: Format, how: Rounding, x: Value, site: Site) -> Value:
    """A weight is decoded in float32 first."""
    return (x.rounded(F32) if site.kind is Kind.RIGHT else x).rounded(narrow, how)


def _all_at_once(clues: Clues, narrow: Format) -> Iterator[Edit]:
    """An op of several steps that is run in a narrower type. No one rounding comes much closer."""
    name = narrow.name
    if clues.sites("probabilities"):
        scale = Edit("", "score scale", lambda s, site: float(site.scope.format.round(np.array(s))))
        for first, other in permutations(("keys", "queries")):
            scaled = Edit("", f"unscaled {first}", partial(scaled_first, narrow, 1.0))
            rest = rounding("", (other, "probabilities", "values"), narrow)
            text = f"rounds the scaled {first} and all other operands to {name}"
            yield together(text, scaled, rest)
            if any(map(is_16_bit, clues.sites(Kind.INPUT))):
                yield together(f"{text}, and the scale to its dtype", scale, scaled, rest)
    if clues.sites("state"):
        rest = rounding("", (Kind.INPUT, Kind.LEFT, "state"), narrow)
        for verb, how in _WEIGHT_CASTS.items():
            text = f"rounds its inputs and its state to {name}, and {verb}"
            yield together(text, rest, Edit("", Kind.RIGHT, partial(_through, narrow, how)))
    if clues.sites("angles"):
        positions = Edit("", "positions", lambda p, site: p.like(narrow.round(p.center)))
        steps = rounding("", ("angles", "unscaled cosines and sines"), narrow)
        yield together(f"rounds positions, angles and their sines to {name}", positions, steps)


def _given_inputs(clues: Clues, narrow: Format) -> Iterator[Edit]:
    """In a function of several ops, an input such as a table of sines may be stored narrow."""
    given = clues.focus.trial.observation.method.graph.inputs
    read = {site["source"] for site in clues.sites(Kind.INPUT) if site.scope.format != narrow}
    if clues.is_one_node or not (names := [name for name in given if name in read]):
        return
    groups = {"all of the function's inputs": names}
    if 1 < len(names) <= _MOST_INPUTS:
        groups["all of the function's inputs but the first"] = names[1:]
        groups |= {f"the function's input {given.index(name)}": [name] for name in names}
    for what, own in groups.items():
        when = partial(lambda own, site: site["source"] in own, own)
        text = f"rounds {what} to {narrow.name}"
        yield Edit(text, Kind.INPUT, partial(_through, narrow, np.rint), when)


@cause(
    "narrow-operands",
    "fault",
    "Rounds operands, or a formula's steps, to f16, bf16 or tf32 in an op of a wider type.",
    "Turn off fast-math, tf32 or half-precision storage for the op, and keep its steps in float32.",
)
def narrow_operands(clues: Clues) -> Iterator[Edit]:
    everything = (Kind.INPUT, Kind.LEFT, Kind.RIGHT, Kind.BIAS)
    coarsest = rounding("truncates all operands to bf16", everything, BF16, np.trunc)
    # Only f16 can do worse than that, by its range.
    in_reach = clues.within_reach(coarsest)
    for verb, narrow, how in _WAYS if in_reach else _WAYS[:1]:
        for number, (what, at) in enumerate(_operands(clues).items()):
            if how is np.rint or number == 0 or (at, narrow) == ((Kind.RIGHT,), F16):
                yield Edit(
                    f"{verb} {what} to {narrow.name}",
                    at,
                    partial(_through, narrow, how),
                    partial(lambda to, s: s.holds_floats and s.scope.format != to, narrow),
                )
    for narrow in (F16, BF16):
        yield from _all_at_once(clues, narrow)
        yield from _given_inputs(clues, narrow) if in_reach else ()
        for name in clues.names(Kind.INTERMEDIATE):
            yield rounding(f"rounds the {name} to {narrow.name}", name, narrow.without_overflow())
        text = f"decodes a weight as code x scale + offset, with each step in {narrow.name}"
        yield Edit(text, "decoding", partial(_decoded_in_steps, narrow))
        text = f"multiplies by 1 / n rounded to {narrow.name}"
        yield Edit(text, "divisor", partial(with_rounded_inverse, narrow))
        for name, steps in stepwise.FORMULAS.items():
            text = f"rounds each step of its formula for {name} to {narrow.name}"
            rounded = partial(steps, methodcaller("rounded", narrow))
            yield replacing(text, f"function {name}", steps=rounded)
        for what, power, at in (
            ("the scaled queries", 1.0, ("unscaled queries",)),
            ("the scaled keys", 1.0, ("unscaled keys",)),
            ("queries and keys, each scaled,", 0.5, ("unscaled queries", "unscaled keys")),
        ):
            yield Edit(f"rounds {what} to {narrow.name}", at, partial(scaled_first, narrow, power))
