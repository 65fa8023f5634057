"""A way: what one kernel does, as the statements of a rule. The search changes them one at a time.

way = PLAIN.taking({"round.weights": "f16", "flush.outputs": True})
way.table()    # {"round": {"weights": "f16"}, "flush": ["outputs"]}
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

from opgauge.arithmetics.model import RECORDED, Arithmetic, Rule
from opgauge.arithmetics.places import ATTENTION

Option: TypeAlias = Mapping[str, Any]  # statements, by keys such as "round.weights"
# Options that exclude one another, such as the formats that weights may be rounded to.
Aspect: TypeAlias = Sequence[Option]

_LISTS = ("flush", "may_flush")  # of places, each of which is a statement of its own here
_GROUPS = [
    ("inputs", ("input", "other_inputs")),
    ("operands", ("activations", "weights")),
    ("operands", ATTENTION),
]


@dataclass(frozen=True)
class Way:
    statements: frozenset[tuple[str, Any]] = frozenset()

    @property
    def keys(self) -> list[str]:
        return sorted(key for key, _ in self.statements)

    def get(self, key: str) -> Any:
        return dict(self.statements).get(key)

    def taking(self, option: Option) -> "Way":
        """A key within a table takes the place of a "none" for all of it, and the reverse."""
        tables = [key.partition(".")[0] for key in option]
        rest = self.without([*tables, *(inner for key in option for inner in self.under(key))])
        return Way(frozenset({**dict(rest.statements), **option}.items()))

    def without(self, keys: Iterable[str]) -> "Way":
        dropped = set(keys)
        return Way(frozenset(pair for pair in self.statements if pair[0] not in dropped))

    def under(self, table: str) -> dict[str, Any]:
        """The statements of one table, such as `accumulator`."""
        return {key: value for key, value in self.statements if key.partition(".")[0] == table}

    @property
    def room(self) -> dict[str, Any]:
        """The statements that widen the bound, where the others predict values."""
        loose = {k: v for k, v in self.statements if str(v).endswith(("loosely", "either way"))}
        loose |= {k: v for k, v in self.statements if k == "quantize.loose_ties"}
        for table in ("accuracy", "may_flush", "winograd"):
            loose |= self.under(table)
        for table in ("accumulator", "row_accumulator"):
            loose |= {} if self.get(f"{table}.order") else self.under(table)
        return loose

    @property
    def tight(self) -> "Way":
        return self.without(self.room)

    def table(self) -> dict[str, Any]:
        """As `Rule.of` takes it, in the order in which a kernel would come to each."""
        table: dict[str, Any] = {}
        stated = _by_groups(dict(self.statements))
        for key in sorted(sorted(stated), key=_position):
            *outer, last = key.split(".")
            if outer and outer[0] in _LISTS:
                table.setdefault(outer[0], []).append(last)
                continue
            inner = table
            for name in outer:
                inner = inner.setdefault(name, {})
            inner[last] = stated[key]
        return table


PLAIN = Way()  # the recorded arithmetic

_ORDER = (
    *("round.input", "round.other_inputs", "activation_quantizer", "round.operands"),
    "round.activations",
    *("round.scales", "round.weights", "round.bias", "round.queries", "round.keys", "round."),
    *("accumulator", "row_accumulator", "round.product", "round.outputs", ""),
)


def _by_groups(stated: dict[str, Any]) -> dict[str, Any]:
    """With one statement for places that have a name together, and are treated alike."""
    for table in ("round", *_LISTS):
        for group, places in _GROUPS:
            keys = [f"{table}.{place}" for place in places]
            if all(key in stated and stated[key] == stated[keys[0]] for key in keys):
                stated[f"{table}.{group}"] = stated[keys[0]]
                stated = {key: value for key, value in stated.items() if key not in keys}
    return stated


def _position(key: str) -> int:
    return _ORDER.index(max((start for start in _ORDER if key.startswith(start)), key=len))


@cache
def arithmetic_of(way: Way) -> Arithmetic:
    """One that holds for every node."""
    return Arithmetic("", (Rule.of(**way.table()),)) if way.statements else RECORDED
