"""Embeddings that look up the wrong row."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from opgauge.diagnosis.cause import cause
from opgauge.diagnosis.clues import Clues
from opgauge.diagnosis.edits import changing
from opgauge.numerics.formats import BF16, F16
from opgauge.numerics.value import Value
from opgauge.package.dtypes import Array
from opgauge.reference.sites import Edit, Site


def _wrapping(by: int, indices: Value, site: Site) -> Value:
    return replace(indices, center=(indices.center + by) % site["rows"])


def _as_int32_pairs(indices: Array) -> Array:
    flat = indices.reshape(len(indices), -1)
    halves = np.stack([flat, np.zeros_like(flat)], -1).reshape(len(indices), -1)
    return halves[:, : flat.shape[1]].reshape(indices.shape)


def _zeroed(rows: Value, site: Site) -> Value:
    return rows.where(site["indices"].center[..., None] == site["padding_idx"], 0.0)


@cause(
    "embedding-index",
    "fault",
    "Looks up the wrong row of an embedding, or zeroes the padding row.",
    "Read indices in their own integer dtype, counted from 0. padding_idx means nothing at "
    "inference.",
)
def embedding_index(clues: Clues) -> Iterator[Edit]:
    """An index that leaves the table stops at its end."""
    yield changing("looks up the next row", "indices", lambda i: i + 1)
    yield changing("looks up the previous row", "indices", lambda i: i - 1)
    for name, by in (("next", 1), ("previous", -1)):
        yield Edit(f"looks up the {name} row, wrapping around", "indices", partial(_wrapping, by))
    yield changing("keeps 16 bits of an index", "indices", lambda i: i % 2**16)
    yield changing("keeps 8 bits of an index", "indices", lambda i: i % 2**8)
    yield changing("passes indices through f16", "indices", F16.round)
    yield changing("passes indices through bf16", "indices", BF16.round)
    yield changing("reads int64 indices as int32", "indices", _as_int32_pairs)
    yield Edit(
        "gives zeros for padding_idx", "rows", _zeroed, lambda site: site["padding_idx"] >= 0
    )
