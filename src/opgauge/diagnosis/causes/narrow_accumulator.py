"""Sums and statistics that are kept in 16 bits.

A sum depends on the order of its terms, which can't be known. So a few common orders are
reproduced exactly, and the `lost_term` probe is built so that most other orders agree with one
of them. Only with such a match does a wide bound, valid for any order, explain other methods.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import (
    rounding,
)
from opgauge.diagnosis.partial_sums import block_sums, by_rows, group_scales, has_codes
from opgauge.numerics.dot import Terms, in_blocks
from opgauge.numerics.dot import times as product
from opgauge.numerics.formats import (
    BF16,
    DTYPES,
    F16,
    F32,
    Format,
)
from opgauge.numerics.sums import running_sum
from opgauge.numerics.value import Value, enclosing
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Kind, Site

_LONGEST_LOOP = 512  # a total that is rounded after each step is slow to reproduce
_LONGEST_SUM = 1 << 17


def _in_lanes(lanes: int, narrow: Format, products: Array) -> Array:
    if lanes == 1:
        return running_sum(products, narrow)
    return running_sum(running_sum(in_blocks(products, lanes).swapaxes(-1, -2), narrow), narrow)


def _term_by_term(narrow: Format, lanes: int, bias: str, total: Value, terms: Terms) -> Value:
    """Rounding is monotonic, so the sums of the lowest and highest terms enclose every other."""
    x, w, start = terms.left.value, terms.w, np.broadcast_to(terms.start, total.center.shape)
    if bias == "first":  # as one more term, where all rows share it
        start = start[..., :1, :].mT
        w = np.concatenate([start, np.broadcast_to(w, (*start.shape[:-1], terms.count))], -1)
    sums = []
    for end in (x.center,) if x.exact or (terms.w < 0).any() else x.ends:
        end = np.insert(end, 0, 1.0, -1) if bias == "first" else end
        own = by_rows(end, w, partial(_in_lanes, lanes, narrow))
        sums.append(
            narrow.round(own + narrow.round(start))
            if bias == "last"
            else own + start
            if bias == "wide"
            else own
        )
    return replace(enclosing(sums[0], total.dtype, *sums), pending=True, rough=total.rough)


def _blocks(narrow: Format, size: int | None, replay: bool, total: Value, terms: Terms) -> Value:
    """Narrow sums of blocks, added in float32. No size: of weight groups, before their scale."""
    x, w, scales = terms.x, terms.w, np.ones(())
    if size is None:
        assert terms.right.codes is not None
        w, size, scales = terms.right.codes, terms.right.group_size, group_scales(terms)
    exact = block_sums(x, w, size)
    if replay:
        sums = total.like(by_rows(x, w, lambda p: running_sum(in_blocks(p, size), narrow)))
    else:
        error = 0 if total.rough else 8 * F32.roundoff * block_sums(np.abs(x), np.abs(w), size)
        sums = total.like(exact).widened(error).rounded(narrow)
    moved = replace(total, center=total.center + ((sums.center - exact) * scales).sum(-1))
    return moved.widened((np.broadcast_to(sums.slack, exact.shape) * scales).sum(-1))


def _added_up(narrow: Format, start: Any, x: Array, w: Array, size: int, like: Value) -> Value:
    """A total that is rounded after each block."""
    blocks = np.moveaxis(block_sums(x, w, size), -1, 0)
    if like.rough:
        total = np.zeros(blocks.shape[1:], np.float32) + start
        for step in blocks:
            total = (total + step).astype(DTYPES[narrow])
        return like.like(total.astype(np.float64))
    errors = 8 * F32.roundoff * np.moveaxis(block_sums(np.abs(x), np.abs(w), size), -1, 0)
    signs = np.array([-1, 1]).reshape(2, *[1] * (blocks.ndim - 1))
    ends = start + np.zeros((2, *blocks.shape[1:]))
    for step in blocks[:, None] + signs * errors[:, None]:
        ends = narrow.round(ends + step + signs * F32.roundoff * np.abs(ends) * (step != 0))
    return enclosing(ends[0], like.dtype, ends[1])


def _running_total(narrow: Format, size: int, total: Value, terms: Terms) -> Value:
    """Float32 sums of blocks, added one by one to a narrow total."""
    y = _added_up(narrow, 0.0, terms.x, terms.w, size, total)
    y = replace(y, center=y.center + terms.start, pending=True)
    return y.widened((terms.start != 0) * narrow.ulp(y.center) / 2)


def _fused_from_bias(narrow: Format, kernel: tuple[int, ...], total: Value, terms: Terms) -> Value:
    """With a `kernel`, a convolution's taps are taken down each of its columns in turn."""
    order = np.arange(terms.count).reshape(*kernel or (1,), -1).swapaxes(0, -2).ravel()
    start = narrow.round(np.asarray(terms.start))
    return _added_up(narrow, start, terms.x[..., order], terms.w[..., order], 1, total)


def _any_order(narrow: Format, total: Value, terms: Terms) -> Value:
    """The usual bound at 16 bits, and the drift of a sum too large to take in further terms."""
    if total.rough:
        return total
    additions = np.count_nonzero(terms.x, axis=-1, keepdims=True)
    sizes = product(np.abs(terms.x), np.abs(terms.w)) + np.abs(terms.start)
    drift = np.minimum(additions * narrow.roundoff, 1) * np.abs(total.center - terms.start)
    slack = np.where(sizes > narrow.largest, np.inf, drift + additions * narrow.ulp(np.zeros(1)))
    sigma = narrow.roundoff * np.sqrt(additions + 16) * (sizes + np.abs(total.center)) / 2
    return replace(total.widened(slack), sigma=sigma)


def _sums(clues: Clues, narrow: Format, at: str, family: str) -> Iterator[Edit]:
    def edit(text: str, total: Callable[..., Value], *given: Any, when: Any = None) -> Edit:
        def change(old: Value, site: Site) -> Value:
            return total(narrow, *given, old, site["terms"])

        when = when or (lambda site: site["terms"].count > 1)
        text = text.format(narrow.name)
        return Edit(text, at, change, when, family=family, loose=total is _any_order)

    def has_steps(size: int, most: int = _LONGEST_LOOP) -> Callable[[Site], bool]:
        return lambda site: 1 < site["terms"].count / size <= most

    def has_bias(site: Site) -> bool:
        return site["terms"].bias is not None and has_steps(1)(site)

    yield edit("keeps its sums in {}", _any_order)
    plain = edit(
        "sums in {}, term by term", _term_by_term, 1, "last", when=has_steps(1, _LONGEST_SUM)
    )
    if not clues.within_reach(plain):
        return
    yield plain
    yield edit("sums in {}, term by term from the bias", _term_by_term, 1, "first", when=has_bias)
    yield edit("sums in {}, and adds the bias in float32", _term_by_term, 1, "wide", when=has_bias)
    for lanes in (4, 8, 16):
        yield edit(
            f"sums {lanes} lanes in {{}}", _term_by_term, lanes, "last", when=has_steps(lanes)
        )
    if at == "row sums":
        return
    yield edit(
        "rounds each group's sum to {} before its scale", _blocks, None, False, when=has_codes
    )
    when = lambda site: has_codes(site) and has_steps(1)(site)  # noqa: E731
    yield edit("sums each group in {}, before its scale", _blocks, None, True, when=when)
    yield edit("sums in {}, with fused multiply-adds", _running_total, 1, when=has_steps(1))
    text = "sums in {}, with fused multiply-adds from the bias"
    yield edit(text, _fused_from_bias, (), when=has_bias)
    for site in clues.sites("patches")[:1]:
        if site["rank"] == 2:
            kernel, count = site.value.shape[-3:-1], int(np.prod(site.value.shape[-3:]))
            when = lambda s, n=count: s["terms"].count == n and has_steps(1)(s)  # type: ignore[misc] # noqa: E731
            yield edit(f"{text}, down the columns of {kernel}", _fused_from_bias, kernel, when=when)
    for size in (32, 64, 128):
        each, when = f"the sum of every {size} terms", has_steps(size)
        yield edit(f"adds {each} to a total in {{}}", _running_total, size, when=when)
        yield edit(f"rounds {each} to {{}}", _blocks, size, False, when=when)
        yield edit(
            f"sums blocks of {size} terms in {{}}",
            _blocks,
            size,
            True,
            when=has_steps(size, 512 // size),
        )


# Statistics that kernels keep in 16 bits together.
_TOGETHER = {
    "a row's variance, before eps is added and after,": ("variance", "variance + eps"),
    "a row's mean and 1 / sqrt(variance)": ("mean", "1 / sqrt(variance)"),
    "the scores": ("scaled scores", "masked scores"),
}


def _statistics(clues: Clues, narrow: Format) -> Iterator[Edit]:
    """Overflow is a cause of its own."""
    to, names = narrow.without_overflow(), clues.names(Kind.STATISTIC)
    for what, at in _TOGETHER.items():
        if set(at) <= set(names):
            yield rounding(f"rounds {what} to {narrow.name}", at, to)
    yield from (rounding(f"rounds the {name} to {narrow.name}", name, to) for name in names)
    if "masked scores" in names:
        steps = ("unscaled scores", "scaled scores", "masked scores")
        yield rounding(
            f"rounds the scores, before the scale and after it, to {narrow.name}", steps, to
        )
    if len(names) > 1:
        yield rounding(f"rounds a row's statistics to {narrow.name}", Kind.STATISTIC, to)
    if names:
        both = (Kind.STATISTIC, Kind.INTERMEDIATE)
        yield rounding(f"rounds every step of the formula to {narrow.name}", both, to)


@cause(
    "narrow-accumulator",
    "fault",
    "Keeps sums, a norm's statistics or attention scores in f16 or bf16.",
    "Keep every sum, statistic and score in float32, and round once at the end.",
)
def narrow_accumulator(clues: Clues) -> Iterator[Edit]:
    for narrow in (F16, BF16):
        yield from _statistics(clues, narrow)
    for narrow in (F16, BF16):
        yield from _sums(clues, narrow, "dot products", f"holds partial sums in {narrow.name}")
        yield from _sums(clues, narrow, "row sums", f"sums each row in {narrow.name}")
        if len(clues.names(Kind.ACCUMULATOR)) > 1:
            text = f"holds all its sums in {narrow.name}"
            yield from _sums(clues, narrow, Kind.ACCUMULATOR, text)
