"""An arithmetic, applied to one method: the edits that the reference makes in each node.

Statements that predict values, such as a rounding to bf16, are one choice of the engine's: it
follows all of them, or none. So an engine that is more exact than it declared passes too, and
each of the two has a tight bound. Statements that only leave room, such as 3 ulps, always hold.
"""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from opgauge.arithmetics import edits, facts, places
from opgauge.arithmetics.facts import Facts
from opgauge.arithmetics.model import Arithmetic, Rule, has_alternatives, statements_of
from opgauge.numerics.casts import has_denormals
from opgauge.numerics.formats import FORMATS
from opgauge.numerics.value import Value
from opgauge.package import Method
from opgauge.reference.choices import ARITHMETIC, AS_RECORDED, DECLARED, ROUNDED, UNROUNDED
from opgauge.reference.maths import Maths
from opgauge.reference.planning import Step, plan
from opgauge.reference.sites import Standing

# These ops are emulated bit for bit, and so can't take a range for an input.
_BIT_FOR_BIT = ("quantized_decomposed.", "opgauge.quantize_w8")
_IN_FLOAT32, _LAST_CASTS = "in float32", ("round.product", "round.bias", "round.outputs")


class Declared:
    def __init__(self, arithmetic: Arithmetic, method: Method) -> None:
        self._rules, self._method = arithmetic.all_rules, method
        self.used: set[int] = set()  # the numbers of the rules that hold for some node
        self._predicting = {n for n, rule in enumerate(self._rules) if _predicts(rule)}
        self._finder = facts.FactFinder(method)
        self._producers: dict[str, Step] = {}
        self._facts: dict[Step, Facts] = {}  # in the evaluation that is under way
        self._holding: dict[object, tuple[Facts, list[int]]] = {}
        self._put_off: dict[str, Any] = {}  # by value, the rounding that it leaves to its reader
        self._standing: dict[object, Standing] = {}

    @property
    def predicts(self) -> bool:
        """Whether a rule that has held so far moves the reference's values."""
        return not self._predicting.isdisjoint(self.used)

    def __call__(self, m: Maths, step: Step, values: Mapping[str, Any]) -> Standing:
        numbers = self._rules_for(m, step, values)
        put_off = [self._put_off[name] for name in step.inputs if self._put_off.get(name)]
        self._put_off[step.outputs[0]] = ()
        if not numbers and not put_off:
            return Standing()
        self.used.update(numbers)
        predicts = not self._predicting.isdisjoint(numbers)
        follows = predicts and m.choose(ARITHMETIC, (DECLARED, AS_RECORDED)) == DECLARED
        stated = statements_of(
            {n: self._rules[n] for n in numbers}, m.choose if follows else None, step.name
        )
        if not follows:
            stated = {key: value for key, value in stated.items() if edits.is_loose(key, value)}
        if put_off:
            stated = {"round.outputs": put_off[0], **stated}
        fusion = self._fusion(m, step) if stated.get("round.outputs") else ROUNDED
        if fusion == UNROUNDED:
            self._put_off[step.outputs[0]] = stated.pop("round.outputs")
        elif fusion == _IN_FLOAT32:
            stated = {key: value for key, value in stated.items() if key not in _LAST_CASTS}
        if step.op.startswith(_BIT_FOR_BIT) and not step.is_quantization:
            stated = _with_definite_inputs(m, stated)
        elif "may_flush" in stated and any(_has_denormals(values[name]) for name in step.inputs):
            stated = _with_denormal_inputs(m, stated)
        key = step, tuple(stated.items())
        if key not in self._standing:
            self._standing[key] = edits.standing(stated, step)
        return self._standing[key]

    def _fusion(self, m: Maths, step: Step) -> str:
        """A kernel that applies the next, elementwise op too rounds its outputs only after that.
        One that adds a bias as well may do all of those last steps in float32."""
        if len(self._method.graph.nodes) == 1 or step.outputs[0] not in self._fusable:
            return ROUNDED
        in_float32 = () if step.arguments.get("bias") is None else (_IN_FLOAT32,)
        return m.choose(f"outputs of {step.name}", (ROUNDED, UNROUNDED, *in_float32))

    @cached_property
    def _fusable(self) -> set[str]:
        """The values that nothing needs but one elementwise op."""
        steps = plan(self._method)
        reads = Counter([*self._method.results, *(name for s in steps for name in set(s.inputs))])
        followers = (s for s in steps if s.formula.elementwise and not s.is_quantization)
        return {name for step in followers for name in step.inputs if reads[name] == 1}

    def _rules_for(self, m: Maths, step: Step, values: Mapping[str, Any]) -> list[int]:
        specs = self._method.graph.specs

        def shape_of(name: str) -> Any:
            """A value may be a window of the whole, but only if its shape is fixed."""
            fixed = name in specs and all(type(size) is int for size in specs[name].shape)
            return specs[name].shape if fixed else getattr(values[name], "shape", ())

        self._producers.update(dict.fromkeys(step.outputs, step))
        owner = facts.fused_into(step, self._producers)
        is_fused = owner is not None and self._facts[owner].scheme in facts.STATIC
        inherited = self._facts[owner] if owner and is_fused else None
        key = step, *(tuple(shape_of(name)) for name in step.inputs), id(inherited)
        if key not in self._holding:
            # Chosen scales are float64, whatever they are chosen for.
            form = FORMATS[m.scope.operands["x"].dtype] if "qparams" in step.op else m.scope.format
            node = inherited or self._finder.of_node(step, form.name, shape_of)
            self._holding[key] = node, [n for n, r in enumerate(self._rules) if r.holds_for(node)]
        self._facts[step], numbers = self._holding[key]
        return numbers


def _with_definite_inputs(m: Maths, stated: dict[str, Any]) -> dict[str, Any]:
    """What may be flushed is flushed throughout or not at all, and an open rounding is left out."""
    inputs = [f"round.{place}" for place in places.GROUPS["inputs"]]
    stated = {k: v for k, v in stated.items() if not (k in inputs and edits.is_loose(k, v))}
    if maybe := stated.pop("may_flush", ()):
        named = [place for name in maybe for place in places.members(name)]
        for place in (*places.GROUPS["inputs"], "outputs"):
            if place in named and m.choose(f"denormal {place}", ("kept", "flushed")) != "kept":
                stated["flush"] = (*stated.get("flush", ()), place)
    return stated


def _with_denormal_inputs(m: Maths, stated: dict[str, Any]) -> dict[str, Any]:
    """A range from a denormal to zero can't hold both answers of 1 / x, or of x * inf."""
    named = [place for name in stated["may_flush"] for place in places.members(name)]
    inputs = tuple(place for place in named if place in places.GROUPS["inputs"])
    if not inputs or (fate := m.choose("denormal inputs", ("any", "kept", "flushed"))) == "any":
        return stated
    flushed = (*stated.get("flush", ()), *(inputs if fate == "flushed" else ()))
    others = tuple(place for place in named if place not in inputs)
    return {**stated, "flush": flushed, "may_flush": others}


def _has_denormals(value: object) -> bool:
    if not isinstance(value, Value) or value.dtype not in FORMATS:
        return False
    return has_denormals(value.center, FORMATS[value.dtype])


def _predicts(rule: Rule) -> bool:
    return any(
        not edits.is_loose(key, one)
        for key, value in rule.statements
        for one in (value if has_alternatives(key) else [value])
    )
