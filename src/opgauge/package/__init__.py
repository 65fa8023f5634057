"""Read and write `.ptn` packages. Knows no op, and never imports torch.

opgauge encodes and decodes the program itself, since checking must work without torch, and
ExecuTorch's `to_native` is slow and refuses the `quantized_decomposed` ops. A linear's graph still
equals what `to_native` makes, up to names: one `aten.linear`, preceded under 8da4w by
`torchao.choose_qparams_affine`, `quantize_affine` and `dequantize_affine`. As there, a dtype
argument left at its default is an integer id, 6 for float32.
"""

from opgauge.package.encoding.weight import EncodedWeight
from opgauge.package.graph import (
    AffineGroup,
    Codec,
    Constant,
    Dim,
    Graph,
    Method,
    Node,
    Output,
    Ref,
    TensorSpec,
)
from opgauge.package.packed import PackedWeight
from opgauge.package.reader import Package
from opgauge.package.samples import Call, SampleSet
from opgauge.package.writer import PackageWriter, write_package

__all__ = [
    "AffineGroup",
    "Call",
    "Codec",
    "Constant",
    "Dim",
    "EncodedWeight",
    "Graph",
    "Method",
    "Node",
    "Output",
    "Package",
    "PackageWriter",
    "PackedWeight",
    "Ref",
    "SampleSet",
    "TensorSpec",
    "write_package",
]
