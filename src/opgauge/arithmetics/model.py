"""An arithmetic as plain data: rules, of which the later override the earlier.

rule = Rule.of(ops="linear", dtypes="f32", M=1, round={"weights": "f16 toward zero"})
mine = Arithmetic("mine", (rule,))
str(rule)    # "f32 linear, M = 1: weights rounded to f16 toward zero"
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from opgauge.arithmetics import conditions, entries, places, units
from opgauge.arithmetics.conditions import Condition
from opgauge.arithmetics.entries import Slip, under
from opgauge.arithmetics.facts import SIZES, Facts
from opgauge.arithmetics.statements import KEYS
from opgauge.package.dtypes import Array

# Whose keys are statements of their own.
_TABLES = {"round": "place", "accuracy": "function", "lookup": "function"}
_PLAIN = [key for key in KEYS if "." not in key]
_GROUP_KEYS = {f"round.{g}": [f"round.{p}" for p in own] for g, own in places.GROUPS.items()}
RULE_KEYS = (*conditions.READERS, *_TABLES, *_PLAIN, "optional", "note")


@dataclass(frozen=True)
class Rule:
    conditions: tuple[Condition, ...] = ()
    statements: tuple[tuple[str, Any], ...] = ()  # by their keys, such as "round.weights"
    optional: bool = False  # whether a node may do without it
    note: str = ""

    @classmethod
    def of(cls, /, **table: Any) -> "Rule":
        """From the keys and values of a [[rule]]. Raises UsageError for any slip."""
        stated: list[tuple[str, Any]] = []
        when, other = [], {}
        for key, value in table.items():
            with under(key):
                if key in conditions.READERS:
                    when.append(Condition.of(key, value))
                elif key in _TABLES:
                    stated += _statements_under(key, value)
                elif key in _PLAIN:
                    stated.append((key, KEYS[key].read(value)))
                elif key in ("optional", "note"):
                    other[key] = (entries.flag if key == "optional" else entries.text)(value)
                else:
                    raise _unknown_key(key)
        if not stated:
            raise Slip('this rule states nothing; add a line such as round.operands = "bf16"')
        return cls(tuple(when), tuple(stated), **other)  # type: ignore[arg-type]

    def table(self) -> dict[str, Any]:
        """What `of` takes."""
        table: dict[str, Any] = {"note": self.note} if self.note else {}
        table |= {c.key: entries.as_written(c.written) for c in self.conditions}
        table |= {"optional": True} if self.optional else {}
        for key, value in self.statements:
            outer, _, inner = key.rpartition(".")
            (table.setdefault(outer, {}) if outer else table)[inner] = KEYS[key].write(value)
        return table

    def holds_for(self, node: Facts) -> bool:
        return all(condition.holds(node) for condition in self.conditions)

    @property
    def where(self) -> str:
        """Such as "f32 int8wo linear, M = 1"."""
        said = {condition.key: str(condition) for condition in self.conditions}
        kinds = [said[key] for key in ("dtypes", "schemes") if key in said]
        subject = " ".join([*kinds, said.get("ops", "ops" if kinds else "all ops")])
        return ", ".join([subject, *(said[key] for key in (*SIZES, "has_bias") if key in said)])

    @property
    def what(self) -> str:
        """Such as "operands rounded to bf16; denormals flushed in outputs"."""
        said = "; ".join(KEYS[key].say(value) for key, value in self.statements)
        return f"perhaps {said}" if self.optional else said

    def __str__(self) -> str:
        return f"{self.where}: {self.what}"


def _statements_under(outer: str, table: Any) -> Iterator[tuple[str, Any]]:
    names = [key.partition(".")[2] for key in KEYS if key.startswith(f"{outer}.")]
    if not isinstance(table, Mapping):
        raise Slip(f"name a {_TABLES[outer]}, as in {outer}.{names[1]} = ...")
    for name, value in table.items():
        if name not in names:
            raise entries.unknown(_TABLES[outer], name, names, name)
        with under(name):
            yield f"{outer}.{name}", KEYS[f"{outer}.{name}"].read(value)


def _unknown_key(key: str) -> Slip:
    if whole := next((known for known in KEYS if known.endswith(f".{key}")), None):
        return Slip(f"unknown key {key!r}; did you mean {whole!r}?")
    if key.upper() in SIZES:
        return Slip(f"unknown key {key!r}; did you mean {key.upper()!r}?")
    return entries.unknown("key", key, RULE_KEYS)


def has_alternatives(key: str) -> bool:
    """Whether a statement takes a list, of which one holds."""
    return key.startswith("round.") or key == "requantize"


def statements_of(
    rules: Mapping[int, Rule],
    choose: Callable[[str, tuple[str, ...]], str] | None = None,
    node: str = "",
) -> dict[str, Any]:
    """The last word on each key. `choose` picks among what is open; by default, the first."""
    choose = choose or (lambda name, options: options[0])
    last: dict[str, tuple[str, Any]] = {}
    for number, rule in rules.items():
        label = f"rule {number + 1}"
        if rule.optional and choose(f"{label} in {node}", ("followed", "skipped")) == "skipped":
            continue
        # Within a rule, a single place overrides its group, wherever it stands.
        for key, value in sorted(rule.statements, key=lambda s: s[0] not in _GROUP_KEYS):
            last |= dict.fromkeys(_GROUP_KEYS.get(key, [key]), (f"{key} of {label}", value))
    stated = {}
    for key, (label, value) in last.items():
        if has_alternatives(key):
            options = tuple(map(str, range(len(value))))
            value = value[int(choose(label, options)) if len(value) > 1 else 0]
        stated[key] = value
    return stated


@dataclass(frozen=True)
class Arithmetic:
    """How an engine computes on purpose. With no rules, it is the recorded arithmetic."""

    name: str = ""
    rules: tuple[Rule, ...] = ()
    about: str = ""
    base: "Arithmetic | None" = None  # a built-in one, whose rules come first
    allow: tuple[str, ...] = ()  # causes that a method may have, with whatever details fit

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        return (*(self.base.all_rules if self.base else ()), *self.rules)

    @property
    def all_allowed(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*(self.base.all_allowed if self.base else ()), *self.allow]))

    def allowing(self, *causes: str) -> "Arithmetic":
        return replace(self, allow=(*self.allow, *causes))

    def dot(self, a: Any, b: Any, c: Any = 0.0) -> Array:
        """c + sum(a * b) along the last axis, bit for bit, with the terms in the order given.

        The dtype of `a` picks the unit. The other axes broadcast. The result is float32, or
        float16 where `c` is and the unit is a tensor core.

        `a` is float16, float32 for tf32, or bfloat16, float8_e4m3fn or float8_e5m2 from
        `ml_dtypes`. The arithmetic must fix an accumulator for `matmul` in that dtype; a rule's
        `dtypes` names the last two e4m3 and e5m2.
        """
        a, b = np.asarray(a), np.asarray(b)
        node = Facts(frozenset(["matmul"]), "float", units.format_for(a).name)
        rules = {n: rule for n, rule in enumerate(self.all_rules) if rule.holds_for(node)}
        return units.dot(self.name, statements_of(rules), a, b, c)


RECORDED = Arithmetic()
