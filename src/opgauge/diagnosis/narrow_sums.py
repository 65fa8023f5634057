"""Edits that keep sums in 16 bits.

A sum depends on the order of its terms, which can't be known. So a few common orders are
reproduced exactly, and the `lost_term` probe is built so that most other orders agree with one
of them. Only with such a match does a wide bound, valid for any order, explain other methods.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import When
from opgauge.diagnosis.orders import (
    BY_HALVES,
    IN_FLOAT32,
    IN_PAIRS,
    MERGES,
    Order,
    Walk,
    fused_sum,
    walks,
)
from opgauge.diagnosis.partial_sums import block_sums, by_rows, group_scales, has_codes
from opgauge.numerics.dot import Terms, in_blocks
from opgauge.numerics.dot import times as product
from opgauge.numerics.formats import F32, Format
from opgauge.numerics.sums import running_sum
from opgauge.numerics.value import Value, enclosing
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Site

# A total that is rounded after each step is slow to reproduce.
_LONGEST_LOOP = 512
_LONGEST_FUSED, _LONGEST_SUM = 1 << 13, 1 << 17
_FINALISTS = 2
_CLOSER, _NO_WORSE = 0.9, 1.2  # shares of the squared error that an edit leaves
# Where the bias is added.
_LAST, _FIRST, _WIDE = "", ", from the bias", ", and adds the bias in float32"


def _in_order(
    narrow: Format, order: Order, walk: Walk, bias: str, total: Value, terms: Terms
) -> Value:
    """Rounding is monotonic, so the sums of the lowest and highest terms enclose every other."""
    x, start = terms.left.value, np.broadcast_to(terms.start, total.center.shape)
    left, right = walk.of(x.center), walk.of(terms.w)
    margin = walk.of(np.broadcast_to(x.margin, x.center.shape))
    if bias == _FIRST:  # as one more term, where all rows share it
        first = narrow.round(start[..., :1, :].mT)
        right = np.concatenate(
            [first, np.broadcast_to(right, (*first.shape[:-1], terms.count))], -1
        )
        left, margin = np.insert(left, 0, 1.0, -1), np.insert(margin, 0, 0.0, -1)
    is_open = not total.rough and (order.fused or not (x.exact or (terms.w < 0).any()))
    sums = []
    for side in (-1, 1) if is_open else (0,):
        end = left + side * margin if side and not (terms.w < 0).any() else left
        own = by_rows(end, right, partial(_of_products, narrow, order, side))
        if bias == _LAST:
            own = narrow.round(own + narrow.round(start))
        sums.append(own + start if bias == _WIDE else own)
    y = replace(enclosing(sums[0], total.dtype, *sums), pending=True, rough=total.rough)
    # Lanes that are merged in float32 are rounded there a few times more.
    return y.widened((order.merge == IN_FLOAT32) * total.margin)


def _of_products(narrow: Format, order: Order, side: int, products: Array) -> Array:
    if side and order.fused:  # a kernel may round them to float32 first
        products = (np.maximum if side > 0 else np.minimum)(products, F32.round(products))
    return order.sums(narrow, side, products)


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


def _running_total(narrow: Format, size: int, walk: Walk, total: Value, terms: Terms) -> Value:
    """Float32 sums of blocks, added one by one to a narrow total."""
    x, w = walk.of(terms.x), walk.of(terms.w)
    blocks = block_sums(x, w, size)[..., None]
    if total.rough:
        y = total.like(fused_sum(narrow, 0, blocks)[..., 0])
    else:
        margin = walk.of(np.broadcast_to(terms.left.value.margin, x.shape))
        errors = block_sums(margin + 8 * F32.roundoff * np.abs(x), np.abs(w), size)[..., None]
        low, high = (fused_sum(narrow, side, blocks + side * errors)[..., 0] for side in (-1, 1))
        y = enclosing(low, total.dtype, high)
    y = replace(y, center=y.center + terms.start, pending=True)
    return y.widened((terms.start != 0) * narrow.ulp(y.center) / 2)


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


def _has_steps(size: int, most: int = _LONGEST_LOOP) -> When:
    return lambda site: 1 < site["terms"].count / size <= most


def _has_blocks(size: int) -> When:
    """One row's wrong sum looks like a gain, so there it is worth a longer loop."""
    usual, long = _has_steps(size), _has_steps(size, _LONGEST_SUM // 16)

    def when(site: Site) -> Any:
        is_one_row = site.name == "row sums" and max(site.value.shape) == 1
        return long(site) if is_one_row else usual(site)

    return when


def _is_in(own: Format, site: Site) -> bool:
    return bool(site.scope.format == own and site["terms"].count > 1)


@dataclass(frozen=True)
class NarrowSums:
    """The edits of the accumulators `at`, in one format. All are one `family`."""

    clues: Clues
    narrow: Format
    at: str
    family: str

    def edit(self, text: str, when: When, total: Callable[..., Value], *given: Any) -> Edit:
        narrow = self.narrow

        def change(old: Value, site: Site) -> Value:
            return total(narrow, *given, old, site["terms"])

        text = text.format(f"{self.at} in {narrow.name}")
        return Edit(text, self.at, change, when, family=self.family, loose=total is _any_order)

    def in_order(self, order: Order, walk: Walk, bias: str = _LAST) -> Edit:
        steps = _has_steps(order.lanes or 1, _LONGEST_FUSED if order.fused else _LONGEST_SUM)

        def when(site: Site) -> bool:
            is_short = (
                order.lanes and 2 < site["terms"].count <= order.lanes < 2 * site["terms"].count
            )
            return bool((steps(site) or is_short) and (bias == _LAST or site["terms"].bias))

        return self.edit(
            f"takes {{}}, {order}{walk.text}{bias}", when, _in_order, order, walk, bias
        )

    def __iter__(self) -> Iterator[Edit]:
        # A match in one dtype says nothing of the kernel for another.
        for own in dict.fromkeys(site.scope.format for site in self.clues.sites(self.at)):
            yield self.edit(f"keeps {{}}, in {own.name}", partial(_is_in, own), _any_order)
        if not self.clues.within_reach(self.in_order(Order(), Walk())):
            return
        for walk in walks(self.clues):
            yield from self._term_by_term(walk)
            yield from self._in_vectors(walk)
        yield from self._in_blocks()

    @property
    def _terms(self) -> int:
        """Of the shortest sum."""
        return min((site["terms"].count for site in self.clues.sites(self.at)), default=0)

    def _is_worth_fusing(self, order: Order, walk: Walk) -> bool:
        """A long fused sum is slow to reproduce, and has most errors in common with the unfused."""
        is_short = self._terms <= _LONGEST_LOOP * (order.lanes or 1)
        return is_short or self.clues.leaves(self.in_order(order, walk)) < _CLOSER

    def _term_by_term(self, walk: Walk) -> Iterator[Edit]:
        for fused in (False, True):
            if fused and not self._is_worth_fusing(Order(), walk):
                return
            last = self.in_order(Order(fused=fused), walk)
            yield last
            yield self.in_order(Order(fused=fused), walk, _FIRST)
            if self.clues.leaves(last) < 1:
                yield self.in_order(Order(fused=fused), walk, _WIDE)

    def _in_vectors(self, walk: Walk) -> Iterator[Edit]:
        """There are too many forms to try. But the right lanes come closer however they are
        merged, so only the best get each way of merging them, and of adding the bias."""
        if not self.clues.within_reach(self.in_order(Order(4, merge=IN_PAIRS), walk)):
            return
        orders = [Order(lanes, merge=IN_PAIRS) for lanes in (4, 8, 16, 32)]
        orders += [o._replace(fused=True) for o in orders if self._is_worth_fusing(o, walk)]
        left = {
            o: self.clues.leaves(self.in_order(o, walk))
            for o in [*orders, Order(None, merge=IN_PAIRS)]
        }
        for order in sorted(left, key=left.__getitem__)[:_FINALISTS]:
            # Where each lane has many terms, those make most of the error, and not the merge.
            is_long = order.lanes is not None and self._terms >= 2 * order.lanes**2
            for merge in MERGES if left[order] < (_CLOSER if is_long else _NO_WORSE) else ():
                for bias in (_LAST, _WIDE):
                    if order.lanes or merge in (IN_PAIRS, BY_HALVES):
                        yield self.in_order(order._replace(merge=merge), walk, bias)

    def _in_blocks(self) -> Iterator[Edit]:
        def by_group(site: Site) -> bool:
            return has_codes(site) and _has_steps(1)(site)

        yield self.edit("rounds each group's share of {}", has_codes, _blocks, None, False)
        yield self.edit("takes each group's share of {}", by_group, _blocks, None, True)
        coarsest = (
            self.edit("adds every 16 terms to {}", _has_blocks(16), _running_total, 16, Walk()),
            self.edit("takes every 128 terms of {}", _has_steps(128, 4), _blocks, 128, True),
            self.edit("takes every 16 terms of {}", _has_steps(16, 32), _blocks, 16, True),
        )
        reached = [edit for edit in coarsest if self.clues.nodes(edit)]
        if reached and not any(map(self.clues.within_reach, reached)):
            return
        counts = {site["terms"].count for site in self.clues.sites(self.at)}
        splits = sorted({-(-count // parts) for count in counts for parts in (2, 4, 8)})
        for size in dict.fromkeys((32, 16, 64, 128, *splits)):
            when = _has_blocks(size)
            for walk in walks(self.clues):
                text = f"adds every {size} terms to {{}}{walk.text}"
                yield self.edit(text, when, _running_total, size, walk)
            yield self.edit(f"rounds every {size} terms of {{}}", when, _blocks, size, False)
            when = _has_steps(size, _LONGEST_LOOP // size)
            yield self.edit(f"takes every {size} terms of {{}}", when, _blocks, size, True)
