"""The places that a file can name, and the sites of the reference that each stands for.

Each place has the words that reports use for it. Some need more:

- `activations` are the left side of a product, and `weights` the right.
- `unsigned_products` is for a kernel that scales the stored, unsigned code, and then takes off its
  offset.
- `unsigned_sums` are the integer sums over uint8 activations, before their zero point is taken off.
- `inverse_count` is for a mean that multiplies by 1 / count.
- `unscaled_sines` are RoPE's before its `attention_scale`.
- `function_steps` are all steps of x (1 + erf(x / sqrt(2))) / 2, of its form with tanh, and of 1 /
  (1 + exp(-x)), in any of their common arrangements.
- If one elementwise op alone reads a result, the rounding of `outputs` may come after that op
  instead, as in a fused kernel. That kernel may also leave its bias and outputs unrounded.
"""

from typing import NamedTuple

from opgauge.reference.sites import Kind


class Place(NamedTuple):
    words: str
    at: tuple[str, ...]


ATTENTION = ("queries", "keys", "probabilities", "values")

PLACES = {
    "input": Place("the first input", ("first input",)),
    "other_inputs": Place("the other inputs", ("other inputs",)),
    "activations": Place("activations", (Kind.LEFT,)),
    "weights": Place("weights", (Kind.RIGHT,)),
    "scales": Place("stored scales", ("weight scales", "given scales")),
    "minimums": Place("the minimums of groups", ("weight minimums",)),
    "unsigned_products": Place("each unsigned code times its scale", ("unsigned products",)),
    "bias_scales": Place("the scales of a bias", ("bias scales",)),
    "bias": Place("the bias", (Kind.BIAS, "norm bias")),
    "product": Place("the product before its bias", ("dot products",)),
    "unsigned_sums": Place("integer sums with their zero point", ("dot products",)),
    "outputs": Place("outputs", (Kind.RESULT,)),
    **{name: Place(name, (name,)) for name in ATTENTION},
    "mask": Place("the mask", ("mask",)),
    "score_scale": Place("the scale of the scores", ("score scale",)),
    "scaled_queries": Place("scaled queries", ("unscaled queries",)),
    "scaled_keys": Place("scaled keys", ("unscaled keys",)),
    "unscaled_scores": Place("unscaled scores", ("unscaled scores",)),
    "scores": Place("scores", ("scaled scores", "masked scores")),
    "scaled_scores": Place("scores before their mask", ("scaled scores",)),
    "masked_scores": Place("scores with their mask", ("masked scores",)),
    "exponents": Place("exponents", ("exponents",)),
    "exponentials": Place("exponentials", ("exponentials",)),
    "denominator": Place("the sum of exponentials", ("sum of exponentials",)),
    "inverse_denominator": Place("1 / the sum of exponentials", ("sum of exponentials",)),
    "row_sums": Place("each finished sum", ("row sums",)),
    "inverse_count": Place("1 / count", ("divisor",)),
    "mean": Place("the mean", ("mean",)),
    "deviations": Place("deviations", ("deviations",)),
    "squares": Place("squares", ("squares",)),
    "variance": Place("the variance", ("variance",)),
    "variance_plus_eps": Place("variance + eps", ("variance + eps",)),
    "eps": Place("eps", ("epsilon",)),
    "root": Place("sqrt(variance)", ("1 / sqrt(variance)",)),
    "inverse_deviation": Place("1 / sqrt(variance)", ("1 / sqrt(variance)",)),
    "positions": Place("positions", ("positions",)),
    "unscaled_sines": Place("unscaled cosines and sines", ("unscaled cosines and sines",)),
    "angles": Place("angles", ("angles",)),
    "sines": Place("cosines and sines", ("cosines and sines",)),
    "state": Place("the recurrent state", ("state",)),
    "function_steps": Place(
        "each step of GELU, SiLU and sigmoid",
        tuple(f"function {name}" for name in ("gelu", "gelu_tanh", "sigmoid", "silu")),
    ),
}

# Names for several places at once.
GROUPS = {
    "inputs": ("input", "other_inputs"),
    "operands": ("activations", "weights", *ATTENTION),
    "intermediates": (
        *("scores", "exponents", "exponentials", "denominator", "mean", "deviations", "squares"),
        *("variance", "variance_plus_eps", "inverse_deviation", "sines", "function_steps"),
    ),
}
# Those where a kernel has tensors of the op's dtype.
STORED = (*GROUPS["inputs"], *GROUPS["operands"], "scales", "bias", "outputs", "state")
NAMES = (*GROUPS, *PLACES)


def members(name: str) -> tuple[str, ...]:
    return GROUPS.get(name, (name,))


def words_for(name: str) -> str:
    return PLACES[name].words if name in PLACES else name
