"""From the traits that were found to few rules."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from opgauge.arithmetics.conditions import Span
from opgauge.arithmetics.model import Rule
from opgauge.drafts import dtypes_under
from opgauge.fingerprinting.family import Subject
from opgauge.fingerprinting.ways import PLAIN

if TYPE_CHECKING:
    from opgauge.fingerprinting.result import Trait


class Group(NamedTuple):
    """Each of these ops under each of these schemes in each of these dtypes."""

    ops: tuple[str, ...]
    schemes: tuple[str, ...]
    dtypes: tuple[str, ...]

    def has(self, subject: Subject) -> bool:
        return all(name in names for name, names in zip(subject, self, strict=True))


def grouped(subjects: Iterable[Subject]) -> list[Group]:
    """Few groups that hold all of them. They hold no others, but for those that don't exist."""
    subjects = dict.fromkeys(subjects)
    groups: list[Group] = []

    def is_fine(group: Group) -> bool:
        return all(
            Subject(op, scheme, dtype) in subjects
            for op in group.ops
            for scheme in group.schemes
            for dtype in set(dtypes_under(op, scheme)).intersection(group.dtypes)
        )

    for subject in subjects:
        if any(group.has(subject) for group in groups):
            continue
        group = Group(*((name,) for name in subject))
        for other in subjects:
            wider = Group(
                *(tuple(dict.fromkeys([*a, b])) for a, b in zip(group, other, strict=True))
            )
            is_new = not any(earlier.has(other) for earlier in groups)
            group = wider if is_new and wider != group and is_fine(wider) else group
        groups.append(group)
    return groups


def alike(traits: Sequence["Trait"]) -> Iterator[tuple[Group, list["Trait"]]]:
    """Those that have the same ways at the same shapes."""
    kinds: dict[object, list[Trait]] = {}
    for trait in traits:
        kinds.setdefault((trait.ways, tuple(sorted(trait.spans.items()))), []).append(trait)
    for own in kinds.values():
        for group in grouped(trait.subject for trait in own):
            yield group, [trait for trait in own if group.has(trait.subject)]


def rules_of(traits: Sequence["Trait"]) -> tuple[Rule, ...]:
    return tuple(rule for group, own in alike(traits) for rule in rules_for(group, own[0]))


def rules_for(group: Group, trait: "Trait") -> list[Rule]:
    """Where no size tells which of several ways a method has, each is optional."""
    conditions: dict[str, Any] = group._asdict() | written(trait.spans)
    conditions |= {"optional": True} if len(trait.ways) > 1 else {}
    return [Rule.of(**conditions, **way.table()) for way in trait.ways if way != PLAIN]


def written(spans: dict[str, Span]) -> dict[str, int | str]:
    def plain(axis: str, span: Span) -> Span:
        """Up to 1 is just 1, and no axis lies beyond the last."""
        low = 1 if span.high == 1 and axis != "kernel" else span.low
        high = -1 if span.low == -1 else span.high
        return Span(low, high, span.multiple_of, span.not_multiple_of)

    return {
        axis: 1 in span if axis == "has_bias" else plain(axis, span).written
        for axis, span in spans.items()
    }
