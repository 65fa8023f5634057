"""OpenVINO on a processor with bf16 units, as docs/findings.md describes it."""

from dataclasses import dataclass

import numpy as np

from opgauge.package.dtypes import BF16
from tests.support.simulated.engine import Accelerator, Switch
from tests.support.simulated.units import Cast, Codes, Unit
from tests.support.strangers import Stranger
from tests.support.strangers.ops.reductions import probabilities

CAST = Cast("bf16")
_FLOAT = Accelerator(unit=Unit(CAST, CAST))
_VECTOR = Unit(CAST, CAST, bias=CAST, before_bias=CAST, outputs=CAST)
_WEIGHT_ONLY = Accelerator(
    unit=Unit(CAST, bias=CAST, outputs=CAST, quantizer=Codes(symmetric=True, block=32)),
    switch=Switch("rank", "==", 1, _VECTOR),
)


def _attention(k, query, keys, values, mask, dropout, causal, scale, grouped):
    shared = np.arange(query.shape[-3]) // (query.shape[-3] // keys.shape[-3])
    scale = np.float32(query.shape[-1] ** -0.5 if scale is None else scale)
    scores = CAST(query) @ CAST(keys * scale).take(shared, -3).mT
    scores = CAST(scores) if k.dtype == BF16 else scores
    mask = np.tri(*scores.shape[-2:], dtype=bool) if causal else mask
    if mask is not None:
        scores = np.where(mask, scores, -np.inf) if mask.dtype == bool else scores + mask
    return CAST(np.nan_to_num(probabilities(k, scores))) @ CAST(values).take(shared, -3)


@dataclass(frozen=True)
class Bf16Cpu:
    def load(self, method):
        node = method.graph.nodes[-1]
        if "attention" in node.op:
            return Stranger(ops={node.op: _attention}).load(method)
        is_one_column = method.graph.specs[method.results[0]].shape[-1] == 1
        return (_FLOAT if len(method.constants) <= 2 or is_one_column else _WEIGHT_ONLY).load(
            method
        )
