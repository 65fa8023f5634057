"""How much of a model's work its captured layers hold, so that the rest is never hidden."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

_MOST_OPS = 8
_NO_ARITHMETIC = ("_unsafe_view", "_local_scalar_dense", "detach", "lift_fresh", "empty")


class Coverage:
    """`enter` and `leave` are the chosen layers' hooks, and `watch` sees each op."""

    def __init__(self) -> None:
        self._depth, self._inside, self._outside = 0, 0, Counter[str]()
        self.calls_left_out = 0

    def enter(self, *call: object) -> None:
        self._depth += 1

    def leave(self, *call: object) -> None:
        self._depth -= 1

    def watch(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        if not op.is_view and op._opname not in _NO_ARITHMETIC:
            self._inside += bool(self._depth)
            self._outside.update([] if self._depth else [op._opname.strip("_")])
        return op(*args, **kwargs)

    def __str__(self) -> str:
        total = self._inside + self._outside.total()
        text = f"its layers hold {self._inside:,} of the {total:,} ops that it ran, views aside."
        if self._outside:
            listed = [f"{count:,} {op}" for op, count in self._outside.most_common(_MOST_OPS)]
            listed += ["and others"] * (len(self._outside) > _MOST_OPS)
            text += f" In no captured layer: {', '.join(listed)}."
            text += " 'opgauge audit' judges every op of an exported model."
        if self.calls_left_out:
            text += (
                f" Of the layers' calls, {self.calls_left_out:,} were past the limits on samples."
            )
        return text
