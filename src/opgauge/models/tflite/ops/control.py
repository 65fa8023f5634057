"""Branches, loops and composites. The values at hand decide, so each is written out."""

from opgauge.models.tensor import Tensor
from opgauge.models.tflite.operator import Op, translates


@translates("IF", moves=True)
def branch(op: Op, condition: Tensor, *inputs: Tensor) -> list[Tensor]:
    return op.run(op["thenSubgraphIndex" if condition.item() else "elseSubgraphIndex"], inputs)


@translates("WHILE", moves=True)
def loop(op: Op, *inputs: Tensor) -> list[Tensor]:
    states = list(inputs)
    while op.run(op["condSubgraphIndex"], states)[0].item():
        states = op.run(op["bodySubgraphIndex"], states)
    return states


@translates("STABLEHLO_COMPOSITE", moves=True)
def composite(op: Op, *inputs: Tensor) -> list[Tensor]:
    return op.run(op["decompositionSubgraphIndex"], inputs)
