"""The ways to make such an edit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from opgauge.diagnosis.clues import Clues
from opgauge.package.dtypes import Array
from opgauge.package.encoding.layout import Field, Role
from opgauge.package.encoding.numbers import Number
from opgauge.package.encoding.weight import Numbers, WeightFormat
from opgauge.reference.encoded_weights import FORMAT, PARAMETERS
from opgauge.reference.sites import Edit, Site

Roles: TypeAlias = Sequence[Role]


def for_formats(clues: Clues, edits: Callable[[WeightFormat], Iterable[Edit]]) -> Iterator[Edit]:
    """The edits for each format that the method has. One reaches only the format it was made for,
    or that with its scales in another dtype."""
    forms = {site.value.scheme: site.value for site in clues.sites(FORMAT)}
    for scheme, form in forms.items():
        for edit in edits(form):
            text = edit.text if len(forms) == 1 else f"{edit.text}, in {scheme}"
            yield Edit(text, edit.at, edit.change, _only_in(scheme, edit.when))


def _only_in(scheme: str, when: Callable[[Site], Any]) -> Callable[[Site], Any]:
    return lambda site: site["weight"].format.scheme == scheme and when(site)


def of_fields(text: str, roles: Roles, change: Callable[[Field], Field]) -> Edit:
    """Reads those fields from other bits, or as other numbers."""

    def edited(form: WeightFormat, site: Site) -> WeightFormat:
        return form.with_fields(*(change(form.roles[role]) for role in roles))

    return Edit(text, FORMAT, edited)


def read_as(text: str, roles: Roles, number: Number) -> Edit:
    return of_fields(text, roles, lambda field: replace(field, number=number))


@dataclass(frozen=True)
class Misread:
    """A number that is read wrongly. `wrong` takes the stored bits and what they stand for."""

    right: Number
    wrong: Callable[[Array, Array], Array]

    def read(self, stored: Array, bits: int) -> Array:
        right = self.right.read(stored, bits)
        return self.wrong(stored.astype("i8"), right).astype(right.dtype)

    def store(self, numbers: Array, bits: int) -> Array:
        return self.right.store(numbers, bits)


def valued(text: str, roles: Roles, wrong: Callable[[Array, Array], Any]) -> Edit:
    return of_fields(text, roles, lambda f: replace(f, number=Misread(f.number, wrong)))


def of_parameters(text: str, change: Callable[[Numbers], Numbers]) -> Edit:
    """`change` takes all fields but the codes, each [rows, count], and gives those it changes."""
    return Edit(text, PARAMETERS, lambda numbers, site: {**numbers, **change(numbers)})


def of_each(text: str, roles: Roles, change: Callable[[Array], Array]) -> Edit:
    return of_parameters(text, lambda numbers: {role: change(numbers[role]) for role in roles})


def taking(text: str, source: Role, target: Role) -> Edit:
    return of_parameters(text, lambda numbers: {target: numbers[source]})


def exchanging(text: str, one: Role, other: Role) -> Edit:
    return of_parameters(text, lambda numbers: {one: numbers[other], other: numbers[one]})


def present(form: WeightFormat, *sets: Roles) -> list[Roles]:
    """Those sets of roles that the format has whole."""
    return [roles for roles in sets if all(role in form.roles for role in roles)]


def spoken(roles: Roles) -> str:
    return " and ".join(roles)
