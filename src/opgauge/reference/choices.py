"""The choices that an honest engine has made, as plain data.

In f16 and bf16 a choice such as "round the decoded weights, or not" moves a result as far as a
fault does. One wide bound for all of them would hide such faults, so each combination has a tight
bound of its own, and a method must fit one of them in every element.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

# The choices that an evaluation has met, each with its options. PyTorch's option is the first.
Freedoms: TypeAlias = Mapping[str, tuple[str, ...]]

ROUNDED, UNROUNDED = "rounded", "unrounded"
# Under a declared arithmetic, one choice is whether the engine follows it at all.
ARITHMETIC, DECLARED, AS_RECORDED = "arithmetic", "declared", "recorded"


@dataclass(frozen=True)
class Choices:
    """The default is PyTorch's."""

    # Pairs such as ("decoded weights", "unrounded").
    taken: frozenset[tuple[str, str]] = frozenset()
    # Whether what `taken` doesn't name stays in float32, as in a fused kernel.
    fused: bool = False

    def option(self, name: str, options: tuple[str, ...]) -> str:
        for chosen, option in self.taken:
            if chosen == name and option in options:
                return option
        return UNROUNDED if self.fused and UNROUNDED in options else options[0]

    def choosing(self, options: Mapping[str, str]) -> "Choices":
        return Choices(frozenset({**dict(self.taken), **options}.items()), self.fused)
