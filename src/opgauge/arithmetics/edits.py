"""From what an arithmetic states about a node to edits at its sites."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.arithmetics import integer_edits, rounding_edits, sum_edits
from opgauge.arithmetics.roundings import EITHER_WAY, LOOSELY, format_of
from opgauge.arithmetics.statements import Accuracy, Lookup
from opgauge.numerics.formats import F32
from opgauge.numerics.functions import FUNCTIONS, Function, apply, roundings_at
from opgauge.numerics.selection import less, where
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.planning import Step
from opgauge.reference.sites import Edit, Kind, Site, Standing

# However many ulps a file states, a result may be off by no more than this share of itself.
_MOST_RELATIVE = 2.0**-5


def is_loose(key: str, value: Any) -> bool:
    """Whether a statement only leaves room around the recorded result, or says nothing new."""
    if key.startswith("round."):
        return all(cast.mode in (EITHER_WAY, LOOSELY) for cast in value)
    if key.endswith("accumulator"):
        return value is None or not value.is_predicted
    if key == "requantize":
        return value in ("single", "any")
    return key.startswith("accuracy.") or key in ("rounding", "may_flush", "winograd")


def standing(stated: Mapping[str, Any], step: Step) -> Standing:
    """`stated` has one value for each key, with groups and alternatives resolved."""
    either_way = stated.get("rounding") == EITHER_WAY
    first = list(integer_edits.of(stated, step))
    if step.is_quantization:  # codes are neither rounded to a float format nor flushed
        return Standing(tuple(first), tuple(rounding_edits.of_scales(stated)), either_way)
    predicted_sums, loose_sums = sum_edits.of(stated, step)
    first += [*_functions(stated), *_lookups(stated), *predicted_sums]
    last = [*loose_sums, *_outputs(stated), *rounding_edits.of(stated, step)]
    return Standing(tuple(first), tuple(last), either_way)


def _allowance(accuracy: Accuracy, site: Site, x: Any, result: Array) -> Array:
    """Less the last half ulp, which the judge adds."""
    ulp, size = site.scope.format.ulp(result), np.abs(x)
    relative = (accuracy.ulps + accuracy.ulps_per_x * size) * ulp
    relative = np.minimum(relative, np.maximum(_MOST_RELATIVE * np.abs(result), 8 * ulp))
    absolute = np.minimum(accuracy.absolute + accuracy.absolute_per_x * size, 2 * _MOST_RELATIVE)
    allowance: Array = np.fmax(relative, absolute) - ulp / 2
    return allowance


def _functions(stated: Mapping[str, Any]) -> Iterator[Edit]:
    for key, accuracy in stated.items():
        table, _, name = key.partition(".")
        if table == "accuracy" and name != "outputs":
            change = partial(_within, accuracy)
            yield Edit(f"computes {name} as {accuracy!r}", f"function {name}", change)
        if key == "accuracy.exp":
            text = f"looks exp up as {accuracy!r}"
            yield Edit(text, "exponentials", partial(_integer_terms, accuracy), _takes_codes)


def _takes_codes(site: Site) -> bool:
    return any(x.is_codes for x in site.scope.operands.values() if isinstance(x, Value))


def _integer_terms(accuracy: Accuracy, terms: Value, site: Site) -> Value:
    """The exponentials of an integer softmax, which come from a table or from fixed point."""
    exponents = np.log(np.maximum(terms.center, F32.smallest_normal))
    return terms.widened(_allowance(accuracy, site, exponents, terms.center))


def _within(accuracy: Accuracy, function: Function, site: Site) -> Function:
    argument = site["argument"]

    def absolute(x: Array) -> Any:
        return _allowance(accuracy, site, x, function.exact(x)) / argument.unit

    # A 16-bit result is still computed in float32 on the way, with that format's errors.
    if site.scope.format.bits < F32.bits:
        own = function.absolute
        return function._replace(absolute=lambda x: absolute(x) + roundings_at(x, own))
    return function._replace(relative=0.0, absolute=absolute)


def _lookups(stated: Mapping[str, Any]) -> Iterator[Edit]:
    for key, lookup in stated.items():
        table, _, name = key.partition(".")
        if table == "lookup" and lookup is not None:
            change = partial(_looked_up, lookup)
            yield Edit(f"takes {name} from {lookup!r}", f"function {name}", change)


def _looked_up(lookup: Lookup, function: Function, site: Site) -> Function:
    form = format_of(lookup.format, site.scope.format)

    def steps(x: Value) -> Value:
        entries = apply(function, x.rounded(form)).rounded(form)
        if lookup.below is not None:
            inside = less(apply(FUNCTIONS["abs"], x), lookup.below)
            entries = where(inside, entries, apply(function, x))
        return replace(entries, pending=True)

    return function._replace(steps=steps)


def _outputs(stated: Mapping[str, Any]) -> Iterator[Edit]:
    def change(y: Value, site: Site) -> Value:
        return y.widened(_allowance(stated["accuracy.outputs"], site, y.center, y.center))

    if "accuracy.outputs" in stated:
        text = f"computes results as {stated['accuracy.outputs']!r}"
        yield Edit(text, Kind.RESULT, change, lambda site: site.holds_floats and site.value.pending)
