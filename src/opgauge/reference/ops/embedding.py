"""Looking up the rows of a table, which may be quantized."""

import numpy as np

from opgauge.errors import PackageError, Unsupported
from opgauge.numerics.movement import move
from opgauge.numerics.selection import INDEX
from opgauge.numerics.value import Value
from opgauge.reference.formula import formula
from opgauge.reference.maths import Maths
from opgauge.reference.ops.scattering import combined_at
from opgauge.reference.weights import Weight

_MODES = ("sum", "mean", "amax")


@formula("aten.embedding")
def embedding(m: Maths, weight: Weight, indices: Value, padding_idx: int = -1) -> Value:
    count = weight.shape[0]
    if not ((indices.center >= 0) & (indices.center < count)).all():
        raise PackageError(f"a sample looks up a row that a table of {count} rows lacks")
    indices = m.setting("indices", indices, rows=count)
    if isinstance(weight.data, Value) or not indices.exact:
        table = weight.channels(m, may_round=False).as_values()
        rows = move(lambda a, at: a[at.clip(0, count - 1)], [table], [indices])
    else:  # only the rows that are asked for are decoded
        chosen = indices.center.astype(np.int64).clip(0, count - 1).ravel()
        rows = weight.channels(m, chosen, may_round=False).as_values()
        rows = rows.map(lambda a: a.reshape(*indices.center.shape, weight.shape[1]))
    return m.setting("rows", rows, indices=indices, padding_idx=padding_idx)


@formula("aten.embedding_bag", "aten._embedding_bag", "aten._embedding_bag_forward_only")
def embedding_bag(
    m: Maths,
    weight: Weight,
    indices: Value,
    offsets: Value,
    mode: int = 0,
    per_sample_weights: Value | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = -1,
) -> Value:
    if indices.ndim != 1:
        raise Unsupported("an embedding bag whose indices are not a vector")
    rows, bags = embedding(m, weight, indices), offsets.shape[0] - include_last_offset
    if per_sample_weights is not None:
        rows = m.partly_rounded(rows * per_sample_weights[:, None])
    places = np.arange(indices.shape[0])[:, None]
    bag = (places >= offsets.center[:, None]).sum(-1) - 1
    # Padding goes to one more bag, which is dropped.
    bag = np.where(indices.center == padding_idx, bags, bag)
    empty = m.tensor(np.zeros((bags + 1, weight.shape[1])))
    keys = [indices.like(bag.astype(np.float64), INDEX)]
    return combined_at(m, empty, rows, keys, lambda at: at, _MODES[mode], False)[:bags]
