"""`einsum`, as one dot product after another, from left to right."""

import math
import string

import numpy as np

from opgauge.errors import Unsupported
from opgauge.numerics.value import Value
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.rows import Rows

Labelled = tuple[Value, str]  # a tensor, and a letter for each of its axes


@formula("aten.einsum")
def einsum(m: Maths, equation: str, tensors: list[Value], path: list[int] | None = None) -> Value:
    labels, result = _parsed(equation, tensors)
    first, *others = (_diagonal(x, own) for x, own in zip(tensors, labels, strict=True))
    for number, other in enumerate(others):
        needed = result + "".join(own for _, own in others[number + 1 :])
        left = _summed(m, first, needed + other[1])
        product, own = _contracted(m, left, _summed(m, other, needed + first[1]), needed)
        last = number == len(others) - 1
        first = product if last else m.may_round("partial products", product, True), own
    return _arranged(_summed(m, first, result), result)


def _parsed(equation: str, tensors: list[Value]) -> tuple[list[str], str]:
    """The letters of each operand and of the result, with spare ones for an ellipsis."""
    given, arrow, result = equation.replace(" ", "").partition("->")
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)
    labels, most = [], 0
    for own, x in zip(given.split(","), tensors, strict=True):
        count = x.ndim - len(own.replace("...", ""))
        labels.append(own.replace("...", spare[:count][::-1]))
        most = max(most, count)
    if not arrow:
        result = "..." + "".join(sorted(c for c in given if c.isalpha() and given.count(c) == 1))
    return labels, result.replace("...", spare[:most][::-1])


def _diagonal(x: Value, labels: str) -> Labelled:
    distinct = "".join(dict.fromkeys(labels))
    if distinct == labels:
        return x, labels
    return x.map(lambda a: np.einsum(f"...{labels}->...{distinct}", a)), distinct


def _arranged(operand: Labelled, order: str) -> Value:
    x, labels = operand
    return x.map(lambda a: a.transpose(0, *(1 + labels.index(letter) for letter in order)))


def _summed(m: Maths, operand: Labelled, kept: str) -> Labelled:
    x, labels = operand
    axes = [place - x.ndim for place, letter in enumerate(labels) if letter not in kept]
    if not axes:
        return operand
    total = m.may_round("lone sums", m.sum(Rows(x, axes).value)[..., 0])
    return total, "".join(letter for letter in labels if letter in kept)


def _contracted(m: Maths, left: Labelled, right: Labelled, kept: str) -> Labelled:
    shared = [letter for letter in left[1] if letter in right[1]]
    batch = "".join(letter for letter in shared if letter in kept)
    inner = "".join(letter for letter in shared if letter not in kept)
    matrices, letters = [], batch
    free_sizes: list[int] = []
    for x, labels in (left, right):
        free = "".join(letter for letter in labels if letter not in shared)
        x = _arranged((x, labels), batch + free + inner)
        sizes = x.shape[len(batch) : len(batch) + len(free)]
        depth = math.prod(x.shape[len(batch) + len(free) :])
        matrices.append(x.reshape((*x.shape[: len(batch)], math.prod(sizes), depth)))
        free_sizes += sizes
        letters += free
    if matrices[0].shape[-1] != matrices[1].shape[-1]:
        raise Unsupported("an einsum that broadcasts an axis which it sums")
    m.report_sizes(matrices[0].shape[-2], *matrices[1].shape[-2:])
    y = m.dot(matrices[0], matrices[1], names=("left operand", "right operand", "bias"))
    return y.reshape((*y.shape[:-2], *free_sizes)), letters
