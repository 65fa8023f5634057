"""Read and write `.ptn` packages. Knows no op, and never imports torch."""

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
