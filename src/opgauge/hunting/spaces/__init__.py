"""A file for each family of ops, with its `SPACES`.

These are the axes that `--shape` can limit and a trigger can speak of. Each space's `parameters`
has its attributes too, such as `bias` or `stride_w`.

    linear                     M rows in all, N columns, K terms; B is the batch among the M
    bmm                        B, M, N, K
    convolutions               B, C input and N output channels, H (not in conv1d), W
    pooling                    B, C, H, W
    sdpa, sdpa_grouped         B, heads, kv_heads, L queries, S keys, widths E and Ev
    rope                       B, heads, L tokens, width E
    embedding                  M tokens in B rows, a table of N by K
    gdn                        B, heads, T tokens, widths K and V
    moe                        M tokens of width K, N hidden units, `experts`, `chosen`
    gru                        B, T steps, N units, K inputs
    index_put, topk            B, C, M, N; K elements that are written or picked
    all others                 the last `rank` of B, C, M, N
"""

from functools import cache

from opgauge.discovery import declared
from opgauge.hunting.space import Space


@cache
def spaces() -> dict[str, Space]:
    """By op."""
    return {space.op: space for space in declared(__name__, "SPACES")}
