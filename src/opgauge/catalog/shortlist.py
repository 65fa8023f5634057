"""The catalog's cases that the many schemes of weight formats record.

These differ from one another in how a weight is unpacked, and a kernel for one mostly shares its
loops with the others. All cases under each would take several times as long, and find little more.
"""

from opgauge.catalog.types import Case, ForeignCase

_EVERY_DTYPE = frozenset(["odd_blocks", "odd_blocks_m1", "random_blocks"])
_FLOAT32 = frozenset(
    [
        *("decode", "prefill", "leading_batch_no_bias", "outlier_channel", "zero_row", "small"),
        *("odd", "odd_small_groups", "odd_tiles", "dynamic_tokens", "int32_indices"),
        *("one_hot_blocks", "tiny_scales", "zero_range"),
    ]
)


def has(case: Case, dtype: str) -> bool:
    """Any case from outside the catalog is on it."""
    if isinstance(case, ForeignCase) or case.name in _EVERY_DTYPE:
        return True
    return dtype == "f32" and case.name in _FLOAT32
